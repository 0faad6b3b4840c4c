"""Recompiling the user's code with hooks, which show the profiler the arrays and calls in it.

The files are not touched, line numbers stay, and without a profile the hooks do nothing.
"""

import ast
import linecache
from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from types import CodeType
from typing import Any

_NAMES = ("operand", "operate", "callee", "stored", "goes_on", "target", "updated", "decorator")
OPERAND, OPERATE, CALLEE, STORED, GOES_ON, TARGET, UPDATED, DECORATOR = (
    f"__waferbench_{name}__" for name in _NAMES
)

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul"},
}


def module_code(source: str, file: str) -> CodeType:
    tree = ast.fix_missing_locations(_Hooks().visit(ast.parse(source, file)))
    code: CodeType = compile(tree, file, "exec", dont_inherit=True)
    return code


def function_code(code: CodeType, module_globals: dict[str, Any]) -> CodeType | None:
    """The same function with hooks, or None if its source is gone or has changed."""
    if {OPERAND, OPERATE, CALLEE, TARGET, UPDATED, DECORATOR} & {*code.co_names}:
        return code
    source = "".join(linecache.getlines(code.co_filename, module_globals))
    found = _functions(source, code.co_filename).get(_key(code), [])
    alike = [hooked for original, hooked in found if original == code or len(found) == 1]
    return alike[0] if alike else None


def plain_code(code: CodeType) -> CodeType:
    """The same function without hooks, for a compiler that reads its bytecode."""
    source = "".join(linecache.getlines(code.co_filename))
    found = _functions(source, code.co_filename).get(_key(code), [])
    return next((original for original, hooked in found if hooked == code), code)


@lru_cache(maxsize=64)
def _functions(source: str, file: str) -> dict[object, list[tuple[CodeType, CodeType]]]:
    try:
        original = compile(source, file, "exec", dont_inherit=True)
        hooked = module_code(source, file)
    except SyntaxError:
        return {}
    twins: dict[object, list[CodeType]] = {}
    for each in _nested(hooked):
        twins.setdefault(_key(each), []).append(each)
    functions: dict[object, list[tuple[CodeType, CodeType]]] = {}
    for each in _nested(original):
        if twins.get(_key(each)):
            functions.setdefault(_key(each), []).append((each, twins[_key(each)].pop(0)))
    return functions


def _nested(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _nested(each)


def _key(code: CodeType) -> object:
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return code.co_qualname, code.co_firstlineno, code.co_freevars, arguments


def _hooked(hook: str, like: ast.expr, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(hook, ast.Load()), list(arguments), []), like)


def _operand(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else _hooked(OPERAND, node, node)


class _Hooks(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if type(node.op) not in OPERATORS:
            return node
        return _hooked(OPERATE, node, ast.Constant(OPERATORS[type(node.op)]), node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if not any(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in node.ops):
            node.left, *node.comparators = map(_operand, (node.left, *node.comparators))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        hook = TARGET if isinstance(node.ctx, ast.Store) else OPERAND
        if not isinstance(node.value, ast.Constant):
            node.value = _hooked(hook, node.value, node.value)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.stmt:
        self.generic_visit(node)
        node.decorator_list = [_hooked(DECORATOR, x, x) for x in node.decorator_list]
        return node

    visit_ClassDef = visit_FunctionDef  # noqa: N815

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _hooked(CALLEE, node.func, node.func)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if not all(isinstance(each, ast.Subscript) for each in node.targets):
            node.value = _hooked(STORED, node.value, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        """`x += y` becomes an assignment, unless naming `x` twice might do something twice."""
        target, owner = node.target, node.target
        while isinstance(owner, ast.Attribute):
            owner = owner.value  # type: ignore[assignment]
        if type(node.op) not in OPERATORS:
            self.generic_visit(node)
            return node
        node.value = self.visit(node.value)
        if isinstance(owner, ast.Name):
            loaded, name = deepcopy(target), ast.Constant(f"i{OPERATORS[type(node.op)]}")
            loaded.ctx = ast.Load()
            updated = _hooked(STORED, target, _hooked(OPERATE, target, name, loaded, node.value))
            return ast.copy_location(ast.Assign([target], updated), node)
        assert not isinstance(target, ast.Name)
        self.generic_visit(target)
        target.value, node.value = _hooked(UPDATED, target, target.value), _operand(node.value)
        return node

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        begun = _hooked(GOES_ON, node.test)
        node.test = ast.copy_location(ast.Call(begun, [node.test], []), node.test)
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node
