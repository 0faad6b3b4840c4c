"""Running a function or a script under a policy."""

import math
import sys
import tokenize
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from precision.environment import keeping_subnormals
from precision.policy import Policy
from precision.profiling.arrays import instrument
from precision.profiling.arrays.hooks import HOOKS, Hooked
from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import Followed, holds_floats, leaves, mapped, plain
from precision.profiling.findings import MOST_MAPS, ErrorMap, Profile
from waferio.errors import WaferbenchError
from waferio.files import explaining


@dataclass(frozen=True)
class Manner:
    """A run is cut off after `most_launches` operations on arrays."""

    policy: Policy
    seed: int = 0
    has_shadows: bool = True
    follows_floats: bool = False
    most_launches: float = math.inf

    def handler(self) -> Hooked:
        return Hooked(
            Session(
                self.policy, self.seed, self.has_shadows, self.follows_floats, self.most_launches
            )
        )


@dataclass
class Outcome:
    profile: Profile
    launches: int
    failure: Exception | None = None  # What stopped a script.


@keeping_subnormals()
def run_function(function: Callable[..., Any], arguments: Sequence[Any], manner: Manner) -> Outcome:
    """It gets copies. If it returns None, they are its result."""
    handler, (own, *fresh) = manner.handler(), _copies(function, arguments)
    session, operators = handler.session, handler.operators
    package = sys.modules.get(str(getattr(function, "__module__", "")).partition(".")[0])
    folder = None if _is_library(package) else getattr(package, "__file__", None)

    def entering(value: Any) -> Any:
        is_float = isinstance(value, np.ndarray | np.floating) and value.dtype.kind in "fc"
        return operators.in_storage(handler.adopted(value), place) if is_float else value

    with session.running(handler, folder and folder.removesuffix("__init__.py")):
        try:
            place = session.entry_place(getattr(function, "__code__", None))
            given = mapped(operators.stored, mapped(entering, fresh))
            result = handler.callee(own)(*given)
        finally:
            handler.restore()
    result = _or_arguments(result, given)
    profile = _profile(handler, _named(result))
    profile.result = mapped(_snapshot, plain(result))
    if manner.has_shadows and session.has_drawn and not session.partings:
        shadows = mapped(_snapshot, operators.shadows(result))
        profile.make_reference = lambda: shadows
    else:
        again, *kept = _copies(function, arguments)
        profile.make_reference = lambda: _or_arguments(again(*kept), kept)
    return Outcome(profile, session.launches)


@keeping_subnormals()
def run_script(path: Path, arguments: Sequence[str], manner: Manner) -> Outcome:
    """The result is its global arrays and followed numbers, by name."""
    handler = manner.handler()
    failure: Exception | None = None
    code = instrument.module_code(script_source(path), str(path.absolute()))
    with as_main(path, arguments) as names, handler.session.running(handler, None):
        try:
            names.update(HOOKS)
            exec(code, names)
        except SystemExit as stop:
            if stop.code:
                failure = RuntimeError(f"The script exited with status {stop.code}.")
        except WaferbenchError:
            raise
        except Exception as error:
            failure = error
        finally:
            handler.restore()
    floats = {name: x for name, x in names.items() if _is_float(x)}
    profile = _profile(handler, floats)
    profile.result = plain(floats)
    return Outcome(profile, handler.session.launches, failure)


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


def _profile(handler: Hooked, results: dict[str, Any]) -> Profile:
    session = handler.session
    profile = Profile.of(session.ledger.account(), session.has_shadows)
    profile.escapes, profile.notes = session.escapes, [*session.notes, *session.policy.unused()]
    if session.has_shadows:
        profile.maps = _error_maps(handler, results)
    return profile


def _error_maps(handler: Hooked, results: dict[str, Any]) -> list[ErrorMap]:
    """Of the largest arrays."""
    arrays = {k: x for k, x in results.items() if isinstance(x, np.ndarray) and _is_float(x)}
    names = sorted((k for k in arrays if arrays[k].size > 1), key=lambda k: -arrays[k].size)
    maps = [ErrorMap.blank(name, arrays[name].shape) for name in names[:MOST_MAPS]]
    for each in maps:
        each.add(plain(arrays[each.name]), handler.operators.shadows(arrays[each.name]))
    return maps


def _named(result: Any, name: str = "result") -> dict[str, Any]:
    if isinstance(result, dict | list | tuple):
        items = result.items() if isinstance(result, dict) else enumerate(result[:MOST_MAPS])
        return {k: x for key, each in items for k, x in _named(each, f"{name}[{key!r}]").items()}
    return {name: result}


def _is_float(value: Any) -> bool:
    return (isinstance(value, Followed) or type(value) is np.ndarray) and holds_floats(value)


def _is_library(package: ModuleType | None) -> bool:
    return package is None or package.__name__ in ("numpy", "scipy", *sys.stdlib_module_names)


def _copies(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    """Of a method's object too. Arrays of floats become f64. What cannot be copied is shared."""
    memo: dict[int, Any] = {}

    def copy(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.floating) and value.dtype.kind in "fc":
            return value.astype(np.result_type(value.dtype, np.float64))
        try:
            return deepcopy(value, memo)
        except TypeError:
            return value

    return [copy(function), *(mapped(copy, each) for each in arguments)]


def _snapshot(value: Any) -> Any:
    """A result may be a global array, which a later run writes to."""
    return value.copy(order="K") if type(value) is np.ndarray else value


def _or_arguments(result: Any, arguments: Sequence[Any]) -> Any:
    if result is not None:
        return result
    arrays = [each for each in leaves(list(arguments)) if isinstance(each, np.ndarray)]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)
