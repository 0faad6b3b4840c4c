"""What the hooks in instrumented code do."""

import functools
import inspect
import itertools
import math
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from precision.policy import short_path
from precision.profiling.arrays import instrument
from precision.profiling.arrays.callees import Callee, module_of
from precision.profiling.arrays.calls import Calls
from precision.profiling.arrays.outputs import followed_arrays
from precision.profiling.arrays.python_floats import PLAIN_FLOATS, Seconds
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.shortcut import Shortcut
from precision.profiling.arrays.tracked import Followed, Scalar, Tracked, leaves

MOST_EXTRA_PASSES = 1000

_LEFT_ALONE = {*sys.stdlib_module_names, "precision"} - {"math", "cmath", "statistics"}
_WHOLE = {math.floor, math.ceil, math.trunc, math.isnan, math.isinf, math.isfinite}
_CLOCKS = {
    *(("time", name) for name in ("time", "perf_counter", "monotonic", "process_time")),
    *(("time", name) for name in ("time_ns", "perf_counter_ns", "monotonic_ns")),
    *(("timeit", "timeit"), ("mpi4py", "Wtime"), ("datetime", "now")),
}
_TEXT_WRITERS = {
    *(("_io", "write"), ("_io", "writelines"), ("pathlib", "write_text"), ("builtins", "print")),
    *(("_csv", "writerow"), ("_csv", "writerows"), ("logging", "info"), ("logging", "warning")),
}
_SERIALISERS = {("json", "dump"), ("_pickle", "dump")}
_ARITHMETIC = {getattr(operator, name): name for name in instrument.OPERATORS.values()}
_ARITHMETIC[pow] = "pow"
_APPLYING = (map, itertools.starmap, functools.reduce)  # These call their first argument.
_CONCURRENT = ("threading", "multiprocessing", "concurrent", "subprocess", "posix")
_STARTS_WORK = re.compile(
    r"start|submit|(i|star)?map.*|apply.*|run|(check_)?call|check_output|Popen|system"
)
_FLOAT_FIELD = re.compile(r"%%|%(\(\w+\))?[-+ #0]*\d*(?:\.\d+)?[efg]", re.I)


class Hooked(Calls):
    """It swaps the code of the user's functions as they are called, until `restore`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._originals: dict[FunctionType, CodeType] = {}
        self._shortcut = Shortcut(session)
        self._seen: set[object] = set()
        self._extra_passes = Counter[tuple[str, int]]()

    def restore(self) -> None:
        for function, code in self._originals.items():
            function.__code__ = code

    def callee(self, function: Any) -> Any:
        if type(function) is FunctionType and function in self._originals:
            return function
        owner = getattr(function, "__self__", None)
        if type(owner) is np.ndarray:
            return getattr(self.adopted(owner), function.__name__)
        if isinstance(owner, Followed):
            return function
        if self._is_users(function):
            return self._instrumented(function)
        if (replacement := self._for_builtin(function)) is not None:
            return replacement
        module = module_of(function)
        package, name = module.partition(".")[0], str(getattr(function, "__name__", ""))
        if module == "math" and function not in _WHOLE and hasattr(np, name):
            return partial(self._of_math, function)
        if (package, name) in _CLOCKS:
            return partial(self.floats.clock_reading, function)
        if self.session.is_trial and (package, name) in _TEXT_WRITERS:
            return partial(self._writing_text, function)
        if self.session.is_trial and (package, name) in _SERIALISERS:
            return partial(self._serialising, function)
        if (package, name) == ("mpi4py", "Finalize"):  # The ranks have yet to merge their profiles.
            return lambda: None
        if package == "numba" and inspect.isfunction(function):
            return _for_compiler(function)
        if package in _CONCURRENT and _STARTS_WORK.fullmatch(name):
            self.session.escaped(str(Callee.of(function)), "elsewhere")
        is_compiled = type(function).__name__ in ("fortran", "_FuncPtr", "CFunctionType")
        if package in _LEFT_ALONE and not is_compiled:
            inner = getattr(function, "__wrapped__", None)
            if inner is not None and self._is_users(inner):
                self._instrumented(inner)
            return function
        return partial(self.call, function)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        result = self._shortcut.operate(sys._getframe(2), name, left, right)
        return self.operated(name, left, right) if result is None else result

    def operated(self, name: str, left: Any, right: Any) -> Any:
        """The result of the function that has this name in `operator`."""
        function = getattr(operator, name)
        if isinstance(left, str):
            is_full = name == "mod" and self.session.is_trial
            has_followed = is_full and any(type(leaf) is Scalar for leaf in leaves(right))
            return function(_with_all_digits(left) if has_followed else left, right)
        if not (type(left) is Seconds or type(right) is Seconds):
            left, right = self.adopted(left), self.adopted(right)
        for operand, method in ((left, name), (right, f"r{name.removeprefix('i')}")):
            if self.session.is_foreign(operand) and not self._defines(operand, method):
                return self.passed_to_operator(function, operand, left, right)
        result = function(left, right)
        is_plain = type(result) in PLAIN_FLOATS and not self._defines(left, name)
        return self.floats.computed(name, (left, right), result) if is_plain else result

    def target(self, owner: Any) -> Any:
        """What to assign items to, so that the shadows of the memory behind it keep up."""
        if not self.session.is_foreign(owner) or self._defines(owner, "setitem"):
            return self.adopted(owner)
        if type(owner).__setitem__ is np.ndarray.__setitem__:
            return np.asarray(owner).view(Tracked)
        return _ForeignTarget(self, owner)

    def _for_builtin(self, function: Any) -> Any:
        """What is called in place of one of Python's own functions, or None."""
        if type(function) is partial:
            return partial(self.callee(function.func), *function.args, **function.keywords)
        if not isinstance(function, BuiltinFunctionType | type):
            return None
        if function is sum:
            return self._sum
        if function is exec:
            return _exec_with_hooks
        if function is float or function is int:
            return partial(self._converted, function)
        if function in _APPLYING:
            return lambda applied, *others: function(self.callee(applied), *others)
        if function is itertools.accumulate:
            return lambda terms, func=None, **named: function(
                terms, self.callee(func or operator.add), **named
            )
        if function in _ARITHMETIC:
            return lambda *operands, **named: (
                self.operated(_ARITHMETIC[function], *operands)
                if len(operands) == 2 and not named
                else function(*operands, **named)
            )
        return None

    def _writing_text(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        file = keywords.get("file") if function is print else function
        if file not in (None, sys.stdout):
            rows: Iterable[Any] = [arguments]
            if function.__name__ in ("writelines", "writerows"):  # These may be given iterators.
                arguments = (rows := list(*arguments),)
            for row in rows:
                self.session.outputs.write(self.session.frame().f_lineno, row)
        return function(*arguments, **keywords)

    def _serialising(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        self.session.outputs.save(self.session.frame().f_lineno, followed_arrays(arguments))
        return function(*arguments, **keywords)

    def _sum(self, terms: Iterable[Any], /, start: Any = 0) -> Any:
        return functools.reduce(partial(self.operated, "add"), terms, start)

    def _defines(self, value: Any, method: str) -> bool:
        """Whether the user has written this special method of a value's."""
        code = getattr(getattr(type(value), f"__{method}__", None), "__code__", None)
        return code is not None and self.session.is_users(code.co_filename)

    def goes_on(self) -> Callable[[Any], bool]:
        """A loop that waits for more accuracy than the format has would never end."""
        frame, partings = sys._getframe(2), self.session.partings
        place = frame.f_code.co_filename, frame.f_lineno

        def decide(condition: Any) -> bool:
            holds = bool(condition)
            is_extra = holds and self.session.partings > partings
            self._extra_passes[place] = is_extra * (self._extra_passes[place] + 1)
            if self._extra_passes[place] <= MOST_EXTRA_PASSES:
                return holds
            self._extra_passes[place] = 0
            note = (
                f"this loop was stopped {MOST_EXTRA_PASSES:,} passes after f64 would have left it."
            )
            self.session.notes[f"{short_path(place[0])}:{place[1]}: {note}"] = None
            return False

        return decide

    def _converted(self, kind: type, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and isinstance(arguments[0], Followed):
            return self.call(kind, *arguments)
        return kind(*arguments, **keywords)

    def _of_math(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        ufunc, adopted = getattr(np, function.__name__), list(map(self.adopted, arguments))
        is_alike = isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout) == (len(arguments), 1)
        if is_alike and ufunc is not np.remainder and any(isinstance(x, Followed) for x in adopted):
            return ufunc(*adopted)
        return self.call(function, *arguments, **keywords)

    def _is_users(self, function: Any) -> bool:
        if inspect.isfunction(getattr(function, "__func__", function)):
            return self.session.is_users(function.__code__.co_filename)
        kind = _class_of(function)
        if kind is not function and self.session.is_foreign(function):
            return self._defines(function, "call")
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        return kind.__module__ == "__main__" or (
            file.endswith(".py") and self.session.is_users(file)
        )

    def _instrumented(self, function: Any) -> Any:
        inner = getattr(function, "__func__", function)
        if inspect.isfunction(inner):
            is_method = inner is not function
            return function if self._swap(inner) or is_method else self._with_modules(inner)
        for kind in _class_of(function).__mro__:
            if kind not in self._seen and self._is_users(kind):
                self._seen.add(kind)
                for method in _written_methods(kind):
                    self._swap(method)
        return function

    def _swap(self, function: FunctionType) -> bool:
        if function in self._originals or function.__code__ in self._seen:
            return True
        code = instrument.function_code(function.__code__, function.__globals__)
        if code is None:
            return False
        function.__globals__.update(HOOKS)
        self._seen.add(code)
        if code is not function.__code__:
            self._originals[function], function.__code__ = function.__code__, code
            self._swap_neighbours(function)
        return True

    def _swap_neighbours(self, function: FunctionType) -> None:
        """The rest of its module may be called past the hooks: by `map`, or as a property."""
        if function.__module__ not in self._seen:
            self._seen.add(function.__module__)
            for each in list(function.__globals__.values()):
                if isinstance(each, FunctionType) and each.__module__ == function.__module__:
                    self._swap(each)
                elif isinstance(each, type) and each.__module__ == function.__module__:
                    self._instrumented(each)

    def _with_modules(self, function: FunctionType) -> FunctionType:
        """Without its source, only what a function reaches through its globals can be hooked."""
        names = {
            key: _Watched(x) if isinstance(x, ModuleType | FunctionType) else self.adopted(x)
            for key, x in function.__globals__.items()
            if key != "__builtins__"
        }
        note = (
            f"{function.__name__} has no source, so arrays from objects and closures may be missed."
        )
        if not function.__name__.startswith("__"):
            self.session.notes[note] = None
        return _twin(function, function.__code__, names)


class _Watched:
    """A module or a function, whose calls go through the hook."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        is_watched = isinstance(member, ModuleType) or (
            callable(member) and not isinstance(member, type)
        )
        return _Watched(member) if is_watched else member

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _callee(self._target)(*arguments, **keywords)


class _ForeignTarget:
    """An object of a library's, to which an item is being assigned."""

    def __init__(self, handler: Hooked, owner: Any) -> None:
        self._handler, self._owner = handler, owner

    def __setitem__(self, key: Any, value: Any) -> None:
        self._handler.passed_to_operator(operator.setitem, self._owner, self._owner, key, value)


class _Updated:
    """The owner of the item or attribute that an augmented assignment reads and writes."""

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getitem__(self, key: Any) -> "_OldValue":
        return _OldValue(object.__getattribute__(self, "owner")[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        _target(object.__getattribute__(self, "owner"))[key] = _stored(value)

    def __getattribute__(self, name: str) -> "_OldValue":
        return _OldValue(getattr(object.__getattribute__(self, "owner"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "owner"), name, _stored(value))


class _OldValue:
    """A value whose in-place operators go through the hook."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def update(self, name: str, other: Any) -> Any:
        return _operate(name, self._value, other)


for _name in instrument.OPERATORS.values():
    setattr(_OldValue, f"__i{_name}__", functools.partialmethod(_OldValue.update, f"i{_name}"))


def _exec_with_hooks(source: Any, /, *namespaces: Any, **keywords: Any) -> None:
    """`exec`. A text that runs among the script's own names is followed like the script."""
    if not namespaces:
        caller = sys._getframe(1)
        namespaces = caller.f_globals, caller.f_locals
        if isinstance(source, str):
            source = instrument.module_code(source, "<string>")
    exec(source, *namespaces, **keywords)


def _with_all_digits(template: str) -> str:
    """A template for `%`, with every float at full length."""
    return _FLOAT_FIELD.sub(lambda x: "%%" if x[0] == "%%" else f"%{x[1] or ''}.16e", template)


def _for_compiler(decorator: Any) -> Any:
    """Numba compiles bytecode, so its decorators get the user's functions without the hooks."""

    def unhooked(value: Any) -> Any:
        if isinstance(value, type):
            for method in _written_methods(value):
                method.__code__ = instrument.plain_code(method.__code__)
        if not inspect.isfunction(value):
            return value
        twin = _twin(value, instrument.plain_code(value.__code__), value.__globals__)
        twin.__annotations__ = value.__annotations__
        return twin

    return lambda *arguments, **keywords: decorator(*map(unhooked, arguments), **keywords)


def _twin(function: FunctionType, code: CodeType, names: dict[str, Any]) -> FunctionType:
    twin = FunctionType(code, names, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _class_of(value: Any) -> type:
    return value if isinstance(value, type) else type(value)


def _written_methods(kind: type) -> Iterator[FunctionType]:
    """Properties too, but not those that were generated, as a dataclass's are."""
    for member in vars(kind).values():
        method = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if inspect.isfunction(method) and not method.__code__.co_filename.startswith("<"):
            yield method


def _operand(value: Any) -> Any:
    return Followed.handler.adopted(value) if isinstance(Followed.handler, Hooked) else value


def _operate(name: str, left: Any, right: Any) -> Any:
    if isinstance(Followed.handler, Hooked):
        return Followed.handler.operate(name, left, right)
    Followed.missed_operations += isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
    return getattr(operator, name)(left, right)


def _target(owner: Any) -> Any:
    return Followed.handler.target(owner) if isinstance(Followed.handler, Hooked) else owner


def _updated(owner: Any) -> Any:
    return _operand(owner) if type(owner) in (np.ndarray, Tracked) else _Updated(owner)


def _decorator(decorator: Any) -> Any:
    return _for_compiler(decorator) if module_of(decorator).startswith("numba") else decorator


def _callee(function: Any) -> Any:
    return Followed.handler.callee(function) if isinstance(Followed.handler, Hooked) else function


def _stored(value: Any) -> Any:
    handler = Followed.handler
    if not isinstance(handler, Hooked):
        return value
    if type(value) is tuple:
        return tuple(map(handler.operators.stored, value))
    return handler.operators.stored(value) if isinstance(value, Followed) else value


def _goes_on() -> Callable[[Any], bool]:
    return Followed.handler.goes_on() if isinstance(Followed.handler, Hooked) else bool


HOOKS = {
    instrument.OPERAND: _operand,
    instrument.OPERATE: _operate,
    instrument.CALLEE: _callee,
    instrument.STORED: _stored,
    instrument.GOES_ON: _goes_on,
    instrument.TARGET: _target,
    instrument.UPDATED: _updated,
    instrument.DECORATOR: _decorator,
}
