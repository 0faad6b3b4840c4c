"""Executing a script so that its `import numpy`, and that of its own modules, gives `emu.numpy`."""

import ast
import builtins
import operator
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from numbers import Real
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from emu.numpy import libraries, namespace
from emu.numpy.functions.elementwise import choose
from emu.numpy.recording import Recording
from emu.numpy.script import foreign, skipping
from emu.numpy.tape.sites import is_users
from emu.numpy.views import View
from waferio.scripts import as_main, rewriting_imports, script_source

_OWN, _FLOAT, _CALLEE, _TARGET = map("__waferbench_{}__".format, ("own", "float", "call", "into"))
_PASSES = "__waferbench_passes__"
_OURS = ("numpy", *(f"numpy.{name}" for name in namespace.SUBMODULES))


class Script:
    """A user's script. Each of its runs draws the same random numbers, and gets the same input."""

    def __init__(
        self, path: Path, arguments: Sequence[str], seed: int, read_line: Callable[[str], str]
    ) -> None:
        self.path, self._arguments, self._seed = path.absolute(), arguments, seed
        self._code = _code_of(script_source(path), str(self.path))
        self._read_line, self._answers = read_line, list[str]()
        self.codes = [self._code]  # With those of the modules that it has imported.

    @contextmanager
    def run(self, recording: Recording) -> Iterator[Callable[[], dict[str, Any]]]:
        """Gives a function that executes the script and returns its globals, which last as long."""
        hooks = {"__builtins__": vars(builtins) | _HOOKS | {"input": self._replaying_input()}}
        random.seed(self._seed)
        np.random.seed(self._seed % 2**32)
        namespace.unseeded = np.random.SeedSequence(self._seed)
        with (
            as_main(self.path, self._arguments) as names,
            rewriting_imports(is_users, self._module_code, hooks),
            recording.running(),
        ):

            def execute() -> dict[str, Any]:
                names.update(hooks)
                recording.root = sys._getframe()
                try:
                    exec(self._code, names)
                except SystemExit as stop:
                    if stop.code:
                        raise
                return names

            try:
                yield execute
            finally:
                names.clear()

    def _module_code(self, source: str, file: str) -> CodeType:
        self.codes.append(_code_of(source, file))
        return self.codes[-1]

    def _replaying_input(self) -> Callable[..., str]:
        asked = 0

        def answer(prompt: object = "") -> str:
            nonlocal asked
            if (asked := asked + 1) > len(self._answers):
                self._answers.append(self._read_line(str(prompt)))
            return self._answers[asked - 1]

        return answer


def _code_of(source: str, file: str) -> CodeType:
    tree = ast.fix_missing_locations(_Hooks().visit(ast.parse(source, file)))
    code: CodeType = compile(tree, file, "exec", dont_inherit=True)
    return code


class _Hooks(ast.NodeTransformer):
    _classes = 0  # A lambda in a class's body could not see its variables.

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._classes += 1
        self.generic_visit(node)
        self._classes -= 1
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        names = None if self._classes else skipping.names_read(node)
        self.generic_visit(node)
        if names:
            variables = ast.Tuple([ast.Name(name, ast.Load()) for name in names], ast.Load())
            getter = ast.Lambda(ast.arguments([], [], None, [], [], None, []), variables)
            counter = ast.Constant(ast.unparse(node.target))
            node.iter = _hooked(_PASSES, node.iter, node.iter, counter, getter)
        return node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if isinstance(targets[0], ast.Subscript):
            targets[0].value = _hooked(_TARGET, targets[0].value, targets[0].value)
        if node.value and (
            isinstance(node.value, ast.Call) or not isinstance(targets[0], ast.Subscript)
        ):
            node.value = _owning(node.value)
        return node

    visit_AnnAssign = visit_Assign  # noqa: N815

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if isinstance(node.target, ast.Subscript):
            node.target.value = _hooked(_TARGET, node.target.value, node.target.value)
        elif isinstance(node.target, ast.Name):
            look = _hooked(_TARGET, node.target, ast.Name(node.target.id, ast.Load()))
            return [ast.copy_location(ast.Expr(look), node), node]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "float" and len(node.args) == 1:
            return _hooked(_FLOAT, node, node.func, *node.args)
        if node.args or node.keywords or isinstance(node.func, ast.Attribute):
            node.func = _hooked(_CALLEE, node.func, node.func)
        return node


def _owning(value: ast.expr) -> ast.expr:
    if isinstance(value, ast.Tuple):
        value.elts = list(map(_owning, value.elts))
    is_plain = isinstance(value, ast.Name | ast.Constant | ast.Tuple | ast.Lambda)
    return value if is_plain else _hooked(_OWN, value, value)


def _hooked(name: str, place: ast.expr, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), list(arguments), []), place)


def _float(function: Callable[[Any], Any], value: Any) -> Any:
    """`float(value)`. In an estimate, the device's scalar stands for the number."""
    if function is float and isinstance(value, View) and Recording.active().is_estimate:
        return value.astype(float).item()  # type: ignore[attr-defined]
    return function(value)


def _extreme(plain: Callable[..., Any], beats: Callable[..., Any]) -> Callable[..., Any]:
    """Python's `min` or `max`, which chooses among the device's numbers on the device."""

    def extreme(*values: Any, **keywords: Any) -> Any:
        is_computed = any(isinstance(x, View) and not x._buffer.is_input for x in values)
        if is_computed and not keywords:
            if len(values) == 1 and values[0].ndim == 1 and values[0].size:
                return getattr(values[0], plain.__name__)()
            if values[1:] and all(isinstance(_sample(x), Real) for x in values):
                return reduce(lambda best, x: choose(beats(x, best), x, best)[()], values)
        return plain(*values, **keywords)

    return extreme


def _sample(value: Any) -> Any:
    """A scalar of ours as one of NumPy's with any value; all else as it is."""
    return value.dtype.type() if isinstance(value, View) and value._is_scalar else value


def _is_instance(value: Any, kinds: Any) -> bool:
    return isinstance(_sample(value), kinds)


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    if name == "numba" and not level:
        return _numba
    module = builtins.__import__(name, globals, locals, fromlist, level)
    found = name if fromlist else name.partition(".")[0]
    return sys.modules[f"emu.{found}"] if found in _OURS and not level else module


def _uncompiled(function: Any = None, *signatures: Any, **options: Any) -> Any:
    return function if isinstance(function, type(_uncompiled)) else _uncompiled


def _pointwise(function: Any = None, *signatures: Any, **options: Any) -> Any:
    return np.vectorize(function) if isinstance(function, type(_pointwise)) else _pointwise


# Numba's functions are plain NumPy, and run on the device as that.
_numba = ModuleType("numba")
vars(_numba).update(jit=_uncompiled, njit=_uncompiled, prange=range, vectorize=_pointwise)
vars(_numba)["__getattr__"] = lambda name: getattr(builtins.__import__("numba"), name)

_HOOKS = {
    "__import__": _import,
    "min": _extreme(min, operator.lt),
    "max": _extreme(max, operator.gt),
    "isinstance": _is_instance,
    _OWN: foreign.own,
    _FLOAT: _float,
    _CALLEE: libraries.callee,
    _TARGET: foreign.target,
    _PASSES: skipping.passes,
}
skipping.HARMLESS += (hook for name, hook in _HOOKS.items() if name != "__import__")
