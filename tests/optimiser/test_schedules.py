"""Listing, checking, timing, searching and storing schedules."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import emu
from emu import Transformation
from emu.passes import transformations
from support import assert_same_bits
from support.applications import application
from support.processes import launch

START = np.random.default_rng(0).random((8, 8))


@emu.kernel
def blur(u):
    return 0.25 * (u[0, 1] + u[0, -1] + u[1, 0] + u[-1, 0]) + 0.125


@emu.kernel
def diffuse(u):
    flux = (u[0, 1] - u) * u
    return u + 0.25 * (flux - flux[0, -1])


@emu.kernel
def tilt(u):
    return 0.5 * (u[0, 1] + u[0, -1]) + 0.125 * emu.index(1)


def two_blurs(device, boundary):
    return device.repeat(8, lambda _, u: blur(blur(u)), device.array(START, boundary=boundary))


def one_kernel(kernel):
    def record(device, boundary):
        return device.repeat(8, lambda _, u: kernel(u), device.array(START, boundary=boundary))

    return record


def recorded(record, boundary="periodic", **options):
    device = emu.Device(**{"cores": (2, 2)} | options)
    return device, record(device, boundary)


def values_with(schedule, record, boundary):
    device, _ = recorded(record, boundary)
    device.schedules().save(schedule, "schedule.toml")
    return recorded(record, boundary, engine="cycle", schedule="schedule.toml")[1].gather()


CASES = [
    (two_blurs, Transformation("fuse", 1, 2), 0.5, "not periodic"),
    (one_kernel(blur), Transformation("tile_time", 0, 4), "outflow", "neither periodic nor fixed"),
    (one_kernel(diffuse), Transformation("split", 1, 3), 0.5, "not periodic"),
    (one_kernel(diffuse), Transformation("translate", 0, 1), 0.5, "not periodic"),
    (one_kernel(blur), Transformation("translate", 0, 2), "reflect", "not periodic"),
]


@pytest.mark.parametrize(("record", "step", "boundary", "reason"), CASES)
def test_what_is_called_illegal_does_change_values(record, step, boundary, reason, monkeypatch):
    device, result = recorded(record)
    assert step in device.schedules().transformations() and device.schedules().check([step])
    assert_same_bits(values_with([step], record, "periodic"), result.gather())

    device, result = recorded(record, boundary)
    assert reason in device.schedules().check([step]).reason
    with pytest.raises(emu.IllegalScheduleError, match=reason):
        device.schedules().cycles([step])
    monkeypatch.setattr(transformations, "require", lambda condition, reason: None)
    assert not np.allclose(values_with([step], record, boundary), result.gather())


def on_a_medium(device, boundary):
    medium, mix = device.array(START.T), emu.kernel(lambda u, c: c * (u[0, 1] + u[0, -1]))
    return device.repeat(8, lambda _, u: mix(u, medium), device.array(START))


@pytest.mark.parametrize("record", [on_a_medium, one_kernel(tilt)])
def test_a_grid_cannot_move_past_what_stays(record, monkeypatch):
    device, result = recorded(record)
    schedules = device.schedules()
    step = next(step for step in schedules.transformations() if step.kind == "translate")
    assert "is illegal" in schedules.check([step]).reason
    monkeypatch.setattr(transformations, "require", lambda condition, reason: None)
    assert not np.allclose(values_with([step], record, "periodic"), result.gather())


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (Transformation("interchange", 1, 2), "reads a result of the first"),
        (Transformation("shift", 0, 2), "a result of the same pass"),
        (Transformation("tile_time", 0, 2), "fuse it first"),
        (Transformation("fuse", 0, 1), "statement 0 is no kernel"),
        (Transformation("fuse", 2, 1), "does not follow"),
        (Transformation("split", 1, 999), "no array of values v999"),
        (Transformation("tile", 4, 4), "--cores"),
    ],
)
def test_the_reason_names_the_dependence(step, reason):
    device, _ = recorded(two_blurs)
    assert reason in device.schedules().check([step]).reason


@pytest.mark.parametrize(
    "steps", [[("shift", 0, 1), ("fuse", 2, 3)], [("fuse", 1, 2), ("tile_time", 0, 3)]]
)
def test_transformations_build_on_each_other(steps):
    device, result = recorded(two_blurs)
    steps = [Transformation(*step) for step in steps]
    assert device.schedules().listing(steps).count("apply(") == 2
    assert_same_bits(values_with(steps, two_blurs, "periodic"), result.gather())


def test_the_cycles_of_a_schedule_are_those_of_its_run_and_a_search_never_loses():
    how = {"machine": "wse3", "cores": (4, 4), "estimate": True}
    device, _ = recorded(two_blurs, **how)
    schedules = device.schedules()
    best = schedules.search()
    assert schedules.cycles(best) < schedules.cycles(schedules.default) == device.report().cycles
    assert recorded(two_blurs, optimize="search", **how)[0].report().cycles == schedules.cycles(
        best
    )


def test_a_searched_run_is_repeated_from_its_folder_and_no_other_takes_its_schedule():
    flags = "--machine wormhole --shape 32x32 --steps 16 --cores 4x4"
    found = application("stencil", f"{flags} --optimize search --out first")
    assert tomllib.loads(Path("first/schedule.toml").read_text())["transformations"]
    assert application("stencil", "--config first/run.toml --out again").cycles == found.cycles
    estimate = application(
        "stencil", f"{flags} --schedule first/schedule.toml --estimate --out third"
    )
    assert estimate.cycles == found.cycles < application("stencil", f"{flags} --out plain").cycles
    with pytest.raises(emu.WaferbenchError, match="for another program"):
        application(
            "stencil", f"{flags} --boundary outflow --schedule first/schedule.toml --out other"
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("second = 2", "second = 0", "is illegal"),
        ('"fuse"', '"fold"', "kind"),
        ("version = 1", "version = 2", "version"),
        ("first = 1", 'first = "one"', "first"),
    ],
)
def test_a_bad_file_is_refused(old, new, message):
    device, _ = recorded(two_blurs)
    device.schedules().save([Transformation("fuse", 1, 2)], path := Path("schedule.toml"))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(emu.WaferbenchError, match=message):
        recorded(two_blurs, schedule=path)[0].run()


def test_a_searched_run_is_resumed_by_the_same_command():
    flags = "--machine wse3 --nx 8 --ny 8 --cores 1x1 --form classic --no-reference --out run"
    flags += " --checkpoint-every 1 --steps 1 --optimize search"
    assert application("swe", flags).cycles == application("swe", f"{flags} --resume").cycles


def test_a_comparison_searches_on_its_machines_and_takes_its_reference_on_the_host():
    how = "stencil --tolerance 1e-2 --machines wormhole --formats f32 --out compared"
    problem = "--shape 4x4 --steps 1 --optimize search"
    assert "wormhole" in launch("-m", "jobs", "compare", *f"{how} -- {problem}".split()).stdout
