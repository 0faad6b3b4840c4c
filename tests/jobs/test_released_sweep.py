"""A sweep that version 0.1.0 ran. Only the name of its working folder was changed afterwards."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from emu.report.pages import write_report
from jobs.orders import Order, Outcome
from jobs.sweep import sweep
from jobs.targets import Target
from support import ROOT
from waferio.studies import Study

FOLDER = Path("heat")


@pytest.fixture(autouse=True)
def _released_sweep():
    shutil.copytree(ROOT / "tests/data/released/sweep", ".", dirs_exist_ok=True)
    os.utime("in.npy", (0, 0))  # Git keeps no times.


def statuses():
    return [point.status for point in Study.read(FOLDER).points]


def test_it_is_reported_collected_and_resumed_with_its_results():
    before, table = Study.read(FOLDER).points, Path("heat/table.csv").read_text()
    page = write_report([FOLDER])
    assert "812 ns" in page.read_text()
    assert "812 ns" in write_report([FOLDER / before[0].folder]).read_text()
    sweep("heat.toml", out=FOLDER, collect=True)
    assert Path("heat/table.csv").read_text() == table and page.exists()

    Path("heat.toml").write_text(Path("heat.toml").read_text().replace("49152", "49152, 40000"))
    sweep("heat.toml", out=FOLDER, array=True)
    study = Study.read(FOLDER)
    assert study.points[:2] == before and statuses()[2] == "not run"
    assert "An earlier waferbench ran 2 of the points" in study.notes[0] and not page.exists()

    np.save("in.npy", -np.load("in.npy"))
    os.utime("in.npy", (0, 0))
    sweep("heat.toml", out=FOLDER, array=True)
    assert statuses() == ["not run"] * 3
    assert len(list(FOLDER.glob("points/*.outdated-1/result.h5"))) == 2


@pytest.mark.parametrize("change", [Path("in.npy").unlink, lambda: os.utime("in.npy", (4e9, 4e9))])
def test_an_input_that_changed_before_the_upgrade_is_noticed(change):
    change()
    sweep("heat.toml", out=FOLDER, array=True)
    assert statuses() == ["not run"] * 2


@pytest.mark.parametrize(("flags", "is_kept"), [([], False), (["--form=classic"], True)])
def test_shallow_water_in_the_earlier_default_form_runs_again(flags, is_kept):
    point = FOLDER / Study.read(FOLDER).points[0].folder
    Order(target=Target.named("swe"), arguments=flags, directory=Path.cwd()).place(point)
    assert Outcome.read(point).is_final == is_kept
