"""The engine of the networks, DRAM and Ethernet: laws that it must keep."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emu.machines.catalogue import load_machine
from emu.machines.system import System
from emu.targets.tensix.chip import Chip, Tile
from emu.targets.tensix.noc.commands import Await, Barrier, Delay, Dram, Multicast, Signal, Transfer
from emu.targets.tensix.noc.program import NocProgram
from emu.targets.tensix.noc.routes import Routes
from emu.targets.tensix.noc.simulator import Simulator
from waferio.errors import DeadlockError


def wormhole(**overrides):
    return Chip(load_machine("wormhole", overrides).parameters)


CHIP = wormhole()
BANKS = [Tile(bank) for bank in CHIP.banks]


def worker(column, row, chip=0):
    return Tile(CHIP.worker(column, row), chip)


def simulated(cores, chip=CHIP, chips=1):
    """When each thread ends, and the simulator."""
    program = NocProgram(Routes(chip, System("", chip.parameters, chips), list(cores)))
    segment = program.add(list(cores.values()))
    simulator = Simulator(program)
    return simulator.run([segment], np.zeros(len(cores), np.int64)), simulator


def alone(*commands, chip=CHIP):
    return simulated({worker(0, 0): [[*commands, Barrier()]]}, chip)[0].max()


workers = st.builds(worker, st.integers(0, 7), st.integers(0, 9))
sizes = st.sampled_from([1, 32, 33, 2048, 5000, 20000])
times = st.integers(1, 3)
peers = workers | st.sampled_from(BANKS)
transfers = st.builds(Transfer, peers, sizes, st.booleans(), times, counted=st.just(True))
pages = st.builds(Transfer, st.just(Dram.INTERLEAVED), sizes, st.booleans(), times, grain=times)
multicasts = st.builds(
    Multicast, st.sets(workers, min_size=1).map(tuple), sizes, times, st.booleans(), grain=times
)


def programs(commands):
    kernel = st.lists(commands, max_size=4).map(lambda body: [*body, Barrier()])
    return st.dictionaries(workers, st.tuples(kernel, kernel), min_size=1, max_size=15)


@given(programs(transfers))
def test_every_word_takes_its_route_and_no_link_carries_more_than_a_flit_a_cycle(cores):
    loads, word_hops = Counter(), 0
    for (tile, kernels), noc in product(cores.items(), (0, 1)):
        for transfer in kernels[noc][:-1]:
            headers = -(-transfer.size // 8192)
            ends = (transfer.peer.router, tile.router)[:: 1 if transfer.is_read else -1]
            word_hops += -(-transfer.size // 4) * transfer.times * len(list(CHIP.route(noc, *ends)))
            for way, flits in ((ends, headers + -(-transfer.size // 32)), (ends[::-1], headers)):
                loads.update({(noc, hop): flits * transfer.times for hop in CHIP.route(noc, *way)})
    ends, simulator = simulated(cores)
    assert simulator.word_hops == word_hops
    assert ends.max() >= max(loads.values(), default=0)


@given(programs(transfers | pages | multicasts | st.just(Barrier())), st.booleans())
def test_any_traffic_ends_and_ends_alike(cores, is_cramped):
    chip = wormhole(router_buffer_flits=8, router_buffer_requests=1) if is_cramped else CHIP
    np.testing.assert_array_equal(simulated(cores, chip)[0], simulated(cores, chip)[0])


@pytest.mark.parametrize("noc", [0, 1])
def test_a_round_trip_is_a_whole_ring_for_each_axis_whatever_the_distance(noc):
    def round_trip(*peer):
        kernels = [[]] * noc + [[Transfer(worker(*peer), 32), Barrier()]]
        return simulated({worker(0, 0): kernels})[0].max()

    for x, y in product((0, 1, 6), (0, 2, 9)):
        assert round_trip(x, y) - round_trip(0, 0) == 9 * (10 * bool(x) + 12 * bool(y))


def test_streams_slow_each_other_on_a_shared_link_and_not_where_they_cross():
    def both(source, target):
        pairs = {worker(0, 1): worker(3, 1), worker(*source): worker(*target)}
        return simulated({a: [[Transfer(b, 2**18), Barrier()]] for a, b in pairs.items()})[0].max()

    single = alone(Transfer(worker(3, 0), 2**18))
    assert both((2, 0), (2, 3)) == pytest.approx(single, rel=0.01)
    assert both((1, 1), (4, 1)) == pytest.approx(2 * 2**18 / 32 / 0.85, rel=0.05)


@given(st.sets(workers, min_size=1, max_size=6), sizes, times, st.booleans())
def test_a_semaphore_counts_every_byte_and_no_more(peers, size, grain, is_multicast):
    sender, peers = worker(0, 0), tuple(peers - {worker(0, 0)}) or (worker(1, 1),)
    sends = [Transfer(peer, size, signal=0, posted=True, grain=grain) for peer in peers]
    sends = [Multicast(peers, size, signal=0, grain=grain)] if is_multicast else sends

    def waiting_for(amount):
        receivers = {peer: [[], [], [Await(0, amount)]] for peer in peers}
        return simulated({sender: [[Delay(1000), *sends]], **receivers})[0][1:, 2]

    assert waiting_for(size).min() > 1000 + size / 32
    with pytest.raises(DeadlockError, match="never ends"):
        waiting_for(size + 1)


def test_a_buffer_of_two_slots_holds_its_producer_back():
    free, full = 0, 1
    producer = [Signal(free, 2), *[Await(free), Delay(10), Signal(full)] * 5]
    consumer = [Await(full, cause=1), Delay(100), Signal(free)] * 5
    ends, simulator = simulated({worker(0, 0): [producer, [], consumer]})
    assert ends.tolist() == [[320, 0, 510]] and simulator.waits.tolist() == [0, 10]


def test_a_wait_that_takes_nothing_leaves_the_count():
    kernel = [Signal(0), Await(0, takes=False), Await(0)]
    assert simulated({worker(0, 0): [kernel]})[0].max() == 0
    with pytest.raises(DeadlockError):
        simulated({worker(0, 0): [[*kernel, Await(0)]]})


def across(size, chips=2, senders=1, grain=1, **overrides):
    """When the last chip of a line has the first one's bytes."""
    cores = {}
    for column in range(senders):
        target = worker(column, column, chips - 1)
        sending = Transfer(target, size, signal=0, counted=True, grain=grain)
        cores |= {worker(column, 0): [[sending, Barrier()]], target: [[Await(0, size)]]}
    ends, simulator = simulated(cores, wormhole(topology="line", **overrides), chips)
    return ends[1::2].max(), simulator


def test_each_further_chip_adds_a_links_latency_and_its_words():
    (near, first), (far, second) = across(64, 2), across(64, 5)
    assert far - near == pytest.approx(3 * (711 + (64 + 48 + 50) / 12.5))
    assert second.word_hops - first.word_hops == 3 * 16


@pytest.mark.parametrize(("links", "sharing"), [(1, 2), (2, 1)])
def test_ethernet_streams_at_its_framed_rate_on_each_link(links, sharing):
    per_packet = (6144 + 48 + 5 * 50) / 12.5 + CHIP.parameters.ethernet_packet_cycles.value
    cycles, _ = across(200 * 6144, senders=2, links_per_neighbour=links)
    assert cycles == pytest.approx(sharing * 200 * per_packet, rel=0.02)


def test_packets_go_round_a_dead_link():
    def arrival(**overrides):
        target = worker(0, 0, 1)
        cores = {worker(0, 0): [[Transfer(target, 4, signal=0)]], target: [[Await(0, 4)]]}
        cores[worker(0, 0, 3)] = []
        return simulated(cores, wormhole(topology="ring", **overrides), 4)[0].max()

    assert arrival(dead_links="0-1") - arrival() == pytest.approx(2 * 711, rel=0.1)


@pytest.mark.parametrize("is_read", [False, True])
def test_interleaved_pages_go_round_all_the_banks(is_read):
    def word_hops(*commands):
        return simulated({worker(0, 0): [[*commands, Barrier()]]})[1].word_hops

    by_hand = word_hops(*(Transfer(bank, 4096, is_read, counted=True) for bank in BANKS))
    assert word_hops(Transfer(Dram.INTERLEAVED, 12 * 4096, is_read, counted=True)) == by_hand > 0


@pytest.mark.parametrize("is_read", [False, True])
def test_both_networks_share_a_banks_bandwidth(is_read):
    kernel = [Transfer(BANKS[0], 2**19, is_read), Barrier()]
    cycles = simulated({worker(0, 0): [kernel, kernel]})[0].max()
    assert cycles == pytest.approx(2**20 / 22.3, rel=0.03)


def test_a_write_of_less_than_a_line_is_slow():
    part, line = (alone(Transfer(BANKS[0], size, times=200)) for size in (64, 128))
    assert part == pytest.approx(200 * 65, rel=0.05) and line < part / 2


@pytest.mark.parametrize(
    "command",
    [
        Transfer(worker(3, 4), 2**20, counted=True),
        Transfer(worker(3, 4), 2**20, is_read=True, counted=True),
        Multicast((worker(1, 0), worker(5, 2)), 2**20, linked=True, counted=True),
    ],
    ids=["write", "read", "multicast"],
)
def test_a_coarse_grain_moves_the_same_words_in_about_the_same_time(command):
    (fine, first), (coarse, second) = (
        simulated({worker(0, 0): [[replace(command, grain=grain), Barrier()]]}) for grain in (1, 4)
    )
    assert first.word_hops == second.word_hops > 0
    assert coarse.max() == pytest.approx(fine.max(), rel=0.03)


def test_a_coarse_grain_crosses_ethernet_in_about_the_same_time():
    (fine, first), (coarse, second) = (across(400 * 6144, grain=grain) for grain in (1, 4))
    assert first.word_hops == second.word_hops and coarse == pytest.approx(fine, rel=0.03)
