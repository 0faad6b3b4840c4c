"""The handler of a run: it gives the user's functions their hooks, and answers those."""

import functools
import inspect
import itertools
import math
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from precision.policy import short_path
from precision.profiling.arrays import holders, instrument
from precision.profiling.arrays.callbacks import by_element, for_compiler, numba_source, numpy_type
from precision.profiling.arrays.callees import Callee, module_of
from precision.profiling.arrays.calls import Calls
from precision.profiling.arrays.hooks import HOOKS, Site, hooked_callee
from precision.profiling.arrays.libraries import Libraries
from precision.profiling.arrays.outputs import followed_arrays
from precision.profiling.arrays.python_floats import PLAIN_FLOATS, Seconds
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import Followed, Scalar, Tracked, leaves, untracked
from precision.regions import open_regions

MOST_EXTRA_PASSES = 1000

_LASTING = (np.ufunc, type, type(np.roll))  # Kinds of callable whose treatment is remembered.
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
_ARITHMETIC = {
    getattr(operator, i + x): i + x for x in instrument.OPERATORS.values() for i in ("", "i")
}
_ARITHMETIC[pow] = "pow"
_APPLYING = (map, itertools.starmap, functools.reduce)  # These call their first argument.
_CONCURRENT = ("threading", "multiprocessing", "concurrent", "subprocess", "posix")
_STARTS_WORK = re.compile(
    r"start|submit|(i|star)?map.*|apply.*|run|(check_)?call|check_output|Popen|system"
)
_NUMBA_TYPES = ("numba.core.types", "numba.typed")
_FLOAT_FIELD = re.compile(r"%%|%(\(\w+\))?[-+ #0]*\d*(?:\.\d+)?[efg]", re.I)


class Hooked(Calls):
    """Gives the user's functions code with hooks as they are called, until `restore`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._originals: dict[FunctionType, CodeType] = {}
        self._callees: dict[object, Any] = {}
        self.libraries = Libraries(self)
        self._uncompiled: dict[object, Any] = {}
        self._seen: set[object] = set()
        self._extra_passes = Counter[tuple[str, int]]()

    def restore(self) -> None:
        self.libraries.restore()
        for function, code in self._originals.items():
            function.__code__ = code

    def callee(self, function: Any) -> Any:
        written = function.__func__ if type(function) is MethodType else function
        if (
            type(written) is FunctionType
            and instrument.IN_USERS.entered in written.__code__.co_names
        ):
            return function
        is_builtin = type(function) is BuiltinFunctionType and type(function.__self__) is ModuleType
        if not (is_builtin or type(function) in _LASTING) or open_regions():
            return self._callee(function)
        if function not in self._callees:
            self._callees[function] = self._callee(function)
        return self._callees[function]

    def _callee(self, function: Any) -> Any:
        owner = getattr(function, "__self__", None)
        if type(owner) is np.ndarray:
            return getattr(self.adopted(owner), function.__name__)
        if isinstance(owner, Followed):
            return function
        if self.is_users(function):
            return self._instrumented(function)
        if (replacement := self._for_builtin(function)) is not None:
            return replacement
        module = module_of(function)
        package, name = module.partition(".")[0], str(getattr(function, "__name__", ""))
        if module == "math" and function not in _WHOLE and hasattr(np, name):
            return partial(self._of_math, function, getattr(np, name))
        if (package, name) in _CLOCKS:
            return partial(self.floats.clock_reading, function)
        if self.session.is_trial and (package, name) in _TEXT_WRITERS:
            return partial(self._writing_text, function)
        if self.session.is_trial and (package, name) in _SERIALISERS:
            return partial(self._serialising, function)
        if (package, name) == ("mpi4py", "Finalize"):  # The ranks have yet to merge their profiles.
            return lambda: None
        if package == "numba" and (replacement := self._for_numba(function)):
            return replacement
        if isinstance(function, np.vectorize):
            return partial(self._of_numpy_vectorize, function)
        if holders.is_subclass(owner) and isinstance(function, BuiltinFunctionType):
            return self._of_subclass(owner, name, function)
        if Callee.of(getattr(function, "__func__", function)).is_entered and (
            entered := self.entered(function)
        ):
            return entered
        if package in _CONCURRENT and _STARTS_WORK.fullmatch(name):
            self.session.escaped(str(Callee.of(function)), "elsewhere")
        is_compiled = type(function).__name__ in ("fortran", "_FuncPtr", "CFunctionType")
        if package in _LEFT_ALONE and not is_compiled:
            inner = getattr(function, "__wrapped__", None)
            if inner is not None and self.is_users(inner):
                self._instrumented(inner)
            return function
        return partial(self.call, function)

    def _of_subclass(self, owner: Any, name: str, method: Any) -> Any:
        """A method that a subclass has inherited from `ndarray`."""
        if name == "__array_ufunc__":
            return lambda ufunc, how, *inputs, **options: untracked(
                self.ufunc(ufunc, how, holders.bare(inputs), holders.bare(options))
            )
        if name in holders.COMPUTING_METHODS:
            return partial(self.call, getattr(np.ndarray, name), owner)
        return partial(self.call_exact, method)

    def operate(self, label: str, site: Site, left: Any, right: Any) -> Any:
        """An operator of the user's source, other than on two numbers."""
        source, temporaries, result = site.source, list[int](), None
        if source.has_inner_left and type(left) is Tracked and left.is_temporary:
            left.is_temporary = False
            temporaries.append(0)
        if source.has_inner_right and type(right) is Tracked and right.is_temporary:
            right.is_temporary = False
            temporaries.append(1)
        if site.rule is not None and (type(left) is Tracked or type(right) is Tracked):
            is_in_place = site.is_in_place and isinstance(left, np.ndarray)
            result = self.shortcut.operate(
                label, site.rule, (left, right), temporaries, is_in_place
            )
        if result is None:
            return self.operated(source.name, left, right)
        result.is_temporary = source.is_inner
        return result

    def operated(self, name: str, left: Any, right: Any) -> Any:
        """The result of the function that has this name in `operator`."""
        function = getattr(operator, name)
        if isinstance(left, str):
            is_full = name == "mod" and self.session.is_trial
            has_followed = is_full and any(type(leaf) is Scalar for leaf in leaves(right))
            return function(_with_all_digits(left) if has_followed else left, right)
        if not (type(left) is Seconds or type(right) is Seconds):
            left, right = self.adopted(left), self.adopted(right)
        if self.session.is_foreign(left) or self.session.is_foreign(right):
            return self._of_foreign(name, left, right)
        result = function(left, right)
        if type(result) in PLAIN_FLOATS and not self._defines(left, name):
            return self.floats.computed(name, (left, right), result, function)
        return result

    def _of_foreign(self, name: str, left: Any, right: Any) -> Any:
        """An operator, one of whose operands is of a library's class or inherits from one."""
        function, base = getattr(operator, name), name.removeprefix("i")
        is_in_place = name != base and hasattr(left, f"__{name}__")
        sides = [(left, name if is_in_place else base), (right, f"r{base}")]
        foreign = [(x, method) for x, method in sides if self.session.is_foreign(x)]
        if all(self._defines(*side) for side in foreign):
            return function(left, right)
        if is_in_place and isinstance(left, np.ndarray):
            sides.pop()
        written = [x for x, method in sides if holders.defines(x, method)]
        if written and all(map(self.enters, written)) and not self.session.is_declared_wide():
            if type(left) is Scalar:
                return getattr(right, f"__r{base}__")(left)
            result = function(*untracked((left, right)))
            return left if is_in_place and type(left) is Tracked else result
        if not written and all(self._is_holder(x) for x, _ in foreign):
            options = {"out": (left,)} if is_in_place else {}
            return self.ufunc(holders.UFUNCS[base], "__call__", (left, right), options)
        return self.passed_to_operator(function, foreign[0][0], left, right)

    def enters(self, value: Any) -> bool:
        kind = type(value)
        is_own = self.is_users(kind) and self._defines(value, "array_ufunc")
        return self.libraries.enters_class(kind) or is_own

    def entered(self, function: Any) -> Any:
        entered = None if self.session.is_declared_wide() else self.libraries.entered(function)
        return entered and partial(self.libraries.from_user, entered)

    def _for_numba(self, function: Any) -> Any:
        """What is called in place of something of Numba's, or None. Its code runs as Python."""
        if inspect.isfunction(function):
            return for_compiler(function)
        if getattr(function, "__name__", "") == "prange":
            return range
        if module_of(function).startswith(_NUMBA_TYPES) and numpy_type(function) is function:
            return function  # Its arguments are Numba's types, and must not become NumPy's.
        if (kind := numpy_type(function)) is not function:
            return partial(self._of_numba_type, function, kind)
        source = numba_source(function)
        if source is None or not self.is_users(source) or self.session.is_declared_wide():
            return None
        if source not in self._uncompiled:  # Numba may yet compile the source, so it is left alone.
            self._uncompiled[source] = self._instrumented(instrument.twin(source, source.__code__))
        twin = self._uncompiled[source]
        return partial(self._vectorized, function, twin) if hasattr(function, "nin") else twin

    def _of_numba_type(self, function: Any, kind: type, /, *arguments: Any) -> Any:
        """Call a Numba type, to convert a number or make a signature: `float64(float64[:])`."""
        is_signature = all(type(each).__module__.startswith("numba") for each in arguments)
        return (function if is_signature else self.callee(kind))(*arguments)

    def _vectorized(self, ufunc: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != ufunc.nin:
            return self.call(ufunc, *arguments, **keywords)
        result = by_element(self, function, None, *arguments)
        return result if result.ndim else result[()]

    def _of_numpy_vectorize(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords or function.excluded or function.signature or not all(map(np.size, arguments)):
            return self.call(function, *arguments, **keywords)
        return by_element(self, self.callee(function.pyfunc), function.otypes, *arguments)

    def target(self, owner: Any) -> Any:
        """What to assign items to, so that the shadows of the memory behind it keep up."""
        if not self.session.is_foreign(owner) or self._defines(owner, "setitem"):
            return self.adopted(owner)
        if type(owner).__setitem__ is np.ndarray.__setitem__:
            return np.asarray(owner).view(Tracked)
        if self.enters(owner):
            return _EnteredTarget(owner)
        return _ForeignTarget(self, owner)

    def _for_builtin(self, function: Any) -> Any:
        """What is called in place of one of Python's own functions, or None."""
        if type(function) is partial:
            return partial(self.callee(function.func), *function.args, **function.keywords)
        if not isinstance(function, BuiltinFunctionType | type):
            return None
        if function is np.vectorize:
            return function
        if function is sum:
            return self._sum
        if function in (abs, operator.abs, operator.neg, operator.pos):
            return lambda value: function(self.adopted(value))
        if function is math.prod:
            return lambda terms, start=1: functools.reduce(
                partial(self.operated, "mul"), terms, start
            )
        if function is math.fsum:
            return lambda terms: self.call(function, list(terms))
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
            (self.session.open_loops.add if holds else self.session.open_loops.discard)(place)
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

    def _of_math(self, function: Any, ufunc: Any, *arguments: Any, **keywords: Any) -> Any:
        adopted = tuple(map(self.adopted, arguments))
        is_alike = isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout) == (len(arguments), 1)
        if is_alike and ufunc is not np.remainder and any(isinstance(x, Followed) for x in adopted):
            result = self.elements.ufunc(ufunc, adopted, 2)
            return ufunc(*adopted) if result is None else result
        return self.call(function, *arguments, **keywords)

    def is_users(self, function: Any) -> bool:
        if inspect.isfunction(getattr(function, "__func__", function)):
            return self.session.is_users(function.__code__.co_filename)
        if type(function).__module__.startswith("numba"):  # A compiled class has the user's module.
            return False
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
            if kind not in self._seen and self.is_users(kind):
                self._seen.add(kind)
                for method in instrument.written_methods(kind):
                    self._swap(method)
        return function

    def _swap(self, function: FunctionType) -> bool:
        if function in self._originals or instrument.has_hooks(function.__code__):
            return True
        code = instrument.function_code(function.__code__, function.__globals__)
        if code is None:
            return False
        function.__globals__.update(HOOKS)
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
                    self.callee(each)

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
        return instrument.twin(function, function.__code__, names)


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
        return hooked_callee(self._target)(*arguments, **keywords)


class _ForeignTarget:
    """An object of a library's, to which an item is being assigned."""

    def __init__(self, handler: Hooked, owner: Any) -> None:
        self._handler, self._owner = handler, owner

    def __setitem__(self, key: Any, value: Any) -> None:
        self._handler.passed_to_operator(operator.setitem, self._owner, self._owner, key, value)


class _EnteredTarget:
    """An object whose own code for assigning items is followed, and takes only plain arrays."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __setitem__(self, key: Any, value: Any) -> None:
        self._owner[untracked(key)] = untracked(value)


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


def _class_of(value: Any) -> type:
    return value if isinstance(value, type) else type(value)
