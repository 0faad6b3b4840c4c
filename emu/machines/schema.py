"""The schema of a machine file: each family's parameters, and their ranges."""

from itertools import product
from typing import Annotated, ClassVar, Generic, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from waferio.errors import WaferbenchError

T = TypeVar("T")

VERSION = 2

Count = Annotated[int, Field(ge=1, le=10**12)]
NonNegative = Annotated[int, Field(ge=0, le=10**12)]
Cycles = Annotated[int, Field(ge=0, le=10**6)]
Delay = Annotated[int, Field(ge=1, le=10**6)]
Stages = Annotated[int, Field(ge=1, le=1000)]
Cores = Annotated[int, Field(ge=0, le=2048)]
Side = Annotated[int, Field(ge=2, le=64)]
Coordinates = Annotated[tuple[Cores, ...], Field(min_length=1, max_length=64)]
Formats = Annotated[tuple[str, ...], Field(min_length=1)]
Chips = Annotated[int, Field(ge=1, le=1024)]
Packet = Annotated[int, Field(ge=64, le=2**16, multiple_of=4)]
Topology = Literal["line", "ring", "mesh", "torus", "hypercube", "flattened-butterfly", "dragonfly"]
Fidelity = Literal["auto", "lofi", "hifi2", "hifi3", "hifi4"]
WorkKind = Literal[
    "stencils",
    "pointwise kernels",
    "functions",
    "scans",
    "reductions",
    "matrix products",
    "vector products",
    "sparse products",
    "transforms",
    "data movement",
]
Rate = Annotated[float, Field(ge=1e-6, le=1e18)]
Amount = Annotated[float, Field(ge=0, le=1e18)]
Duration = Annotated[float, Field(ge=0, le=10**6)]  # In cycles, as an average.

FIDELITIES: tuple[Fidelity, ...] = get_args(Fidelity)  # After "auto", index n has n phases.


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Parameter(Record, Generic[T]):
    value: T
    unit: str
    status: Literal["measured", "documented", "fitted", "assumed"]
    source: str


class ClusterParameters(Record):
    """The parameters of the links between chips, which every family has."""

    chips: Parameter[Chips]
    most_chips: Parameter[Chips]
    topology: Parameter[Topology]
    dead_links: Parameter[tuple[str, ...]]
    links_per_neighbour: Parameter[Annotated[int, Field(ge=1, le=64)]]
    link_bytes_per_second: Parameter[Annotated[float, Field(ge=1e6, le=1e18)]]
    link_latency_seconds: Parameter[Annotated[float, Field(ge=0, le=1e-3)]]
    link_frame_bytes: Parameter[Count]
    link_frame_overhead_bytes: Parameter[Cycles]
    link_packet_bytes: Parameter[Packet]
    link_packet_header_bytes: Parameter[Cycles]

    @property
    def port_count(self) -> int:
        """The most links that one chip can have."""
        raise NotImplementedError


class LibraryParameters(ClusterParameters):
    """The costs of the vendor's mathematical functions: each in f32, and then in 16 bits."""

    exp_cycles: Parameter[tuple[Duration, Duration]]
    log_cycles: Parameter[tuple[Duration, Duration]]
    sine_cycles: Parameter[tuple[Duration, Duration]]
    tanh_cycles: Parameter[tuple[Duration, Duration]]


class WaferParameters(LibraryParameters):
    fabric_columns: Parameter[Cores]
    fabric_rows: Parameter[Cores]
    host_border: Parameter[bool]
    border_columns: Parameter[Cores]
    border_rows: Parameter[Cores]
    clock_hz: Parameter[Rate]

    sram_bytes: Parameter[Count]
    runtime_bytes: Parameter[NonNegative]
    instruction_bytes: Parameter[NonNegative]
    flush_subnormals: Parameter[bool]

    rate_16bit: Parameter[Rate]
    f32_lanes: Parameter[Count]
    rate_f32_copy: Parameter[Rate]
    rate_f32_add: Parameter[Rate]
    rate_f32_multiply: Parameter[Rate]
    rate_mixed_multiply: Parameter[Rate]
    rate_f32_max: Parameter[Rate]
    rate_convert: Parameter[Rate]
    bank_conflict_factor: Parameter[Annotated[float, Field(ge=1, le=1000)]]
    scalar_cycles: Parameter[Cycles]
    accumulate_cycles: Parameter[Cycles]
    divide_cycles: Parameter[Cycles]
    vector_start_cycles: Parameter[Cycles]
    descriptor_load_cycles: Parameter[Cycles]
    descriptor_registers: Parameter[NonNegative]
    row_fetch_cycles: Parameter[Cycles]
    branch_cycles: Parameter[Delay]
    task_start_cycles: Parameter[Cycles]
    completion_cycles: Parameter[Cycles]
    reroute_cycles: Parameter[Cycles]

    colours: Parameter[Annotated[int, Field(ge=1, le=127)]]
    host_colours: Parameter[NonNegative]
    host_queues: Parameter[NonNegative]
    queue_names_microthread: Parameter[bool]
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

    ports: Parameter[Chips]

    @property
    def port_count(self) -> int:
        return self.ports.value


class TensixParameters(LibraryParameters):
    torus_columns: Parameter[Side]
    torus_rows: Parameter[Side]
    worker_columns: Parameter[Coordinates]
    worker_rows: Parameter[Coordinates]
    harvested: Parameter[tuple[Cores, Cores]]
    dispatch: Parameter[tuple[Cores, Cores]]
    clock_hz: Parameter[Rate]

    flit_bytes: Parameter[Annotated[int, Field(ge=4, le=1024, multiple_of=4)]]
    packet_bytes: Parameter[Packet]
    router_buffer_flits: Parameter[Delay]
    router_buffer_requests: Parameter[Delay]
    shared_link_flits_per_cycle: Parameter[Annotated[float, Field(ge=0.01, le=1)]]
    hop_cycles: Parameter[Delay]
    ramp_cycles: Parameter[Delay]
    write_bytes_per_cycle: Parameter[Rate]
    read_bytes_per_cycle: Parameter[Rate]
    back_off_cycles: Parameter[Cycles]

    write_issue_cycles: Parameter[Delay]
    read_issue_cycles: Parameter[Delay]
    command_setup_cycles: Parameter[Cycles]
    page_address_cycles: Parameter[Cycles]
    barrier_cycles: Parameter[Cycles]

    bank_columns: Parameter[Coordinates]
    bank_rows: Parameter[Coordinates]
    bank_bytes_per_second: Parameter[Rate]
    bank_read_cycles: Parameter[Cycles]
    bank_write_cycles: Parameter[Cycles]
    bank_read_interval_cycles: Parameter[Cycles]
    bank_write_interval_cycles: Parameter[Cycles]
    bank_line_bytes: Parameter[Count]
    bank_bytes: Parameter[Count]
    page_bytes: Parameter[Packet]
    stream_block_pages: Parameter[Annotated[int, Field(ge=1, le=1024)]]

    ethernet_columns: Parameter[Coordinates]
    ethernet_rows: Parameter[Coordinates]
    ethernet_packet_cycles: Parameter[Cycles]
    ethernet_interval_cycles: Parameter[Cycles]
    ethernet_core_bytes_per_cycle: Parameter[Rate]

    sram_bytes: Parameter[Annotated[int, Field(ge=2**17, le=10**12)]]
    runtime_bytes: Parameter[NonNegative]
    instruction_bytes: Parameter[NonNegative]
    unpack_bytes_per_cycle: Parameter[Rate]
    pack_bytes_per_cycle: Parameter[Rate]
    unpack_word_bytes: Parameter[Count]
    vector_lanes: Parameter[Count]
    vector_cycles: Parameter[Delay]
    multiply_add_cycles: Parameter[Duration]
    compare_cycles: Parameter[Duration]
    divide_cycles: Parameter[Delay]
    sqrt_cycles: Parameter[Duration]
    tile_cycles: Parameter[Cycles]
    tile_start_cycles: Parameter[Cycles]
    scalar_cycles: Parameter[Delay]
    buffer_call_cycles: Parameter[Delay]
    matrix_flops_per_cycle: Parameter[Count]
    matrix_rows: Parameter[Count]
    operand_bytes_per_cycle: Parameter[Rate]
    fidelity: Parameter[Fidelity]
    linear_stencils: Parameter[Literal["vector", "matrix"]]

    launch_cycles: Parameter[Cycles]
    dispatch_seconds: Parameter[Amount]
    host_bytes_per_second: Parameter[Rate]
    host_latency_seconds: Parameter[Amount]

    idle_watts: Parameter[Amount]
    joules_per_operation: Parameter[Amount]
    joules_per_byte: Parameter[Amount]
    joules_per_hop: Parameter[Amount]
    matrix_energy_share: Parameter[Amount]

    @property
    def port_count(self) -> int:
        return len(self.ethernet_columns.value)

    @model_validator(mode="after")
    def _check_coordinates(self) -> Self:
        columns, rows = self.worker_columns.value, self.worker_rows.value
        tiles = list(product(columns, rows))
        for kind in ("bank", "ethernet"):
            xs, ys = (getattr(self, f"{kind}_{axis}").value for axis in ("columns", "rows"))
            if len(xs) != len(ys):
                raise WaferbenchError(f"Give {kind}_columns and {kind}_rows as many entries.")
            tiles += zip(xs, ys, strict=True)
        width, height = self.torus_columns.value, self.torus_rows.value
        if not all(x < width and y < height for x, y in tiles) or len(set(tiles)) < len(tiles):
            raise WaferbenchError(
                "Each worker, DRAM bank and Ethernet tile needs a router of its own within the "
                "torus. Check the _columns and _rows of worker, bank and ethernet."
            )
        if 2 * self.runtime_bytes.value > self.sram_bytes.value:
            raise WaferbenchError("runtime_bytes takes over half of sram_bytes. Lower it.")
        return self


class LpuParameters(ClusterParameters):
    clock_hz: Parameter[Rate]
    superlanes: Parameter[Annotated[int, Field(ge=1, le=64)]]
    slices_per_hemisphere: Parameter[Annotated[int, Field(ge=4, le=256, multiple_of=4)]]
    slice_vectors: Parameter[Annotated[int, Field(ge=64, le=2**16, multiple_of=2)]]
    streams: Parameter[Annotated[int, Field(ge=32, le=128, multiple_of=16)]]
    vxm_alus: Parameter[Annotated[int, Field(ge=1, le=256)]]
    sxm_units: Parameter[Annotated[int, Field(ge=4, le=256)]]
    sxm_vectors: Parameter[Annotated[int, Field(ge=64, le=2**16)]]
    accumulator_vectors: Parameter[Annotated[int, Field(ge=16, le=2**16)]]
    iteration_alus: Parameter[Count]
    instruction_bytes: Parameter[NonNegative]

    unit_gap_cycles: Parameter[Annotated[int, Field(ge=2, le=32)]]
    read_cycles: Parameter[Stages]
    vxm_cycles: Parameter[Annotated[int, Field(ge=1, le=32)]]
    sxm_cycles: Parameter[Stages]
    install_cycles: Parameter[Stages]
    mxm_cycles: Parameter[Stages]
    index_cycles: Parameter[Stages]

    effort: Parameter[Literal["standard", "high"]]
    power_cap_watts: Parameter[Amount]
    checksum: Parameter[bool]

    host_bytes_per_second: Parameter[Rate]
    host_latency_seconds: Parameter[Amount]

    idle_watts: Parameter[Amount]
    joules_per_operation: Parameter[Amount]
    mxm_energy_share: Parameter[Rate]
    joules_per_byte: Parameter[Amount]
    joules_per_hop: Parameter[Amount]

    node_chips: Parameter[Chips]
    rack_nodes: Parameter[Chips]
    ports: Parameter[Chips]

    @property
    def port_count(self) -> int:
        return self.ports.value

    @model_validator(mode="after")
    def _check_alus(self) -> Self:
        if self.iteration_alus.value > self.vxm_alus.value:
            raise WaferbenchError("iteration_alus is more than vxm_alus. Lower it.")
        return self


class Check(Record):
    """How far the predictions for one kind of work were from so many measured `rows`."""

    rows: Count
    median: Amount
    worst: Amount
    fitted: bool  # Whether costs were fitted to those rows.


class _Machine(Record):
    version: Literal[2]
    name: str
    description: str
    validation: str
    checks: dict[WorkKind, Check] = Field(default_factory=dict)


class HostMachine(_Machine):
    """A machine that only computes values: any format, and no timing."""

    family: Literal["host"]
    parameters: Record = Record()


class _EmulatedMachine(_Machine):
    implementation: ClassVar[str]  # The `Family` class, which is imported only if it is used.


class WaferMachine(_EmulatedMachine):
    implementation = "emu.targets.wafer.family:WaferFamily"

    family: Literal["wafer"]
    formats: Formats
    parameters: WaferParameters


class TensixMachine(_EmulatedMachine):
    implementation = "emu.targets.tensix.family:TensixFamily"

    family: Literal["tensix"]
    formats: Formats
    parameters: TensixParameters


class LpuMachine(_EmulatedMachine):
    implementation = "emu.targets.lpu.family:LpuFamily"

    family: Literal["lpu"]
    formats: Formats
    parameters: LpuParameters


EmulatedMachine = WaferMachine | TensixMachine | LpuMachine
Machine = HostMachine | EmulatedMachine
FAMILIES: dict[str, type[Machine]] = {
    get_args(model.model_fields["family"].annotation)[0]: model for model in get_args(Machine)
}
