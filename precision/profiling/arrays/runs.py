"""Running a function or a script under a policy."""

import io
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from precision.environment import keeping_subnormals
from precision.profiling.arrays import instrument
from precision.profiling.arrays.handler import Hooked
from precision.profiling.arrays.hooks import HOOKS
from precision.profiling.arrays.named_results import named_file, named_variables
from precision.profiling.arrays.packages import followable
from precision.profiling.arrays.probes import ProbeEnd, SourceLine
from precision.profiling.arrays.python_floats import PLAIN_FLOATS
from precision.profiling.arrays.results import floats_in
from precision.profiling.arrays.session import Manner, Session
from precision.profiling.arrays.tracked import Tracked, holds_floats, leaves, mapped, plain
from precision.profiling.findings import MOST_MAPS, ErrorMap, Profile
from precision.profiling.ledger import Account
from waferio.errors import WaferbenchError
from waferio.scripts import as_main, rewriting_imports, script_source


@dataclass
class Outcome:
    profile: Profile
    launches: int  # Operations on arrays.
    failure: Exception | None = None  # What stopped a script.
    steps: int = 0  # The launches and the escapes.
    account: Account | None = None
    formula_lines: Collection[SourceLine] = ()  # Where Python's floats are no mere clock.
    named: dict[str, dict[str, Any]] = field(default_factory=dict)  # By the manner's results.
    saved: dict[str, Any] = field(default_factory=dict)  # Arrays.
    shown: dict[str, Any] = field(default_factory=dict)  # Plotted, or written as text.
    # All else that a script puts out or leaves behind, which no escape may reach unnoticed.
    outputs: dict[str, Any] = field(default_factory=dict)
    written: dict[str, Path] = field(default_factory=dict)  # A compiled program's files, by name.


@keeping_subnormals()
def run_function(function: Callable[..., Any], arguments: Sequence[Any], manner: Manner) -> Outcome:
    """It gets copies. If it returns None, they are its result."""
    handler, (own, *fresh) = Hooked(Session(manner)), _copies(function, arguments)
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
    outcome = _outcome(handler, _named(result))
    profile = outcome.profile
    profile.result = mapped(_snapshot, plain(result))
    if manner.has_shadows and session.has_drawn and not session.partings:
        shadows = mapped(_snapshot, operators.shadows(result))
        profile.make_reference = lambda: shadows
    else:
        again, *kept = _copies(function, arguments)
        profile.make_reference = lambda: _or_arguments(again(*kept), kept)
    return outcome


def following_imports(is_users: Callable[[str], bool]) -> AbstractContextManager[None]:
    """Import the user's own modules with hooks, so that what they compute then is followed."""
    return rewriting_imports(is_users, instrument.module_code, HOOKS)


@keeping_subnormals()
def run_script(path: Path, arguments: Sequence[str], manner: Manner) -> Outcome:
    """The result is its global arrays and followed numbers, by name, also those in containers."""
    handler = Hooked(session := Session(manner))
    failure: Exception | None = None
    code = instrument.module_code(script_source(path), str(path.absolute()))
    with (
        as_main(path, arguments) as names,
        following_imports(session.is_users),
        session.running(handler, None),
    ):
        try:
            names.update(HOOKS)
            exec(code, names)
        except ProbeEnd:
            pass
        except SystemExit as stop:
            if stop.code:
                failure = RuntimeError(f"The script exited with status {stop.code}.")
        except WaferbenchError:
            raise
        except Exception as error:
            failure = error
        finally:
            handler.restore()
    floats = floats_in(names, session.is_foreign)
    outcome = _outcome(handler, floats)
    outcome.named = _named_results(session, manner.results, names)
    outcome.profile.result, outcome.failure = plain(floats), failure
    outcome.outputs = {name: x for name, x in names.items() if type(x) in PLAIN_FLOATS}
    return outcome


def _named_results(
    session: Session, results: Sequence[str], names: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    frames = session.last_frames.values()
    found = {x: named_variables(x, names, frames, session.is_foreign) for x in results}
    for frame in frames:  # This closes the files that only their locals kept open.
        with suppress(RuntimeError):  # It is still running, in another thread.
            frame.clear()
        frame.f_locals  # noqa: B018  # Reading it empties the frame's snapshot of them.
    if not all(found.values()):
        for value in names.values():  # Python would flush these as it ends.
            if isinstance(value, io.IOBase) and not value.closed:
                value.flush()
    return {name: floats or named_file(name) for name, floats in found.items()}


def _outcome(handler: Hooked, results: dict[str, Any]) -> Outcome:
    session, account = handler.session, handler.session.ledger.account()
    profile = Profile.of(account, session.has_shadows)
    profile.escapes, profile.notes = session.escapes, [*session.notes, *session.policy.unused()]
    if packages := " ".join(x for x in followable(session.escapes) if x not in session.packages):
        profile.notes.append(f"To see inside {packages}, give --follow {packages} (follow=).")
    if session.has_shadows:
        profile.maps = _error_maps(handler, results)
    outputs = session.outputs
    noted: dict[str, Any] = {"saved": outputs.saved, "shown": outputs.shown()}
    return Outcome(
        profile, session.launches, None, session.steps, account, session.formula_lines, **noted
    )


def _error_maps(handler: Hooked, results: dict[str, Any]) -> list[ErrorMap]:
    """Of the largest arrays."""
    arrays = {k: x for k, x in results.items() if type(x) in (np.ndarray, Tracked)}
    arrays = {k: x for k, x in arrays.items() if holds_floats(x)}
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
