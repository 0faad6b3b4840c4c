"""One profiled run of NumPy code: where each operation is, what applies there, and the books."""

import math
import re
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from precision.counter_random import launch_key
from precision.formats import F32X2, F64, Arithmetic, FloatFormat, Rounding
from precision.policy import Policy, Setting
from precision.profiling.arrays.foreign import is_foreign
from precision.profiling.arrays.outputs import Outputs
from precision.profiling.arrays.packages import package_paths
from precision.profiling.arrays.planes import Planes
from precision.profiling.arrays.probes import NO_PROBE, Probe, ProbeEnd, SourceLine
from precision.profiling.arrays.tracked import Followed
from precision.profiling.findings import Escape, EscapeKind
from precision.profiling.ledger import Ledger, Site
from precision.regions import Choice, choices, function_name, open_regions
from waferio.errors import WaferbenchError

_OURS = tuple(
    str(Path(__file__).parents[3] / name) for name in ("precision/", "emu/", "io/waferio/")
)
_LIBRARIES = (*(sysconfig.get_path(x) for x in ("stdlib", "purelib", "platlib")), "<frozen", *_OURS)


class TooLongError(BaseException):
    """The run has done all the operations that it was allowed. User code is not to catch it."""


class Place(NamedTuple):
    """Where an operation is, and one of the arithmetics that it has there."""

    code: CodeType
    number: int  # Of the line.
    offset: int  # Of the instruction.
    mask: Any
    arithmetic: Arithmetic
    storage: FloatFormat
    regions: tuple[str, ...]

    @property
    def line(self) -> object:
        return self.code.co_filename, self.number

    @property
    def key(self) -> object:
        """Equal for equal places, and quick to hash. The formats are one object each."""
        return self.line, self.offset, id(self.arithmetic), id(self.storage), self.regions


@dataclass(frozen=True)
class Manner:
    """How a program is run. It is cut off after `most_launches` operations on arrays.

    Without `has_shadows`, operations are only rounded and counted. With `follows_floats`, so is
    arithmetic on Python's floats. A run that `is_trial` is one of many, whose results are compared.
    """

    policy: Policy
    seed: int = 0
    has_shadows: bool = True
    follows_floats: bool = False
    most_launches: float = math.inf
    is_trial: bool = False
    probe: Probe = NO_PROBE
    packages: tuple[str, ...] = ()  # Installed ones, whose code counts as the user's.
    results: tuple[str, ...] = ()  # What the user has named as a script's result.


def is_users_file(file: str) -> bool:
    return not (file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file)


class Session:
    def __init__(self, manner: Manner) -> None:
        policy, has_shadows = manner.policy, manner.has_shadows
        self.policy, self.has_shadows = policy, has_shadows
        self.follows_floats, self.is_trial = manner.follows_floats, manner.is_trial
        self.probe, self.rng = manner.probe, np.random.default_rng(0)  # For the probe's noise.
        self.outputs, self.packages = Outputs(), manner.packages
        self.kept_locals = {word for name in manner.results for word in re.findall(r"\w+", name)}
        self.last_frames: dict[CodeType, FrameType] = {}  # Of functions with those locals.
        self.formula_lines: set[SourceLine] = set()  # Their Python floats are no mere clock.
        self.plane_count = 3 if has_shadows else 1  # Values, shadows and own values.
        self.ledger, self.planes = Ledger(), Planes()
        self.notes: dict[str, None] = {}
        self.partings = 0  # How often the program has gone another way than its shadow would.
        self.launches = self.comparisons_with_nan = 0
        self.open_loops: set[SourceLine] = set()  # The user's `while` loops that are going on.
        self.has_drawn = False  # Random numbers, which a second run might not repeat.
        self._seed, self._most = manner.seed, manner.most_launches
        self._escapes = Counter[Escape]()
        self._escaped_calls = 0
        self._foreign: dict[type, bool] = {}
        self._default = policy.default.within(Setting(F64, Rounding.NEAREST_EVEN))
        self._rows: dict[object, tuple[NDArray[Any], int]] = {}
        self._users: dict[str, bool] = {}
        self._folders = tuple(path for name in manner.packages for path in package_paths(name))
        self._entry: FrameType | None = None
        self._plain = _arithmetics(self._default)
        self._by_stack: dict[object, tuple[list[CodeType], Arithmetic, FloatFormat]] = {}
        self.is_uniform = not policy.has_rules  # Outside regions.
        self.fixed_storage = self._plain[1] if self.is_uniform else NotImplemented

    @property
    def escapes(self) -> list[Escape]:
        return [replace(escape, calls=calls) for escape, calls in self._escapes.items()]

    @property
    def is_running(self) -> bool:
        return self._entry is not None

    @contextmanager
    def running(self, handler: Any, folder: str | None) -> Iterator[None]:
        """Code below `folder` is the user's, even if that is installed as a library."""
        if Followed.handler is not None:
            raise WaferbenchError("A profile is being taken already. Take one at a time.")
        self._folders += (folder,) if folder else ()
        self._entry = sys._getframe(2)
        Followed.handler, Followed.prints_in_full = handler, self.is_trial
        try:
            yield
        finally:
            Followed.handler = self._entry = None
            Followed.prints_in_full = False

    def is_users(self, file: str) -> bool:
        if file not in self._users:
            self._users[file] = file.startswith(self._folders) or is_users_file(file)
        return self._users[file]

    def is_foreign(self, value: object) -> bool:
        """Whether a value is an object of a library's, such as a data frame."""
        kind = type(value)
        if kind not in self._foreign:
            self._foreign[kind] = is_foreign(kind, self.is_users)
        return self._foreign[kind]

    def keep_frame(self, frame: FrameType) -> None:
        """Keep the locals of a function's latest call, if a result may be among them."""
        code = frame.f_code
        if not self.kept_locals.isdisjoint(code.co_varnames + code.co_cellvars):
            self.last_frames[code] = frame

    def frame(self) -> FrameType:
        """The innermost frame of the user's code."""
        return next(self._frames())

    def places(self) -> list[Place]:
        """Of the operation that is being done: one, or more under regions with masks."""
        frames = self._frames()
        frame = next(frames)
        at = frame.f_code, frame.f_lineno, frame.f_lasti
        if not (self.policy.has_rules or open_regions()):
            return [Place(*at, None, *self._plain, ())]
        stack = [frame, *frames]
        if not open_regions():
            key = tuple([(id(caller.f_code), caller.f_lineno) for caller in stack])
            if key not in self._by_stack:  # It keeps the codes, so that their ids stay theirs.
                setting = choices(self.policy, stack, self._default)[0].setting
                self._by_stack[key] = [x.f_code for x in stack], *_arithmetics(setting)
            return [Place(*at, None, *self._by_stack[key][1:], ())]
        found: list[Choice] = choices(self.policy, stack, self._default)
        return [Place(*at, x.mask, *_arithmetics(x.setting), x.regions) for x in found]

    def entry_place(self, code: CodeType | None) -> Place:
        """Where a function's arguments are stored: on its first line."""
        code = code or sys._getframe().f_code
        return Place(code, code.co_firstlineno, -1, None, *self._plain, ())

    def rows(
        self, place: Place, operation: str, flops: int, words: float
    ) -> tuple[NDArray[Any], int]:
        """The tallies of a site, and their address. An element moves so many `words`."""
        code, format = place.code, place.arithmetic.format
        key = code.co_filename, place.number, place.offset, operation, format.name, place.regions
        if key not in self._rows:
            size = words * format.bits / 8
            where = code.co_filename, place.number, function_name(code), place.regions
            rows = self.ledger.rows(key, [Site(*where, operation, format.name, flops, size)])
            self._rows[key] = rows, rows.ctypes.data
        return self._rows[key]

    def launched(self) -> None:
        self.launches += 1
        if self.launches > self._most:
            raise TooLongError
        if self.has_shadows:
            self.ledger.tick()

    def random_key(self, arithmetic: Arithmetic) -> int:
        is_needed = arithmetic.rounding is Rounding.STOCHASTIC
        return launch_key(self._seed, self.launches) if is_needed else 0

    @property
    def steps(self) -> int:
        """Operations on arrays, and escapes. A loop that never ends takes endlessly many."""
        return self.launches + self._escaped_calls

    def escaped(self, function: str, kind: EscapeKind, calls: int = 1) -> None:
        frame = self.frame()
        is_declared = kind == "driver" or self.is_declared_wide()
        place = frame.f_code.co_filename, frame.f_lineno
        self._escapes[Escape(*place, function, 0, kind, is_declared)] += calls
        self._escaped_calls += calls
        if self._escaped_calls > self._most:
            raise TooLongError
        if kind in ("opaque", "elsewhere") and self.is_probed():
            raise ProbeEnd

    def is_declared_wide(self) -> bool:
        """Whether a region in f64 is open, in which libraries are left to themselves."""
        return any(region.setting.format == F64 for region in open_regions())

    def is_noisy(self, format: FloatFormat) -> bool:
        """Whether a probe disturbs the operations in this format."""
        return bool(self.probe.noise) and (format != F64 or not self.policy.has_rules)

    def is_probed(self) -> bool:
        """Whether what escapes on the current line is to be disturbed."""
        if not self.probe.lines:
            return False
        frame = self.frame()
        return (frame.f_code.co_filename, frame.f_lineno) in self.probe.lines

    def _frames(self) -> Iterator[FrameType]:
        """The user's, from the innermost, and then the profiler's own caller."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self._entry:
            if self.is_users(frame.f_code.co_filename):
                yield frame
            frame = frame.f_back
        assert self._entry is not None
        yield self._entry


@cache
def _arithmetics(setting: Setting) -> tuple[Arithmetic, FloatFormat]:
    assert setting.format is not None and setting.rounding is not None
    if F32X2 in (setting.format, setting.storage):
        raise WaferbenchError(
            "NumPy code cannot be profiled in f32x2. Its precision is that of e8m47."
        )
    return Arithmetic(setting.format, setting.rounding), setting.storage or setting.format
