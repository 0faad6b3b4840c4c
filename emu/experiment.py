"""What a command changes about the devices of a script that it runs again and again."""

import dis
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import starmap, takewhile
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.callers import users_frames
from emu.options import Options
from emu.program import Apply, Sink, walk
from emu.report.summary import Summary
from precision.kernel.graph import Op
from precision.policy import Policy
from precision.profiling.findings import Profile
from waferio.errors import WaferbenchError

_current: ContextVar["Experiment | None"] = ContextVar("experiment", default=None)


class BlankRunEnds(BaseException):
    """Ends the script of a blank run, which has nothing more for the device."""


@dataclass(frozen=True)
class Gathers:
    """What a blank run should know of the real one: how often that gathers, and where it is done.

    `last_call` names the script's calls that lead to its last gather, if none is in a loop
    and the device does no more afterwards.
    """

    most: int | None
    last_call: str | None


@dataclass
class Experiment:
    """Takes in every device but a bare `Device("host")`, which is a script's reference.

    A `blank` run is an estimate of which the script is not told: nothing is computed, and a gather
    is charged and gives zeros. So it makes the transfers that a script skips under `--estimate`.
    """

    options: dict[str, Any]
    policy: Policy | None
    keeps_arrays: bool = True
    blank: Gathers | None = None
    devices: list[Any] = field(default_factory=list)
    _slabs: list[list[list[NDArray[Any]]]] = field(default_factory=list)
    _last_call: list[tuple[CodeType, int]] = field(default_factory=list)  # Of gather, by frame.
    _gather_count = 0
    _statements_by_last_gather = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def changed(self, options: Options) -> Options:
        """The policy's own format replaces the script's."""
        changes = dict(self.options)
        if self.policy:
            changes |= {"policy": None} | ({"format": None} if self.policy.default.format else {})
        return options.model_copy(update=changes)

    def finish(self) -> None:
        """As the script's exit would."""
        if not self.devices:
            raise WaferbenchError(
                'The script made no device, other than a bare Device("host"), which is taken for '
                "its reference. Give that one a format, or use Device.from_args()."
            )
        for device in (each for each in self.devices if each._final is None):
            device.finish()

    @property
    def has_finished(self) -> bool:
        return any(each._final is not None for each in self.devices)

    @property
    def summary(self) -> Summary:
        """Of the first device."""
        summary: Summary = self.devices[0]._final
        return summary

    @property
    def profile(self) -> Profile:
        assert self.summary.profile is not None
        return self.summary.profile

    @property
    def draws_data(self) -> bool:
        statements = (x for device in self.devices for x in walk(device._runner.history))
        graphs = (each.graph for each in statements if isinstance(each, Apply))
        return any(node.op is Op.RANDOM for graph in graphs for node in graph.nodes)

    def watching(self, sink: Sink, count: int) -> Sink:
        """A sink for so many arrays, which keeps them too."""
        if not self.keeps_arrays:
            return sink
        kept: list[list[NDArray[Any]]] = [[] for _ in range(count)]
        self._slabs.append(kept)

        def both(rows: slice, *slabs: NDArray[Any]) -> None:
            for parts, slab in zip(kept, slabs, strict=True):
                parts.append(slab.ravel())
            sink(rows, *slabs)

        return both

    def note_gather(self) -> None:
        frames = takewhile(lambda x: x.f_globals.get("__name__") != "runpy", users_frames())
        self._last_call = [(frame.f_code, frame.f_lasti) for frame in frames]
        self._gather_count += 1
        self._statements_by_last_gather = self._statements
        if self.blank is not None:
            is_beyond = self.blank.most is not None and self._gather_count > self.blank.most
            if is_beyond or _spelt(self._last_call) == self.blank.last_call:
                self.blank = Gathers(None, None)  # The devices are still to be finished.
                raise BlankRunEnds

    @property
    def gathers(self) -> Gathers:
        is_last = self._statements_by_last_gather == self._statements
        is_once = bool(self._last_call) and not any(starmap(_is_in_loop, self._last_call))
        return Gathers(self._gather_count, _spelt(self._last_call) if is_last and is_once else None)

    @property
    def _statements(self) -> int:
        return sum(len(device._runner.history) for device in self.devices)

    def sent(self) -> dict[str, NDArray[Any]]:
        """All that the devices have sent to the host, flat."""
        arrays = (np.concatenate(parts) for each in self._slabs for parts in each if parts)
        return {f"array {number}": each for number, each in enumerate(arrays, 1)}


def _spelt(call: list[tuple[CodeType, int]]) -> str:
    return " ".join(f"{code.co_name}:{offset}" for code, offset in call)


def _is_in_loop(code: CodeType, offset: int) -> bool:
    jumps = (x for x in dis.get_instructions(code) if x.opcode in dis.hasjrel)
    return any(jump.argval <= offset <= jump.offset for jump in jumps)


def current_experiment() -> Experiment | None:
    return _current.get()
