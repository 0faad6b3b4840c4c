"""A hand-written program's arrays, tasks and `with` blocks, which `Program` fills in."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from emu.ir.callers import calling_line
from emu.machines.schema import WaferParameters
from emu.plan.steps import Buffer, View
from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.colours import Queues
from emu.targets.wafer.by_hand.regions import Cores
from emu.targets.wafer.instructions import (
    AnyInstruction,
    FabricDsd,
    Instruction,
    flatten,
    vector_instructions,
)
from precision.formats import Format
from precision.kernel.graph import SourceLine


class Allocation(NamedTuple):
    buffer: Buffer
    shape: tuple[int, ...]
    address: int  # In bytes.
    fill: NDArray[Any] | None  # Encoded.


@dataclass(eq=False)
class TaskCode:
    """A task's definition. A wavelet at `trigger` starts it; `store` then saves a data wavelet."""

    name: str
    number: int
    source: SourceLine
    is_blocked: bool
    trigger: FabricDsd | None
    store: Instruction | None
    body: list[AnyInstruction] = field(default_factory=list)


@dataclass(eq=False)
class ProgramDef:
    """A program's arrays, tasks and queues. `label` names its cores in messages."""

    cores: Cores
    label: str
    inputs: Queues
    outputs: Queues
    arrays: dict[str, Allocation] = field(default_factory=dict)
    tasks: list[TaskCode] = field(default_factory=list)
    unopened: dict[object, str] = field(default_factory=dict)  # Errors for blocks without `with`.
    kept: set[View | int] = field(default_factory=set)  # Loaded descriptors, and colours.
    data_bytes: int = 0
    is_loaded: bool = False

    def code_bytes(self, parameters: WaferParameters) -> int:
        count = sum(1 for task in self.tasks for _ in flatten(task.body))
        return count * parameters.instruction_bytes.value

    def formats(self) -> Iterator[Format]:
        yield from (array.buffer.format for array in self.arrays.values())
        for task in self.tasks:
            yield from (vector.fabric_format for vector in vector_instructions(task.body))


class Block:
    """A task, a loop or a choice. Its program cannot be loaded until a `with` has opened it."""

    def __init__(self, owner: ProgramDef, what: str, body: AbstractContextManager[None]) -> None:
        self.owner, self._what, self._body = owner, what, body
        owner.unopened[self] = (
            f"{calling_line()}: {what} has no body. Open it in a `with` statement, and indent "
            "the body, or `pass`, below that."
        )

    def __enter__(self) -> Self:
        if self.owner.unopened.pop(self, None) is None:
            raise mistake(f"{self._what} has a body already. Open it only once.")
        self._body.__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._body.__exit__(*failure)


class Task(Block):
    """A task of a program. Write its body in `with task:`."""

    def __init__(
        self, owner: ProgramDef, code: TaskCode, body: AbstractContextManager[None]
    ) -> None:
        super().__init__(owner, f"Task '{code.name}'", body)
        self.code, self.name = code, code.name

    def __repr__(self) -> str:
        return f"task '{self.name}' of {self.owner.label}"
