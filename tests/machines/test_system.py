"""Topologies, routes and framing, against what is known of the graphs and against SciPy."""

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import emu
from emu.machines.catalogue import load_machine
from emu.machines.system import System
from emu.targets.wafer.borders import Border, crossings
from support.processes import launch, one_message
from support.swe import swe

TOPOLOGIES = ["line", "ring", "mesh", "torus", "hypercube", "flattened-butterfly", "dragonfly"]


def system(chips, **overrides):
    return System("wse2", load_machine("wse2", overrides).parameters, chips)


def adjacency(chips):
    matrix = np.zeros((chips.chips, chips.chips), int)
    for chip, others in enumerate(chips.neighbours):
        np.add.at(matrix[chip], others, 1)
    return matrix


def assert_routes_are_shortest(chips):
    links = adjacency(chips)
    assert (links == links.T).all() and links.max() <= 1 and not links.diagonal().any()
    for (source, target), hops in np.ndenumerate(shortest_path(links, unweighted=True)):
        route = chips.route(source, target)
        assert len(route) == hops and all(links[link] for link in route)
        assert [source, *(b for _, b in route)] == [*(a for a, _ in route), target]


@pytest.mark.parametrize(
    ("topology", "chips", "degrees", "links", "diameter"),
    [
        ("line", 8, {1, 2}, 7, 7),
        ("ring", 2, {1}, 1, 1),
        ("ring", 9, {2}, 9, 4),
        ("mesh", 32, {2, 3, 4}, 52, 10),
        ("torus", 32, {4}, 64, 6),
        ("torus", 15, {4}, 30, 3),
        ("hypercube", 8, {3}, 12, 3),
        ("hypercube", 64, {6}, 192, 6),
        ("flattened-butterfly", 32, {10}, 160, 2),
        ("dragonfly", 16, {3, 4}, 4 * 6 + 6, 3),
    ],
)
def test_degrees_links_and_diameter(topology, chips, degrees, links, diameter):
    matrix = adjacency(system(chips, topology=topology))
    assert set(matrix.sum(axis=0)) == degrees
    assert matrix.sum() == 2 * links
    assert shortest_path(matrix, unweighted=True).max() == diameter


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_routes_are_shortest(topology):
    for chips in (1, 2, 4, 16, 32) if topology == "hypercube" else (1, 2, 3, 4, 7, 12, 25):
        assert_routes_are_shortest(system(chips, topology=topology))


def test_a_hypercube_has_the_binomial_distances():
    distances = shortest_path(adjacency(system(32, topology="hypercube")), unweighted=True)
    assert {tuple(np.bincount(row.astype(int))) for row in distances} == {(1, 5, 10, 10, 5, 1)}


def test_one_link_joins_every_two_groups_of_a_dragonfly():
    between = adjacency(system(20, topology="dragonfly")).reshape(4, 5, 4, 5).sum(axis=(1, 3))
    assert (between == np.where(np.eye(4), 5 * 4, 1)).all()


@pytest.mark.parametrize("topology", TOPOLOGIES[:-1])
def test_chips_that_stand_side_by_side_are_neighbours(topology):
    chips = system(32, topology=topology)
    assert {lane.seconds for lane in crossings(chips, 64, 64).values()} == {5e-6}


def test_a_mesh_routes_along_the_row_first():
    assert system(9, topology="mesh").route(8, 0) == [(8, 7), (7, 6), (6, 3), (3, 0)]


@pytest.mark.parametrize("topology", TOPOLOGIES[1:])
def test_routes_go_round_any_dead_link(topology):
    whole = adjacency(system(16, topology=topology))
    for a, b in np.argwhere(np.triu(whole))[::3]:
        chips = system(16, topology=topology, dead_links=f"{b}-{a}")
        assert np.argwhere(whole - adjacency(chips)).tolist() == [[a, b], [b, a]]
        assert_routes_are_shortest(chips)


@pytest.mark.parametrize("dead", ["0-1,4-5", "[0 - 1, 5-4]", ["0-1", "4-5"], ("0-1", "4-5")])
def test_dead_links_are_listed_in_any_usual_way(dead):
    device = emu.Device(chips=9, set={"topology": "mesh", "dead_links": dead})
    assert adjacency(device._session.setup.family.system).sum() == 2 * (12 - 2)


def test_framing():
    wafers = system(2)
    sizes = [wafers.wire_bytes(payload) for payload in (0, 4, 1500, 1504, 3000)]
    assert sizes == [0, 54, 1550, 1604, 3100]
    assert wafers.payload_bytes_per_second / (6 * 12.5e9) == pytest.approx(0.96, abs=0.01)
    packets = system(2, link_packet_bytes=4096, link_packet_header_bytes=48)
    assert packets.wire_bytes(4100) == (4096 + 48 + 3 * 50) + (4 + 48 + 50)


def test_lanes_share_a_link_equally():
    chips = system(4, topology="mesh")
    rate, found = chips.payload_bytes_per_second, crossings(chips, 10, 7)
    assert len(found) == 8
    assert found[Border(2, 4, 5, range(4))] == (5e-6, rate / 4)
    assert found[Border(2, 5, 4, range(4, 7))] == (5e-6, rate / 3)
    assert found[Border(1, 3, 4, range(5, 10))] == (5e-6, rate / 5)


def test_a_detour_takes_longer_and_slows_the_borders_whose_links_it_uses():
    chips = system(4, topology="ring", dead_links="1-2")
    rate, found = chips.payload_bytes_per_second, crossings(chips, 8, 5)
    eastward = [found[Border(2, x, x + 1, range(5))] for x in (1, 3, 5)]
    np.testing.assert_allclose(eastward, [(n * 5e-6, rate / 10) for n in (1, 3, 1)])


def test_a_narrow_grid_leaves_chips_empty():
    chips = system(6, topology="mesh")
    assert chips.chips_used(1, 9) == 2
    assert set(crossings(chips, 1, 9)) == {Border(1, 4, 5, range(1)), Border(1, 5, 4, range(1))}
    assert crossings(chips, 1, 1) == crossings(system(1), 9, 9) == {}


@pytest.mark.parametrize(
    ("chips", "overrides", "message"),
    [
        (0, {}, "chips.*greater than or equal to 1"),
        (65, {}, "wse2 joins at most 64 chips, not 65. Lower --chips"),
        (6, {"topology": "hypercube"}, "power of two of chips, not 6"),
        (4, {"topology": "star"}, "--set topology.*'line', 'ring'"),
        (4, {"dead_links": "0-2"}, "'0-2', which is no link.*It has 0-1, 1-2, 2-3"),
        (4, {"dead_links": "first"}, "'first', which is no link"),
        (4, {"dead_links": "1"}, "'1', which is no link"),
        (1, {"dead_links": "0-1"}, "One chip has none: give --chips"),
        (4, {"dead_links": "1-2"}, "no way from chip 0 to chip 2"),
        (2, {"link_bytes_per_second": 0}, "--set link_bytes_per_second"),
    ],
)
def test_a_bad_system_is_explained(chips, overrides, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        emu.Device(chips=chips, set=overrides)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--chips two", "--chips"),
        ("--chips 2 --machine host", "host has no chips"),
        ("--chips 2 --cores 1501x4 --nx 4000 --estimate", "offers 1500x994"),
    ],
)
def test_bad_flags_are_explained(flags, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        swe(flags)


def test_the_command_line_gives_one_message():
    done = launch("-m", "apps.swe", "--chips", 4, "--set", "dead_links=1-2", status=2)
    assert "no way from chip 0 to chip 2" in one_message(done)


def test_a_chip_has_no_more_links_than_ports():
    def lanes(chips, topology):
        parameters = load_machine("wormhole", {"topology": topology}).parameters
        return System("wormhole", parameters, chips).lanes

    assert [lanes(16, "torus"), lanes(16, "flattened-butterfly")] == [4, 2]
    with pytest.raises(emu.WaferbenchError, match="30 neighbours, and wormhole has 16 ports"):
        lanes(256, "flattened-butterfly")
