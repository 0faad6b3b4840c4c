"""A script's tape, and the device that runs it whenever the script needs a value."""

from __future__ import annotations

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import get_ident
from types import FrameType
from typing import Any, ClassVar
from weakref import WeakSet, ref

import numpy as np
from numpy.typing import NDArray

import emu
from emu.numpy.scopes import Scope
from emu.numpy.tape.folding import Tape
from emu.numpy.tape.loops import LoopForm
from emu.numpy.tape.nodes import Block, Form, Instruction, Node, Operand, Value, Window
from emu.numpy.tape.sites import Line, Site, current_site
from emu.numpy.translation.blocks import Translator
from emu.numpy.translation.fields import Field, Fields
from emu.numpy.translation.integers import IntegerRangeError
from emu.numpy.translation.streams import Entry
from emu.numpy.translation.terms import at_line
from waferio.errors import WaferbenchError

_MOST_WAITING_BYTES = 256 << 20  # Of host arrays that the tape keeps for the passes of its loops.
_new = tuple.__new__  # A named tuple's own constructor takes three times as long.


class Recording:
    """Arrays of `emu.numpy` record on the `current` one. Its stacks start below the frame `root`.

    Work that its `scope` does not time, and that no timed work reads, is output. That waits, and
    is computed in f64 on the host if the script asks for it.
    """

    current: ClassVar[Recording | None] = None

    def __init__(
        self,
        device: emu.Device,
        scope: Scope | None = None,
        widens: bool = False,
    ) -> None:
        self.device, self.scope = device, scope or Scope()
        self.root: FrameType | None = None
        self.translator = Translator(Fields(device, widens))
        self.has_begun, self.is_estimate = False, device.options.estimate
        self.has_sent_arrays = False
        self.batches = 0  # How often the device has been given work.
        self.host_calls = 0  # How often NumPy itself has worked on arrays, or may have had effects.
        self.timed_lines: set[Line] = set()
        self.on_result: Callable[[Site, NDArray[Any]], None] | None = None
        self.is_timed = cache(self.scope.is_timed)
        self.tape, self._waiting_bytes, self._inputs = Tape(), 0, 0
        self._output: list[Node] = []
        self._helpers: dict[str, Translator] = {}  # They compute output, by the format of int64.
        self._thread = get_ident()
        self.latest: Value | None = None  # The newest array, if nothing has been fetched since.
        self._sampled = WeakSet[Value]()  # Those of which the host has fetched a single point.

    @classmethod
    def active(cls) -> Recording:
        """The current one. Without any, arrays compute on the host in f64."""
        if cls.current is None:
            cls.current = cls(emu.Device("host", allow_non_finite=True))
        return cls.current

    @contextmanager
    def running(self) -> Iterator[None]:
        earlier, Recording.current = Recording.current, self
        try:
            yield
        finally:
            Recording.current = earlier
            gc.unfreeze()

    def site(self) -> Site:
        return current_site(self.root)

    def takes_inputs(self, is_array_arithmetic: bool) -> bool:
        """Whether a call on the host's own data is computation. If not, it is set-up."""
        site = self.site()
        if not self.has_begun:
            self.has_begun = self.scope.begins_at(site, is_array_arithmetic)
            return self.has_begun
        return self.is_timed(site)

    def note_set_up(self, function: Any, arguments: Sequence[Any], result: Any) -> None:
        """A survey of a script overrides this."""

    def emit(
        self,
        primitive: str,
        operands: tuple[Operand, ...],
        inputs: list[Value],
        numbers: list[Any],
        output: Value,
        attributes: tuple[Hashable, ...],
    ) -> None:
        if get_ident() != self._thread:
            raise WaferbenchError(
                f"{self.site().line}: a second thread computes here, and a device has one program. "
                "Use a plain loop."
            )
        site = current_site(self.root, depth=3)
        form = _new(Form, (primitive, site, operands, output.dtype, attributes, len(numbers)))
        self.tape.append(_new(Instruction, (form, inputs, numbers, output)))
        self.latest = output if output.shape or self.latest is None else self.latest
        self._inputs = self._inputs if primitive == "load" else 0
        if primitive == "roll" or len(output.shape) > 3:
            self.translator.fields.boundary = "periodic"

    def note_input(self, size: int) -> int:
        """Count an input of so many bytes. Its place in a row of inputs keeps their forms apart."""
        self._waiting_bytes, self._inputs = self._waiting_bytes + size, self._inputs + 1
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            self.run()
        return self._inputs

    def note_fallback(self, what: str) -> None:
        at_line(self.site().line, self.device.note_fallback, what)

    def values(self, value: Value) -> NDArray[Any]:
        """On the host. In an estimate the transfer is charged, and the values are made up."""
        if value.host is None:
            self.latest, self.host_calls = None, self.host_calls + 1
            self._translate_timed(value)
            value.host = self._fetched(value) if value.field else self._as_output(value)
        return value.host

    def run(self) -> None:
        """Run all the timed work so far."""
        self._translate_timed(None)
        if not self.is_estimate:  # Its first run would fix the cores too early.
            self.device.run()

    def close(self) -> None:
        """Hand the device the timed work, and forget the output that nothing has asked for."""
        self._translate_timed(None)
        self._output, self.latest = [], None

    def _fetched(self, value: Value) -> NDArray[Any]:
        site, fields = self.site(), self.translator.fields
        self.has_sent_arrays |= bool(value.shape)
        array = at_line(site.line, fields.exact, self._field_of(value))
        if self.is_estimate:
            parts = tuple(array) if isinstance(array, emu.Complex) else array
            at_line(site.line, self.device.write, parts, lambda *slabs: None)
            return _made_up(value)
        return self._noted(at_line(site.line, array.gather), value)

    def _noted(self, values: NDArray[Any], value: Value) -> NDArray[Any]:
        values = np.ascontiguousarray(values, value.dtype).reshape(value.shape)
        if self.on_result is not None:
            self.on_result(self.site(), values)
        return values

    def _translate_timed(self, wanted: Value | None) -> None:
        """Hand the device all timed nodes, and those that they read."""
        timed, self._waiting_bytes = self._take_timed(wanted), 0
        if timed:
            self.batches += 1
            try:
                self._translate(timed)
            except (TypeError, ValueError, IndexError) as error:
                if isinstance(error, WaferbenchError) or hasattr(error, "is_required"):
                    raise
                raise RuntimeError("waferbench could not translate the script's work.") from error

    def _take_timed(self, wanted: Value | None) -> list[Node]:
        """The other nodes stay as output, if anything holds their values."""
        nodes, self._output = self._output + self.tape.take(), []
        timed, read = list[Node](), set[Value]()
        while nodes:
            if self._is_timed(nodes[-1], wanted) or any(x in read for x, _ in nodes[-1].outputs()):
                read.update(nodes[-1].inputs)
                timed.append(nodes.pop())
            else:
                self._output += _if_held(nodes)
        self._output.reverse()
        return timed[::-1]

    def _is_timed(self, node: Node, wanted: Value | None) -> bool:
        """A copy is no work, but the first point that is asked of an array travels alone."""
        form = node.form
        while isinstance(form, LoopForm):
            form = form.body[0][0]
        if not (self.is_timed(form.site) and _is_point(node)):
            return self.is_timed(form.site)
        (source,) = node.inputs
        if source.host is not None or source in self._sampled:
            return False
        if any(value is wanted for value, _ in node.outputs()):
            self._sampled.add(source)
        return True

    def _translate(self, nodes: list[Node]) -> None:
        """Record nodes on the device. Their list is emptied, so only values in use are kept."""
        block = Block(nodes)
        body, numbers, made = block.body, block.numbers, [(ref(v), p) for v, p in block.made()]
        inputs = [self._field_of(value) for value in block.inputs]
        self.timed_lines.update(_lines_in(body))
        nodes.clear()
        del block
        if self.device.ranks > 1:
            gc.collect()  # All ranks must hold the same.
            gc.freeze()  # So the next collection has only new objects to look at.
        held = {path: value for weak, path in made if (value := weak()) is not None}
        results = self.translator.batch(body, inputs, numbers, held)
        del inputs
        sent = {held[path]: own for path, own in results.items() if isinstance(own, Entry)}
        for path, value in held.items():
            value.field = None if value in sent else results[path]
        if sent and not self.is_estimate:
            self.device.run()
        for value, (stream, number) in sent.items():
            is_known = not self.is_estimate
            own = self._noted(stream.values(self.device, number), value) if is_known else None
            value.host = _made_up(value) if own is None else own

    def _field_of(self, value: Value) -> Field:
        if value.field is None:
            assert value.host is not None
            line = value.line or self.site().line
            value.field = at_line(line, self.translator.fields.uploaded, value.host)
        else:
            value.field = self.translator.settled(value.field)
        field: Field = value.field
        return field

    def _as_output(self, value: Value) -> NDArray[Any]:
        """Compute a value from the arrays that the device sends."""
        if value.host is not None:
            return value.host
        nodes, missing = list[Node](), {value}
        for node in reversed(self._output):
            if any(own in missing for own, _ in node.outputs()):
                nodes.append(node)
                missing.update(own for own in node.inputs if own.host is None)
        block = Block(reversed(nodes))
        for source in block.inputs:
            source.host = self._fetched(source) if source.host is None else source.host
        sources = [source.host for source in block.inputs if source.host is not None]
        if self.is_estimate:
            return _made_up(value)
        if len(nodes) == 1 and _is_point(nodes[0]):
            return np.asarray(sources[0][tuple(block.numbers)])
        try:
            return self._on_host(block, value, sources, "int32")
        except IntegerRangeError:
            del self._helpers["int32"]
            return self._on_host(block, value, sources, "f64")

    def _on_host(
        self, block: Block, value: Value, sources: list[NDArray[Any]], integers: str
    ) -> NDArray[Any]:
        if integers not in self._helpers:
            fields = Fields(emu.Device("host", allow_non_finite=True), integers=integers)
            fields.boundary, self._helpers[integers] = "periodic", Translator(fields)
        helper, path = self._helpers[integers], block.references[value]
        assert isinstance(path, tuple)
        inputs = list(map(helper.fields.uploaded, sources))
        field = helper.block(block.body, inputs, block.numbers, [path])[path]
        values = helper.fields.exact(field).gather()
        return np.ascontiguousarray(values, value.dtype).reshape(value.shape)


def _if_held(nodes: list[Node]) -> list[Node]:
    """Take the last node off a list. It is dropped unless something holds one of its values."""
    if not isinstance(nodes[-1], Instruction):
        return [loop] if any((loop := nodes.pop()).outputs()) else []
    form, inputs, numbers, weak = *nodes[-1][:3], ref(nodes[-1].output)
    nodes.pop()
    return [Instruction(form, inputs, numbers, output)] if (output := weak()) else []


def _is_point(node: Node) -> bool:
    """Whether a node only reads one point of an array."""
    form = node.form
    if not (isinstance(form, Form) and form.primitive == "copy"):
        return False
    (window,), is_same = form.operands, all(own.dtype == form.dtype for own in node.inputs)
    return isinstance(window, Window) and not window.axes and is_same


def _lines_in(body: Any) -> Iterator[Line]:
    for form, _ in body:
        yield from _lines_in(form.body) if isinstance(form, LoopForm) else (form.site.line,)


def _made_up(value: Value) -> NDArray[Any]:
    return np.ones(value.shape, value.dtype)
