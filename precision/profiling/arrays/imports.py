"""Importing the user's own modules with hooks, so that what they compute on import is followed."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from precision.profiling.arrays import instrument
from precision.profiling.arrays.hooks import HOOKS


class _HookingLoader(SourceFileLoader):
    """Neither reads nor writes cached bytecode."""

    def get_code(self, fullname: str) -> CodeType:
        return instrument.module_code(self.get_source(fullname) or "", self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(HOOKS)
        super().exec_module(module)


class _Finder:
    def __init__(self, is_users: Callable[[str], bool]) -> None:
        self._is_users = is_users
        self.names: list[str] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and type(spec.loader) is SourceFileLoader and spec.origin):
            return None
        if not self._is_users(spec.origin):
            return None
        spec.loader = _HookingLoader(name, spec.origin)
        self.names.append(name)
        return spec


@contextmanager
def following_imports(is_users: Callable[[str], bool]) -> Iterator[None]:
    """The modules are forgotten afterwards, so that every run imports them afresh."""
    finder = _Finder(is_users)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in finder.names:
            sys.modules.pop(name, None)
