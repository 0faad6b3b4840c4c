"""Running a user's script, and its own modules, with their code rewritten."""

import sys
import tokenize
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from waferio.errors import WaferbenchError
from waferio.files import explaining


def script_source(path: Path) -> str:
    try:
        with explaining("read", path), tokenize.open(path) as file:
            source = file.read()
        compile(source, str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise WaferbenchError(f"{path} is not valid Python: {error}.") from None
    return source


@contextmanager
def as_main(path: Path, arguments: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Globals for a script, with all else as `python SCRIPT` has it."""
    module, before = ModuleType("__main__"), (sys.modules["__main__"], sys.argv, sys.path[:])
    module.__file__ = str(path.absolute())
    sys.modules["__main__"], sys.argv = module, [str(path), *arguments]
    sys.path.insert(0, str(path.absolute().parent))
    try:
        with chdir("."):  # The script may move to another folder.
            yield vars(module)
    finally:
        sys.modules["__main__"], sys.argv, sys.path[:] = before


@dataclass
class _Finder:
    is_users: Callable[[str], bool]
    code_of: Callable[[str, str], CodeType]
    hooks: Mapping[str, Any]
    names: list[str] = field(default_factory=list)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and type(spec.loader) is SourceFileLoader and spec.origin):
            return None
        if not self.is_users(spec.origin):
            return None
        spec.loader = _RewritingLoader(name, spec.origin, self)
        self.names.append(name)
        return spec


class _RewritingLoader(SourceFileLoader):
    """Neither reads nor writes cached bytecode."""

    def __init__(self, name: str, path: str, finder: _Finder) -> None:
        super().__init__(name, path)
        self._finder = finder

    def get_code(self, fullname: str) -> CodeType:
        return self._finder.code_of(self.get_source(fullname) or "", self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._finder.hooks)
        super().exec_module(module)


@contextmanager
def rewriting_imports(
    is_users: Callable[[str], bool],
    code_of: Callable[[str, str], CodeType],
    hooks: Mapping[str, Any],
) -> Iterator[None]:
    """The user's modules run `code_of(source, file)`, with `hooks` among their globals.

    They are forgotten afterwards, so that every run imports them afresh.
    """
    finder = _Finder(is_users, code_of, hooks)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in finder.names:
            sys.modules.pop(name, None)
