"""The solver against brute force, known optima and published best values."""

import csv
import json
from itertools import combinations, product
from pathlib import Path

import dimod
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import emu
from apps import qubo
from apps.qubo.sampler import BifurcationSampler
from support import ROOT, outside_data
from support.applications import application
from support.processes import launch


def solve(matrix, kind="qubo", machine="host", seed=0, **settings):
    return qubo.solve(emu.Device(machine, seed=seed), matrix, kind, **settings)


def spelled(bits):
    return "".join(map(str, bits))


def values_of(matrix, kind, bits):
    spins, upper = 2 * bits - 1, matrix - np.diag(np.diag(matrix))
    if kind == "qubo":
        return ((bits @ matrix) * bits).sum(-1)
    pairs = ((spins @ upper) * spins).sum(-1)
    return pairs + spins @ np.diag(matrix) if kind == "ising" else (upper.sum() - pairs) / 2


def spin_glass(size, density=0.1):
    random = np.random.default_rng(size)
    return np.triu(random.normal(size=(size, size)) * (random.random((size, size)) < density))


@given(st.integers(1, 12), st.sampled_from(["qubo", "ising", "maxcut"]), st.booleans(), st.data())
def test_small_problems_match_brute_force(size, kind, maximize, data):
    random = np.random.default_rng(data.draw(st.integers(0, 10**6)))
    matrix = random.normal(size=(size, size)) * 10.0 ** random.integers(-3, 4, (size, size))
    matrix *= random.random((size, size)) < data.draw(st.sampled_from([0.2, 1]))
    matrix = np.triu(matrix) if kind == "maxcut" else matrix
    values = values_of(matrix, kind, np.array(list(product((0, 1), repeat=size))))
    found = solve(matrix, kind, maximize=maximize, rounds=2)
    assert found.value == pytest.approx(values.max() if maximize else values.min(), 1e-12, 1e-11)
    assert found.value == pytest.approx(values_of(matrix, kind, found.bits), 1e-12, 1e-11)


@pytest.mark.parametrize("storage", ["sparse", "dense"])
@pytest.mark.parametrize("variant", ["discrete", "ballistic", "heated", "heated-ballistic"])
def test_the_machine_alone_finds_a_planted_state(variant, storage):
    random = np.random.default_rng(0)
    planted = random.choice([-1, 1], 300)
    matrix = -np.abs(spin_glass(300, 0.05)) * np.outer(planted, planted)
    np.fill_diagonal(matrix, 0)
    found = solve(matrix, "ising", variant=variant, storage=storage, rounds=1, steps=400, agents=8)
    assert found.unaided_value == pytest.approx(-np.abs(matrix).sum())


@pytest.mark.parametrize("machine", ["host", "wse2"])
def test_the_inputs_that_broke_other_solvers(machine):
    complete = solve(1 - np.eye(40), "maxcut", machine, rounds=1)
    assert complete.value == complete.unaided_value == 400
    penalised = solve(np.diag([1, 2, 3, 4]) + 100 * (1 - 4 * np.eye(4)), machine=machine)
    assert (penalised.value + 400, spelled(penalised.bits)) == (3, "1100")
    assert solve([[1]], "ising", machine, rounds=1).value == -1
    uncoupled = solve(0.001 * np.eye(100), "ising", machine, rounds=1)
    assert uncoupled.value == uncoupled.unaided_value == -0.1
    assert solve(np.zeros((3, 3)), machine=machine, rounds=1).value == 0


@pytest.mark.parametrize("format", ["f32", "f16", "bf16"])
def test_a_star_goes_past_int16(format):
    star = sparse.coo_array((np.full(400, 100), (np.zeros(400, int), range(1, 401))), (401, 401))
    assert qubo.solve(emu.Device(format=format), star, "maxcut", rounds=1).value == 40000


def test_a_hub_that_no_core_can_hold_goes_dense():
    edges = "".join(f"1 {n} 1\n" for n in range(2, 4001))
    Path("star").write_text(f"4000 3999\n{edges}")
    assert application("qubo", "star --estimate").result["storage"] == "dense"


def test_neither_scale_nor_order_changes_a_bit():
    entries = sparse.coo_array(spin_glass(120))
    lines = np.column_stack([entries.row, entries.col, entries.data])
    lines = np.vstack([lines, lines[:40] * [1, 1, 0.3], lines[:40] * [1, 1, 1e-9]])
    results = []
    for each in (lines, np.random.default_rng(0).permutation(lines) * [1, 1, 2.0**-20]):
        np.savetxt("terms.coo", each, "%d %d %.17g")
        results.append(application("qubo", "terms.coo --format f16 --rounds 2 --moves 0").result)
    assert results[0]["bits"] == results[1]["bits"]
    assert results[0]["unaided_value"] * 2.0**-20 == results[1]["unaided_value"]


@pytest.mark.parametrize("storage", ["sparse", "dense"])
def test_more_agents_never_do_worse(storage):
    matrix, how = spin_glass(200), {"steps": 15, "rounds": 5, "moves": 0, "storage": storage}
    histories = np.array(
        [solve(matrix, "ising", agents=n, **how).history for n in (1, 2, 5, 9, 40)]
    )
    assert (np.diff(histories, axis=0) <= 0).all() and histories[-1, -1] < histories[0, -1]


def test_a_target_keeps_what_every_agent_found():
    matrix, how = spin_glass(100), {"rounds": 1, "moves": 0}
    whole, hasty = (solve(matrix, "ising", **how, **each) for each in ({}, {"target": 0}))
    assert hasty.unaided_value == whole.unaided_value >= hasty.value
    assert solve(np.diag([-0.1, -0.7]), target=-0.8).stopped_by == "target"


def test_a_graph_is_symmetric_or_has_each_edge_once():
    edges = 1 - np.eye(6)
    assert solve(np.triu(edges) + 1e45 * np.eye(6), "maxcut", "wse2", rounds=1).value == 9
    edges[0, 1] += 1e-15
    with pytest.raises(emu.WaferbenchError, match="symmetric"):
        solve(edges, "maxcut")


def test_a_device_takes_a_second_problem():
    device = emu.Device()
    cuts = [qubo.solve(device, 1 - np.eye(n), "maxcut", rounds=1).value for n in (40, 150)]
    assert cuts == [400, 5625]


def test_the_value_is_rounded_only_once():
    assert solve(np.diag([-0.1] * 10), rounds=1).value == -1.0  # In order, they add up to 0.99...


def best_known():
    path = ROOT.parent / "shared" / "data" / "qubo" / "best_known.csv"
    rows = list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
    return [pytest.param(each, id=each["instance"]) for each in rows if "port" not in each["file"]]


@pytest.mark.parametrize("row", best_known())
def test_published_best_values_are_found_in_the_default_rounds(row):
    best = float(row["best_known"]) * (0.998 if row["instance"] in ("G14", "G22") else 1)
    flags = f"{outside_data('qubo/' + row['file'])} --machine host --rounds 30 --target {best}"
    flags += f" --problem {row['problem'] or 1}" + " --maximize" * (row["format"] == "qbsolv")
    result = application("qubo", flags + " --input-format coo" * ("coo" in row["format"])).result
    assert result["stopped_by"] == "target"
    assert best <= result["value"] <= float(row["best_known"])


def test_the_portfolio_example_finds_the_enumerated_optimum():
    assets = outside_data("qubo/orlib/port1.txt")
    done = launch(ROOT / "examples" / "portfolio.py", "--assets", assets, "--json")
    result = json.loads(done.stdout)["result"]
    assert result == {"assets": [5, 9, 26, 28, 29], "value": pytest.approx(-0.007109191816, 1e-9)}


def test_a_choice_of_five_matches_enumeration():
    objective = spin_glass(18, 1) / 10
    choices = np.array([np.isin(range(18), each) for each in combinations(range(18), 5)])
    found = solve(objective + 5 * (1 - 10 * np.eye(18)))
    assert found.value + 125 == pytest.approx(values_of(objective, "qubo", choices).min())


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_the_sampler_agrees_with_dimods_exact_solver(vartype):
    model = dimod.generators.gnp_random_bqm([*"abcdefg", (1, 2), 0], 0.6, vartype, random_state=1)
    best, sampler = dimod.ExactSolver().sample(model).first.energy, BifurcationSampler("wse2")
    dimod.testing.assert_sampler_api(sampler)
    samples = sampler.sample(model, num_reads=5, seed=3, target=best + 1e-9)
    dimod.testing.assert_sampleset_energies(samples, model)
    assert len(samples) == 5 and samples.first.energy == pytest.approx(best)
    assert samples.info["stopped_by"] == "target" and samples.info["cycles"] > 0
    assert len(sampler.sample(dimod.BQM(vartype))) == 0
