"""What hand-written Tensix kernels are told when they are wrong."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest

import emu
from support.processes import launch, one_message
from support.tensix_kernels import Rig, copy, refused, source_of

NEIGHBOURS = emu.kernel(lambda x: x[0, 1])
DOUBLE = emu.kernel(lambda x: 2 * x)


@pytest.fixture(autouse=True)
def _no_thread_stays():
    before = threading.active_count()
    yield
    assert threading.active_count() <= before


def deadlock(rig, **kernels):
    with pytest.raises(emu.DeadlockError) as caught:
        rig.launch(**kernels)
    return str(caught.value).splitlines()


def test_a_deadlock_names_the_kernel_that_ended_early():
    rig = Rig(cores=(14, 10))

    def writer(core):
        for _ in range(5):
            core.wait_front(rig.inputs)  # here
            core.pop_front(rig.inputs)

    heading, waiting, cause = deadlock(rig, reader=rig.reader, writer=writer)
    assert "140 kernels" in heading
    assert source_of(waiting).endswith("# here")
    assert "the writer of cores (0, 0), (1, 0) and 138 more, in wait_front" in waiting
    assert "1 page of 'inputs', which has 0; the reader has pushed 4" in waiting
    assert cause.startswith("Ended too early: the reader of cores (0, 0)")
    assert "push_back" in source_of(cause.split(" at ")[1])


def test_a_deadlock_names_a_cycle_within_a_core():
    rig = Rig()

    def reader(core):
        rig.fetch(core)
        core.push_back(rig.inputs)
        core.reserve_back(rig.inputs, 1)
        core.wait_front(rig.outputs)

    *_, cause = deadlock(rig, reader=reader, compute=lambda core: core.wait_front(rig.inputs, 2))
    assert cause.startswith("A cycle of waits: the reader of core (0, 0)")
    assert "waits for the compute kernel of core (0, 0)" in cause


def test_a_deadlock_names_a_cycle_across_cores():
    rig = Rig(cores=(3, 1))

    def reader(core):
        core.semaphore_inc(rig.sent, at=((core.x + 1) % 3, 0))
        core.semaphore_wait(rig.sent, 2)

    _, waiting, cause = deadlock(rig, reader=reader)
    assert "semaphore 'sent' to reach 2, from 1" in waiting
    assert [part[:6] for part in cause.split("core ")[1:]] == ["(0, 0)", "(2, 0)", "(1, 0)"]


def test_a_deadlock_on_a_semaphore_that_nothing_increments():
    rig = Rig()
    *_, waiting, cause = deadlock(
        rig,
        reader=lambda core: core.wait_front(rig.outputs),
        compute=lambda core: core.wait_front(rig.inputs),
        writer=lambda core: core.semaphore_wait(rig.ready),
    )
    assert "nothing has incremented it" in waiting
    assert cause.startswith("No kernel has yet served the writer of core (0, 0)")


def test_a_deadlock_under_mpi_is_one_message_and_a_timeline():
    Path("stuck.py").write_text(
        "import emu\n"
        "layout = emu.Device.from_args().layout((2, 1))\n"
        "pages = layout.circular_buffer('pages', 1)\n"
        "layout.launch(reader=print, compute=lambda core: core.wait_front(pages))\n"
    )
    done = launch("stuck.py", "--machine=grayskull", "--trace", "--out=run", ranks=2, status=3)
    assert "stuck.py:4: the compute kernel of cores (0, 0) and (1, 0)" in one_message(done)
    assert len(done.stdout.splitlines()) == 2
    events = json.loads(Path("run/trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("wait_front (unfinished)") == 2


def test_a_failed_launch_changes_nothing():
    rig = Rig()

    def reader(core):
        core.write(rig.fetch(core, 1), rig.a[0, 0])
        core.semaphore_wait(rig.ready)

    deadlock(rig, reader=reader)
    assert np.array_equal(rig.through(copy), rig.values)
    assert rig.device.report().cycles == rig.cycles


def test_a_read_needs_its_barrier():
    rig = Rig()

    def reader(core):
        core.read(rig.a[0, 0], core.reserve_back(rig.inputs))
        core.write_barrier()
        core.push_back(rig.inputs)  # here

    with refused(r"in the reader of core \(0, 0\): push_back .* read at .* Call read_barrier"):
        rig.launch(reader=reader)


def test_a_write_needs_its_barrier():
    rig = Rig()

    def writer(core):
        core.write(core.wait_front(rig.inputs), rig.c[0, 0])
        core.pop_front(rig.inputs)  # here

    with refused("Call write_barrier"):
        rig.launch(reader=rig.reader, writer=writer)


@pytest.mark.parametrize("sender", [0, 1])
@pytest.mark.parametrize("signal", ["none", "early", "overtaking"])
def test_a_receiver_must_know_that_the_tile_has_come(sender, signal):
    """Whichever of the two happens to run first."""
    rig, there = Rig(cores=(2, 1)), (1 - sender, 0)

    def reader(core):
        if core.x == sender:
            page = rig.fetch(core)
            if signal == "early":
                core.semaphore_inc(rig.sent, at=there)
            core.multicast(page, page, at=there)
            if signal == "overtaking":
                core.semaphore_inc(rig.sent, at=there)
        else:
            core.reserve_back(rig.inputs)
            core.semaphore_wait(rig.sent, int(signal != "none"))
            core.push_back(rig.inputs)  # here

    with refused("wait for a semaphore|Wait for a semaphore"):
        rig.launch(reader=reader)


@pytest.mark.parametrize("is_popped", [False, True])
def test_a_sender_must_know_that_there_is_room(is_popped):
    rig = Rig(cores=(2, 1))

    def reader(core):
        if core.x == 0:
            page = rig.fetch(core)
            for _ in range(2):
                core.write(page, page, at=(1, 0))  # here
                core.semaphore_inc(rig.sent, at=(1, 0))
                core.write_barrier()
                core.semaphore_wait(rig.ready)
        else:
            core.semaphore_wait(rig.sent)
            core.semaphore_inc(rig.ready, at=(0, 0))
            core.reserve_back(rig.inputs)
            core.push_back(rig.inputs)
            if is_popped:
                core.wait_front(rig.inputs)
                core.pop_front(rig.inputs)

    with refused("the receiver increments after its reserve_back"):
        rig.launch(reader=reader)


def test_a_sender_must_not_overwrite_what_it_has_sent():
    rig = Rig(cores=(2, 1))

    def reader(core):
        page = rig.fetch(core)
        for _ in range(2):
            core.write(page, rig.outputs[0], at=(1 - core.x, 0))  # here
            core.write_barrier()

    with refused("would overwrite page 0 of 'outputs' on core"):
        rig.launch(reader=reader)


def test_one_increment_of_two_does_not_say_whose_tile_has_come():
    rig = Rig(cores=(3, 1))

    def reader(core):
        if core.x < 2:
            core.write(rig.fetch(core), rig.outputs[core.x], at=(2, 0))
            core.semaphore_inc(rig.sent, at=(2, 0))
        else:
            core.reserve_back(rig.outputs, 2)
            core.semaphore_wait(rig.sent, count)
            core.push_back(rig.outputs, count)  # here

    count = 2
    rig.launch(reader=reader)
    count = 1
    with refused(r"write by the reader of core \(0, 0\) .* would depend on timing"):
        rig.launch(reader=reader)


def test_cores_must_not_race_in_dram():
    rig = Rig(cores=(2, 1))

    def reader(core):
        core.write(rig.fetch(core, core.x), rig.a[1 - core.x, 0])
        core.write_barrier()

    with pytest.raises(emu.WaferbenchError, match=r"tile \(1, 0\) of 'a'.* depend on timing"):
        rig.launch(reader=reader)


def test_ends_and_semaphores_have_one_owner():
    rig = Rig()

    def reserve(core):
        core.reserve_back(rig.inputs)  # here

    def wait(core):
        core.semaphore_wait(rig.ready)  # here

    with refused("has a producer already, the reader"):
        rig.launch(reader=reserve, compute=reserve)
    with refused("Give each kernel a semaphore of its own"):
        rig.launch(reader=wait, writer=wait)


def test_pushes_must_land_on_the_end():
    rig = Rig(pages=3)

    def reader(core):
        for _ in range(2):
            core.read(rig.a[:2, 0], core.reserve_back(rig.inputs, 2))  # here
            core.read_barrier()
            core.push_back(rig.inputs, 2)

    with refused("2 pages from page 2 would run past the end of 'inputs', which has 3"):
        rig.launch(reader=reader)


MOVES = {
    "from 1 to 2": lambda c, r: c.reserve_back(r.inputs, 3),  # here
    "Call reserve_back": lambda c, r: c.push_back(r.inputs),  # here
    "Call wait_front": lambda c, r: c.pop_front(r.inputs),  # here
    "nothing has written": lambda c, r: (c.reserve_back(r.inputs), c.push_back(r.inputs)),  # here
    "does not hold": lambda c, r: c.read(r.a[0, 0], r.inputs[0]),  # here
    "Load the buffer": lambda c, r: c.read(r.c[0, 0], c.reserve_back(r.inputs)),  # here
    "4 is not among the rows of tiles": lambda c, r: r.a[4, 0],  # here
    "a row and a column": lambda c, r: r.a[0],  # here
    "as many of each": lambda c, r: c.read(r.a[:, 0], r.inputs[0]),  # here
    "Give pages of a DRAM buffer": lambda c, r: c.read(r.inputs[0], r.a[0, 0]),  # here
    "moves bytes": lambda c, r: c.read(r.a[0, 0], r.narrow[0]),  # here
    "needs its core": lambda c, r: c.write(r.fetch(c), r.inputs[0]),  # here
    "Use multicast": lambda c, r: c.write(r.fetch(c), r.inputs[0], at=(slice(2), 0)),  # here
    "-1 is not among the cores": lambda c, r: c.semaphore_inc(r.sent, at=(c.x - 1, 0)),  # here
    "has no 'narrow'": lambda c, r: c.reserve_back(r.narrow),  # here
    "no semaphore": lambda c, r: c.semaphore_wait("ready"),  # here
    "another layout": lambda c, r: c.reserve_back(Rig().inputs),  # here
    "Only the compute kernel": lambda c, r: c.acquire_registers(),  # here
    "Did you mean 'push_back'": lambda c, r: c.cb_push_back(r.inputs),  # here
    "cannot call the layout": lambda c, r: r.layout.read(r.a),  # here
    "ZeroDivisionError": lambda c, r: 1 / c.x,  # here
    "LinAlgError": lambda c, r: np.linalg.inv(np.zeros((2, 2))),  # here
}


@pytest.mark.parametrize("message", MOVES)
def test_mistakes_in_moving(message):
    rig = Rig(cores=(2, 1))
    rig.narrow = rig.layout.circular_buffer("narrow", 1, "bf16", at=(1, 0))
    with refused(message):
        rig.launch(reader=lambda core: MOVES[message](core, rig))


WORK = {
    "4 registers in f32": lambda c, page, d: d[4],  # here
    "acquired already": lambda c, page, d: c.acquire_registers().__enter__(),  # here
    "no register": lambda c, page, d: c.copy_tile(page, 0),  # here
    "from reserve_back": lambda c, page, d: c.pack_tile(d[0], page),  # here
    "Unknown fidelity": lambda c, page, d: c.matmul_tiles(page, page, d[0], fidelity=5),  # here
    "copy_tile": lambda c, page, d: c.apply(DOUBLE, page, into=d[0]),  # here
    "neighbours": lambda c, page, d: c.apply(NEIGHBOURS, d[0], into=d[0]),  # here
    "a register for each": lambda c, page, d: c.apply(DOUBLE, d[0], into=list(d)),  # here
    "go through core.apply": lambda c, page, d: DOUBLE(d[0]),  # here
    "Only the reader and the writer": lambda c, page, d: c.read_barrier(),  # here
}


@pytest.mark.parametrize("message", WORK)
def test_mistakes_in_computing(message):
    with refused(message):
        Rig().through(WORK[message])


@pytest.mark.parametrize(
    "compute",
    [
        lambda core: core.acquire_registers()[0],  # here
        lambda core: list(core.acquire_registers()),  # here
        lambda core: core.acquire_registers(),  # here
    ],
    ids=["indexed", "unpacked", "unused"],
)
def test_registers_need_a_with_statement(compute):
    with refused("only to a `with` statement"):
        Rig().launch(compute=compute)


def test_released_registers_are_gone():
    rig = Rig()

    def compute(core):
        with core.acquire_registers() as old:
            pass
        with core.acquire_registers():
            core.pack_tile(old[0], core.reserve_back(rig.outputs))  # here

    with refused("no register that is acquired now"):
        rig.launch(compute=compute)


def test_an_overflow_stops_the_launch_unless_it_is_allowed():
    def work(core, page, registers):
        core.copy_tile(page, registers[0])  # here

    strict, lenient = Rig(), Rig(allow_non_finite=True)
    for rig in (strict, lenient):
        rig.layout.load(rig.a, np.full(rig.a.shape, 1e6))
    with refused("gives inf in f16", emu.NonFiniteError):
        strict.through(work, "f16")
    assert np.isinf(lenient.through(work, "f16")).all()


def test_endless_loops_end():
    rig = Rig()

    def calling(core):
        while True:
            core.read_barrier()  # here

    def silent(core):
        sum(1 for _ in iter(int, 1))  # here

    with refused("1,000 calls"):
        rig.launch(reader=calling, max_calls=1e3)
    with refused("in the writer of .* no call for 0.2 s"):
        rig.launch(reader=rig.reader, writer=silent, patience_seconds=0.2)


HOST = {
    "1,454,048 of 1,470,464 free": lambda r: r.layout.circular_buffer("x", 355),  # here
    "ids for 32": lambda r: [r.layout.circular_buffer("x", 1) for _ in range(31)],  # here
    "bytes of DRAM": lambda r: r.layout.dram("x", (10**5, 10**5)),  # here
    r"Give \(rows, columns\)": lambda r: r.layout.dram("x", 32),  # here
    "has no f64": lambda r: r.layout.dram("x", (32, 32), "f64"),  # here
    "cannot hold int32": lambda r: r.layout.dram("x", (32, 32), "int32"),  # here
    r"Give \(128, 32\)": lambda r: r.layout.load(r.a, np.ones((32, 128))),  # here
    "never written": lambda r: r.layout.read(r.c),  # here
    "not in this layout's DRAM": lambda r: r.layout.read("a"),  # here
    "nothing to launch": lambda r: r.launch(),  # here
    "which kernel is which": lambda r: r.launch(r.reader),  # here
    "max_calls is inf": lambda r: r.launch(reader=r.reader, max_calls=float("inf")),  # here
    "plain function of": lambda r: r.launch(compute=DOUBLE),  # here
    "Leave out yield": lambda r: r.launch(reader=lambda core: (yield)),  # here
    "leaves out core": lambda r: r.launch(reader=r.reader, arguments={}),  # here
    "the same arguments": lambda r: r.launch(reader=r.reader, arguments={(0, 0): (1,)}),  # here
    "needs a wafer": lambda r: r.layout.colour("east"),  # here
    "one chip": lambda r: emu.Device("galaxy").layout((2, 2)),  # here
}


@pytest.mark.parametrize("message", HOST)
def test_mistakes_on_the_host(message):
    with refused(message):
        HOST[message](Rig())
