"""What a hand-written program holds. `Program` fills it in, and the layout loads it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from emu.plan.steps import Buffer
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
    data_bytes: int = 0
    is_loaded: bool = False

    def code_bytes(self, parameters: WaferParameters) -> int:
        count = sum(1 for task in self.tasks for _ in flatten(task.body))
        return count * parameters.instruction_bytes.value

    def formats(self) -> Iterator[Format]:
        yield from (array.buffer.format for array in self.arrays.values())
        for task in self.tasks:
            yield from (vector.fabric_format for vector in vector_instructions(task.body))
