"""Recompiling the user's code with hooks, which show the profiler the arrays and calls in it.

The files are not touched, line numbers stay, and without a profile the hooks do nothing.
"""

import __future__

import ast
import inspect
import linecache
import pickle
from collections.abc import Iterator
from copy import copy, deepcopy
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple


class HookNames(NamedTuple):
    """The global names by which instrumented code calls its hooks."""

    operand: str
    operate: str
    callee: str
    stored: str
    goes_on: str
    target: str
    updated: str
    decorator: str
    entered: str


IN_USERS = HookNames(*(f"__waferbench_{name}__" for name in HookNames._fields))
IN_LIBRARY = HookNames(*(f"__waferbench_library_{name}__" for name in HookNames._fields))
_ALL_NAMES = frozenset(IN_USERS + IN_LIBRARY)

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul"},
}


class Operator(NamedTuple):
    """An arithmetic operator in the user's source, by its name in `operator`."""

    name: str
    is_inner: bool  # Whether its result is only the operand of another operator.
    has_inner_left: bool
    has_inner_right: bool

    @classmethod
    def of(cls, label: str) -> "Operator":
        name, flags, _ = label.split(" ", 2)
        return cls(name, *(flag == "1" for flag in flags))


def module_code(source: str, file: str) -> CodeType:
    tree = ast.fix_missing_locations(_UsersHooks(IN_USERS, file).visit(ast.parse(source, file)))
    code: CodeType = compile(tree, file, "exec", dont_inherit=True)
    return code


def function_code(code: CodeType, module_globals: dict[str, Any]) -> CodeType | None:
    """The same function with hooks, or None if its source is gone or has changed."""
    if has_hooks(code):
        return code
    source = "".join(linecache.getlines(code.co_filename, module_globals))
    found = _functions(source, code.co_filename).get(_key(code), [])
    alike = [hooked for original, hooked in found if original == code or len(found) == 1]
    return alike[0] if alike else None


@cache
def library_code(code: CodeType, file: str) -> CodeType | None:
    """A library's function with hooks, or None without its source. Only that much is compiled."""
    if has_hooks(code):
        return code
    if (tree := _parsed(file)) is None:
        return None
    module = ast.Module(_around(tree.body, code.co_firstlineno), [])
    module = ast.fix_missing_locations(_LibraryHooks(IN_LIBRARY, file).visit(module))
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, file, "exec", flags, dont_inherit=True)
    found = [inner for inner in _nested(compiled) if _key(inner) == _key(code)]
    return found[0] if len(found) == 1 else None


def has_hooks(code: object) -> bool:
    return isinstance(code, CodeType) and not _ALL_NAMES.isdisjoint(code.co_names)


def twin(
    function: FunctionType, code: CodeType, names: dict[str, Any] | None = None
) -> FunctionType:
    """The same function with other code, and perhaps other globals."""
    names = function.__globals__ if names is None else names
    other = FunctionType(code, names, None, function.__defaults__, function.__closure__)
    other.__kwdefaults__ = function.__kwdefaults__
    return other


def written_methods(kind: type) -> Iterator[FunctionType]:
    """A class's methods and properties, but not generated ones, such as a dataclass has."""
    for member in vars(kind).values():
        method = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if inspect.isfunction(method) and not method.__code__.co_filename.startswith("<"):
            yield method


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


@lru_cache(maxsize=64)
def _parsed(file: str) -> ast.Module | None:
    source = "".join(linecache.getlines(file))
    return ast.parse(source, file) if source else None


def _around(body: list[ast.stmt], line: int) -> list[ast.stmt]:
    """A copy of the statement that holds a line. Of a class, only that member is kept."""
    statement = next((x for x in body if (x.end_lineno or 0) >= line), ast.Pass())
    if not isinstance(statement, ast.ClassDef):
        return [pickle.loads(pickle.dumps(statement))]  # Several times as fast as deepcopy.
    pruned = copy(statement)
    pruned.body = _around(statement.body, line)
    pruned.bases, pruned.keywords, pruned.decorator_list = [], [], []
    return [pruned]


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


class _Hooks(ast.NodeTransformer):
    def __init__(self, names: HookNames, file: str) -> None:
        self.names, self.file = names, file
        self.inner: set[ast.expr] = set()  # The operators whose result is the operand of another.

    def label(self, name: str, node: ast.expr | ast.stmt, operands: list[ast.expr]) -> str:
        """What the hook `operate` is told of an operator."""
        return name

    def operand(self, node: ast.expr) -> ast.expr:
        return node if isinstance(node, ast.Constant) else _hooked(self.names.operand, node, node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if type(node.op) not in OPERATORS:
            self.generic_visit(node)
            return node
        name = ast.Constant(self.label(OPERATORS[type(node.op)], node, [node.left, node.right]))
        self.generic_visit(node)
        return _hooked(self.names.operate, node, name, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = self.operand(node.operand)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        hook = self.names.target if isinstance(node.ctx, ast.Store) else self.names.operand
        if not isinstance(node.value, ast.Constant):
            node.value = _hooked(hook, node.value, node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _hooked(self.names.callee, node.func, node.func)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        """`x += y` becomes an assignment, unless naming `x` twice might do something twice."""
        target, owner = node.target, node.target
        while isinstance(owner, ast.Attribute):
            owner = owner.value  # type: ignore[assignment]
        if type(node.op) not in OPERATORS:
            self.generic_visit(node)
            return node
        if isinstance(owner, ast.Name):
            label = self.label(f"i{OPERATORS[type(node.op)]}", node, [target, node.value])
            node.value = self.visit(node.value)
            loaded, name = deepcopy(target), ast.Constant(label)
            loaded.ctx = ast.Load()
            updated = _hooked(self.names.operate, target, name, loaded, node.value)
            stored = _hooked(self.names.stored, target, updated)
            return ast.copy_location(ast.Assign([target], stored), node)
        assert not isinstance(target, ast.Name)
        node.value = self.visit(node.value)
        self.generic_visit(target)
        target.value = _hooked(self.names.updated, target, target.value)
        node.value = self.operand(node.value)
        return node

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        begun = _hooked(self.names.goes_on, node.test)
        node.test = ast.copy_location(ast.Call(begun, [node.test], []), node.test)
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node


class _UsersHooks(_Hooks):
    def label(self, name: str, node: ast.expr | ast.stmt, operands: list[ast.expr]) -> str:
        """A text that no other operator has, and that `Operator.of` reads."""
        are_inner = [isinstance(x, ast.BinOp) and type(x.op) in OPERATORS for x in operands]
        self.inner.update(x for x, is_inner in zip(operands, are_inner, strict=True) if is_inner)
        flags = "".join(str(int(flag)) for flag in (node in self.inner, *are_inner))
        span = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        return f"{name} {flags} {self.file} {span}"

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if not any(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in node.ops):
            node.left, *node.comparators = map(self.operand, (node.left, *node.comparators))
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = self.operand(node.iter)
        return node

    visit_comprehension = visit_For

    def visit_ClassDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.stmt:
        self.generic_visit(node)
        node.decorator_list = [_hooked(self.names.decorator, x, x) for x in node.decorator_list]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        self.visit_ClassDef(node)
        first = int(ast.get_docstring(node) is not None)
        entry = ast.Expr(ast.Call(ast.Name(self.names.entered, ast.Load()), [], []))
        node.body.insert(first, ast.copy_location(entry, node.body[0]))
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if not all(isinstance(target, ast.Subscript) for target in node.targets):
            node.value = _hooked(self.names.stored, node.value, node.value)
        return node


class _LibraryHooks(_Hooks):
    """The hook `stored` takes back what `operand` made a followed array."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        super().visit_Subscript(node)
        return _hooked(self.names.stored, node, node) if isinstance(node.ctx, ast.Load) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        super().visit_UnaryOp(node)
        return _hooked(self.names.stored, node, node) if isinstance(node.op, ast.USub) else node
