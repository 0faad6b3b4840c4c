"""Translating a block of the tape, and its loops into `device.repeat` where one body will do."""

from __future__ import annotations

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from numbers import Number
from typing import Any

import emu
from emu.numpy.tape.loops import LoopForm
from emu.numpy.tape.nodes import Body, Form, Path, Reference, Scalar
from emu.numpy.tape.sites import Line
from emu.numpy.translation.counters import (
    Counter,
    Integer,
    Moving,
    MustUnrollError,
    fixed,
    largest,
    trips,
)
from emu.numpy.translation.drifting import MOST_UNROLLED, Drift, at_rest
from emu.numpy.translation.fields import INDEX, Field, Fields
from emu.numpy.translation.integers import watch_range
from emu.numpy.translation.layouts import Layout, shared_grids
from emu.numpy.translation.passes import Passes
from emu.numpy.translation.primitives import PRIMITIVES
from emu.numpy.translation.streams import Stream
from emu.numpy.translation.terms import Formula, Read, at_line

_MOST_UNROLLED_IN_NESTS = 3  # Where several loops move one index, as over a window's places.
_UNROLLING_BUDGET = 400  # Instructions.
_MOST_TERMS = 96  # Of a formula that is not stored yet.
_DENSE = 0.25  # A value that is kept from this share of the passes is sent from all of them.

Results = dict[Path, Any]  # Fields, and for values that have gone to the host, streams' entries.


class Translator:
    """`unrolled` has the lines of the long loops that could not be one, with their passes."""

    def __init__(self, fields: Fields) -> None:
        self.fields, self.unrolled = fields, dict[Line, int]()
        self._budget, self._drift = _UNROLLING_BUDGET, Drift(fields.device)
        self._nest: list[tuple[Counter, Integer]] = []  # The steps and rounds of the open loops.

    def batch(
        self, body: Body, inputs: Sequence[Field], numbers: Sequence[Any], held: Collection[Path]
    ) -> Results:
        """All that a script has recorded since it last waited for the device."""
        device = self.fields.device
        if device.has_cores and (moving := self._drift.numbers(body, numbers)):
            with suppress(MustUnrollError):
                results = self.block(body, inputs, moving, (), held)
                return {path: at_rest(result) for path, result in results.items()}
        return self.block(body, inputs, numbers, (), held)

    def block(
        self,
        body: Body,
        inputs: Sequence[Field],
        numbers: Sequence[Any],
        needed: Collection[Path],
        held: Collection[Path] = (),
        invariant: Collection[Reference] = (),
    ) -> Results:
        """The device must have the `needed` values. Those that are merely `held` may leave it.

        Work on `invariant` inputs alone gets kernels of its own, which the optimiser can hoist.
        """
        uses = Tally[Reference](reference for _, reads in body for reference in reads)
        uses.update(list(needed))
        inner = defaultdict[int, tuple[list[Path], list[Path]]](lambda: ([], []))
        for path in (*uses, *held):
            if isinstance(path, tuple):
                inner[path[0]][path not in uses].append(path[1:])
        uses.update(list(held))
        values: dict[Reference, Any] = dict(enumerate(inputs))
        remaining, steady = iter(numbers), set(invariant)
        for place, (form, reads) in enumerate(body):
            own = list(islice(remaining, form.width))
            if reads and steady.issuperset(reads) and all(isinstance(x, Number) for x in own):
                steady.add((place,))
            else:
                values.update({x: self.settled(values[x]) for x in reads if x in steady})
            operands = [values[reference] for reference in reads]
            if isinstance(form, LoopForm):
                results = at_line(line_of(form), self._loop, form, operands, own, *inner[place])
                values.update({(place, *path): field for path, field in results.items()})
            else:
                line = form.site.line
                values[place,] = at_line(line, self._instruction, form, operands, own, uses[place,])
            uses.subtract(reads)
            for reference in {x for x in reads if not uses[x]}:
                del values[reference]
        return {path: values[path] for path in (*needed, *held)}

    def _instruction(self, form: Form, inputs: list[Field], numbers: list[Any], uses: int) -> Field:
        fields, arrays, remaining = self.fields, iter(inputs), iter(numbers)
        fields.line, operands = form.site.line, list[Any]()
        for operand in form.operands:
            if isinstance(operand, Scalar):
                operands.append(next(remaining))
            elif operand is None:
                operands.append(next(arrays))
            else:
                own = list(islice(remaining, operand.rank + len(operand.axes)))
                operands.append(fields.viewed(next(arrays), operand, own))
        field = PRIMITIVES[form.primitive](fields, form.dtype, operands, *form.attributes)
        if form.dtype == INDEX and not fields.device.has_cores:
            watch_range(fields, form, operands)
        is_stored = (field.term.is_costly and uses != 1) or field.term.size > _MOST_TERMS
        return fields.stored(field) if is_stored else field

    def _loop(
        self,
        form: LoopForm,
        inputs: list[Field],
        numbers: list[Any],
        needed: list[Path],
        held: list[Path],
    ) -> Results:
        """Run the passes whose values are wanted singly, and those between them together."""
        loop, results = Passes(form, numbers), Results()
        linked = {(-1, *link): n for n, link in enumerate(loop.links) if isinstance(link, tuple)}
        kept = Tally(path[1:] for path in held if path[0] != -1)
        dense = [path for path, times in kept.items() if times >= _DENSE * largest(loop.count)]
        streams = {path: Stream() for path in dense if path[1:2] in ((), (-1,))}
        singles = defaultdict[int, tuple[list[Path], list[Path]]](lambda: ([], []))
        for is_held, paths in enumerate((needed, held)):
            for path in paths:
                if is_held and path[0] != -1 and path[1:] in streams:
                    results[path] = streams[path[1:]].entry(fixed(loop.count) + path[0])
                elif path not in linked:
                    singles[path[0]][is_held].append(path[1:])
        first: Integer = 0
        for back, (own, others) in sorted(singles.items()):
            number = loop.count + back
            inputs = self._passes(loop, inputs, first, number, streams)
            inputs, made = self._pass(loop, inputs, number, streams, own, others)
            for path in (*own, *others):
                leaves = back != -1 and path not in own and isinstance(made[path], Field)
                results[back, *path] = self._sent(made[path]) if leaves else made[path]
            first = number + 1
        inputs = self._passes(loop, inputs, first, loop.count, streams)
        return results | {path: inputs[linked[path]] for path in (*needed, *held) if path in linked}

    def _sent(self, field: Field) -> Any:
        stream = Stream()
        stream.send(self.fields, field)
        return stream.entry(0)

    def _pass(
        self,
        loop: Passes,
        inputs: list[Field],
        number: Integer,
        streams: Mapping[Path, Stream],
        needed: Sequence[Path] = (),
        held: Sequence[Path] = (),
    ) -> tuple[list[Field], Results]:
        """The next pass's inputs, and the values that are wanted of this one."""
        links, numbers = loop.links, loop.numbers_at(number, self.fields)
        inputs = list(map(self.settled, inputs))
        handed_on = [link for link in links if isinstance(link, tuple)]
        is_hoisted = self.fields.device.has_cores
        invariant = [n for n, link in enumerate(links) if link == n and is_hoisted]
        needed = [*handed_on, *needed, *streams]
        made = self.block(loop.form.body, inputs, numbers, needed, held, invariant)
        for path, stream in streams.items():
            stream.send(self.fields, made[path])
        return [made[link] if isinstance(link, tuple) else inputs[link] for link in links], made

    def _passes(
        self,
        loop: Passes,
        inputs: list[Field],
        first: Integer,
        end: Integer,
        streams: Mapping[Path, Stream],
    ) -> list[Field]:
        count, budget = end - first, self._budget
        most = _MOST_UNROLLED_IN_NESTS if loop.is_in_nest or _solves(loop) else MOST_UNROLLED
        is_few = isinstance(count, int) and (
            count < 2 or (loop.moves and count <= min(most, budget // len(loop.form.body)))
        )
        period = loop.period(inputs) if self.fields.device.has_cores else 1
        if not is_few and 1 < period <= budget // (4 * len(loop.form.body)):
            with suppress(MustUnrollError):  # A body of a whole period needs no copies.
                rounds, rest = divmod(fixed(count), period)
                if rounds > 1:
                    inputs = self._repeated(loop, inputs, fixed(first), rounds, period, streams)
                    count, first, is_few = rest, end - rest, True
        if not is_few:
            with suppress(MustUnrollError):
                return self._repeated(loop, inputs, fixed(first), count, 1, streams)
        self._budget = budget // max(1, fixed(count))
        try:
            for number in range(fixed(count)):
                inputs = self._pass(loop, inputs, first + number, streams)[0]
        finally:
            self._budget = budget
        if fixed(count) > 3 * MOST_UNROLLED:
            self.unrolled[line_of(loop.form)] = fixed(count)
        return inputs

    def settled(self, field: Field) -> Field:
        """A field that is cheap to read, however often."""
        if not (isinstance(field.term, Formula) and field.term.is_costly):
            return field
        self.fields.line = field.term.line
        return at_line(field.term.line, self.fields.stored, field)

    def _repeated(
        self,
        loop: Passes,
        inputs: list[Field],
        first: int,
        rounds: Integer,
        period: int,
        streams: Mapping[Path, Stream],
    ) -> list[Field]:
        """One `repeat` of so many rounds, each of `period` passes."""
        fields, form, count = self.fields, loop.form, largest(rounds)
        carried = [n for n, link in enumerate(loop.links) if link != n]
        inputs = list(map(self.settled, inputs))
        layouts, fields.line = shared_grids([field.shape for field in inputs]), line_of(form)
        inputs = [
            Field(Read(fields.in_layout(own, layout)), layout, own.dtype)
            if n not in carried and layout and layout.grid not in (own.shape, own.layout.grid)
            else own
            for n, (own, layout) in enumerate(zip(inputs, layouts, strict=True))
        ]
        if any(layouts[n] is None for n in carried):
            raise MustUnrollError
        steps, nest = list[Moving](), self._nest

        def with_state(state: Sequence[Any]) -> list[Field]:
            own = dict(zip(carried, state, strict=False))
            return [
                Field(Read(own[n], fields.boundary), layouts[n], field.dtype) if n in own else field
                for n, field in enumerate(inputs)
            ]

        def body(step: emu.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            counter, after = Counter(step, 0, count - 1), with_state(state)
            steps.append(Moving.of(counter))
            self._nest = [*nest, (counter, rounds)]
            for turn in range(period):
                after = self._pass(loop, after, steps[0] * period + first + turn, streams)[0]
            if any(after[n].shape != inputs[n].shape for n in carried):
                raise MustUnrollError
            return tuple(self._as_state(after[n], layouts[n]) for n in carried)

        def is_last(state: object) -> emu.Array:
            fields.line = line_of(form)
            return fields.index(rounds - steps[0]) <= 1  # type: ignore[no-any-return]

        initial = tuple(self._as_state(inputs[n], layouts[n]) for n in carried)
        until = is_last if isinstance(rounds, Moving) else None
        expected = trips(rounds, nest) if until and fields.device.options.estimate else ()
        try:
            state = fields.device.repeat(count, body, initial, until=until, expected=expected)
        finally:
            self._nest = nest
        return with_state(state)

    def _as_state(self, field: Field, layout: Layout) -> Any:
        """A loop's state must have one shape and one boundary in all passes."""
        fields = self.fields
        fields.line = getattr(field.term, "line", fields.line)
        field = Field(at_line(fields.line, fields.aligned, field, layout), layout, field.dtype)
        if not (isinstance(field.term, Read) and field.term.boundary == fields.boundary):
            field = at_line(fields.line, fields.computed, field)
        return at_line(fields.line, fields.in_layout, field, layout)


def line_of(form: Form | LoopForm) -> Line:
    """The line of a node's first instruction."""
    return line_of(form.body[0][0]) if isinstance(form, LoopForm) else form.site.line


def _solves(loop: Passes) -> bool:
    """Whether a loop is one of `linalg`'s. Unrolled, a few of those fill a wafer core's memory."""
    return all(
        isinstance(form, Form)
        and any(code.co_filename.endswith("functions/solvers.py") for code in form.site.codes)
        for form, _ in loop.form.body
    )
