"""The machine file."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")

VERSION = 1

Count = Annotated[int, Field(ge=1, le=10**12)]
Whole = Annotated[int, Field(ge=0, le=10**12)]
Cycles = Annotated[int, Field(ge=0, le=10**6)]
Delay = Annotated[int, Field(ge=1, le=10**6)]
Cores = Annotated[int, Field(ge=0, le=2048)]
Rate = Annotated[float, Field(ge=1e-6, le=1e18)]
Amount = Annotated[float, Field(ge=0, le=1e18)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Parameter(Record, Generic[T]):
    value: T
    unit: str
    status: Literal["measured", "documented", "fitted", "assumed"]
    source: str


class WaferParameters(Record):
    fabric_columns: Parameter[Cores]
    fabric_rows: Parameter[Cores]
    host_border: Parameter[bool]
    border_columns: Parameter[Cores]
    border_rows: Parameter[Cores]
    clock_hz: Parameter[Rate]

    sram_bytes: Parameter[Count]
    runtime_bytes: Parameter[Whole]
    instruction_bytes: Parameter[Whole]
    flush_subnormals: Parameter[bool]

    rate_16bit: Parameter[Rate]
    rate_f32_add: Parameter[Rate]
    rate_f32_multiply: Parameter[Rate]
    rate_mixed_multiply: Parameter[Rate]
    rate_f32_max: Parameter[Rate]
    rate_convert: Parameter[Rate]
    scalar_cycles: Parameter[Cycles]
    accumulate_cycles: Parameter[Cycles]
    divide_cycles: Parameter[Cycles]
    vector_start_cycles: Parameter[Cycles]
    descriptor_load_cycles: Parameter[Cycles]
    branch_cycles: Parameter[Delay]
    task_start_cycles: Parameter[Cycles]
    completion_cycles: Parameter[Cycles]
    reroute_cycles: Parameter[Cycles]

    colours: Parameter[Annotated[int, Field(ge=1, le=127)]]
    host_colours: Parameter[Whole]
    microthreads: Parameter[Count]
    input_queue_words: Parameter[Annotated[tuple[Count, ...], Field(min_length=1)]]
    output_queue_words: Parameter[Annotated[tuple[Count, ...], Field(min_length=1)]]
    router_buffer_words: Parameter[Annotated[int, Field(ge=2, le=10**6)]]
    hop_cycles: Parameter[Delay]
    ramp_cycles: Parameter[Delay]
    relay_cycles: Parameter[Cycles]
    cycles_per_wavelet: Parameter[Annotated[float, Field(ge=1e-3, le=1e6)]]

    host_in_bytes_per_second: Parameter[Rate]
    host_out_bytes_per_second: Parameter[Rate]
    host_latency_seconds: Parameter[Amount]

    idle_watts: Parameter[Amount]
    joules_per_operation: Parameter[Amount]
    joules_per_byte: Parameter[Amount]
    joules_per_hop: Parameter[Amount]


class _Machine(Record):
    version: Literal[1]
    name: str
    description: str
    validation: str


class HostMachine(_Machine):
    """The value path alone: any format, and no timing."""

    family: Literal["host"]
    parameters: Record = Record()


class WaferMachine(_Machine):
    family: Literal["wafer"]
    formats: Annotated[tuple[str, ...], Field(min_length=1)]
    parameters: WaferParameters


Machine = HostMachine | WaferMachine
FAMILIES: dict[str, type[Machine]] = {"host": HostMachine, "wafer": WaferMachine}
