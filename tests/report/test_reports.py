import hashlib
import json
import os
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import h5py
import numpy as np
import pytest

import emu
from emu.report import pages, run_plots
from emu.report.stored import StoredRun
from support.applications import application, saved
from support.swe import swe
from waferio.json_files import write_json
from waferio.studies import Baseline, Point, Study
from waferio.study_tables import write_study

EVIL = "<script>alert(1)<b> $x^$ \"'"


class Page(HTMLParser):
    def __init__(self, folders):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(pages.write_report(list(map(Path, folders))).read_text())
        assert "script" not in self.tags and all(x.startswith("data:") for x in self.addresses)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def _every_picture_is_labelled_and_whole(monkeypatch):
    def checked(figure, dpi):
        figure.set_dpi(dpi)
        url = plain(figure, dpi)
        drawn = figure.get_tightbbox()
        assert min(drawn.min) > -0.02 and all(drawn.max < figure.get_size_inches() + 0.02)
        assert all(axes.get_xlabel() or axes.get_ylabel() for axes in figure.axes)
        return url

    plain = pages.as_data_url
    monkeypatch.setattr(pages, "as_data_url", checked)


def test_a_report_needs_only_its_folder_and_keeps_names_as_text():
    np.save(f"{EVIL}.npy", np.random.default_rng(0).random((12, 20)))
    options = {"input": f"{EVIL}.npy", "steps": 3, "profile": True, "cores": "4x3"}
    Path("options.toml").write_text("\n".join(f"{k} = {json.dumps(x)}" for k, x in options.items()))
    summary = application("stencil", "--config options.toml --out made")
    Path(f"{EVIL}.npy").unlink()
    shutil.move("made", EVIL)
    page = Page([EVIL])
    order = (
        "Does it fit.*Fields.*Error map.*Cores and links.*Cycles.*Roofline.*Memory map.*Precision"
    )
    assert re.search(f"{order}.*kernels.py.*How far to trust it", page.text, re.DOTALL)
    assert EVIL in page.text and f"Error {summary.error:.1e}" in page.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("app", "flags", "pictures"),
    [
        ("fft", "--shape 9 --machine host --format f16", 2),
        ("fft", "--shape 4x6x8 --machine wormhole --chips 2 --cores 2x2 --estimate", 4),
        ("gemm", "--shape 8x9x10 --machine groqnode --cores 2x1", 7),
        ("xtx", "--shape 30x4 --components 2 --machine host --format f32", 2),
        ("qubo", "--size 9 --steps 5 --rounds 1 --machine host", 1),
    ],
)
def test_each_kind_of_run(app, flags, pictures):
    application(app, f"{flags} --out run")
    assert Page(["run"]).tags.count("img") == pictures


def test_the_error_map_is_the_distance_from_f64():
    flags = "--shape 200x7 --steps 2 --machine host"
    application("stencil", f"{flags} --format bf16 --out narrow")
    application("stencil", f"{flags} --out wide")
    (found,) = StoredRun.read(Path("narrow")).error_maps
    expected = np.zeros((128, 7))
    np.maximum.at(expected, np.arange(200) * 128 // 200, np.abs(saved("narrow") - saved("wide")))
    np.testing.assert_array_equal(found.errors, expected)


def links(flags, name="words"):
    summary = application("fft", f"--shape 12x10 --estimate {flags} --out run --force")
    with h5py.File("run/run.h5") as file:
        return summary, file[f"links/{name}"][()]


@pytest.mark.usefixtures("all_cores")
@pytest.mark.parametrize("flags", ["--cores 4x3", "--cores 5x2 --chips 2"])
def test_link_loads_by_routes_are_those_that_the_cycle_engine_counts(flags):
    np.testing.assert_array_equal(links(flags)[1], links(f"{flags} --engine cycle")[1])


@pytest.mark.usefixtures("all_cores")
@pytest.mark.parametrize(
    ("flags", "name"),
    [("wormhole --cores 4x3 --engine cycle", "words"), ("groqnode --cores 2x2", "between_chips")],
)
def test_link_loads_add_up_to_the_link_words(flags, name):
    summary, words = links(f"--machine {flags}", name)
    assert words.sum() == summary.link_words > 0


@pytest.mark.parametrize("machine", ["wse2", "wormhole", "groq"])
def test_a_run_is_under_its_roofline(machine):
    flags = f"--shape 200x200x200 --format f16 --estimate --machine {machine} --out run"
    summary = application("gemm", f"{flags} --cores {'1x1' if machine == 'groq' else '8x8'}")
    roof = summary.roofline
    assert summary.flops / summary.seconds < max(roof.flops_per_second.values())
    assert roof.bytes_moved / summary.seconds < roof.bytes_per_second
    assert run_plots.roofline(summary) is not None


def test_several_runs_are_compared_by_what_differs():
    for name in ("f32", "bf16"):
        swe(f"--nx 16 --ny 16 --cores 2x2 --steps 5 --form scaled --format {name} --out in-{name}")
    page = Page(["in-f32", "in-bf16"])
    assert re.search(r"Least error.*\(?in-f32, f32", page.text, re.DOTALL)
    assert "scaled" not in page.text and page.tags.count("img") == 2


def test_no_page_replaces_another_or_outlives_its_run():
    a, b, c = folders = [Path(name) for name in "abc"]
    for folder in folders:
        application("fft", f"--shape 4 --machine host --out {folder}")
    assert pages.write_report([a, b]) == a / "report.html"
    with_b = (a / "report.html").read_text()
    own = pages.write_report([a]).read_text()
    with_c = pages.write_report([a, c]).read_text()
    assert (a / "report.html").read_text() == with_c and "2 runs compared" in with_c
    assert pages.write_report([a, b]).read_text() == with_b
    assert (a / "report-own.html").read_text() == own
    assert hashlib.sha256((b / "summary.json").read_bytes()).hexdigest()[:12] in with_b
    assert {page.read_text() for page in a.glob("report-*.html")} == {own, with_b, with_c}
    application("fft", "--shape 8 --machine host --out a --force")
    assert not list(a.glob("*.html"))


def test_a_run_that_replaces_a_study_is_what_the_report_shows():
    Path("a").mkdir()
    write_study(Path("a"), Study(title="old", points=[Point(options={}, status="done", folder="")]))
    stored = Path("a/study.json").read_text()
    application("fft", "--shape 4 --machine host --out a --force")
    assert not [*Path("a").glob("table.*"), *Path("a").glob("study.json")]
    Path("a/study.json").write_text(stored)  # As release 0.1.0 left it.
    os.utime("a/study.json", (0, 0))
    assert "fft on host" in pages.write_report([Path("a")]).read_text()


def test_a_study_with_a_baseline():
    figures = {"status": "done", "folder": "", "machine": EVIL, "validation": "Unchecked."}
    points = [
        Point(options={"name": EVIL, "n": n}, seconds=1 / n, joules=n, error=10.0**-n, **figures)
        for n in (1, 2, 4)
    ]
    extras = {"tolerance": 0.05, "baseline": Baseline(seconds=2, watts=4)}
    study = Study(title=EVIL, points=points, dimensions={"name": [EVIL], "n": [1, 2, 4]}, **extras)
    write_json(Path("study.json"), study)
    page = Page(["."])
    assert page.tags.count("img") == 3 and EVIL in page.text
    assert "2 of 3" in page.text and "8x2x12Pareto front" in page.text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: shutil.rmtree("run"), "holds no run"),
        (Path("run/summary.json").unlink, "has not finished"),
        (lambda: Path("run/summary.json").write_text('{"schema": 1}'), "damaged"),
        (lambda: Path("run/summary.json").write_text('{"schema": 2}'), "Upgrade"),
        (lambda: Path("run/run.h5").write_text("x"), "Cannot read"),
    ],
)
def test_a_folder_that_is_no_run(damage, message):
    application("fft", "--shape 4 --machine host --out run")
    damage()
    with pytest.raises(emu.WaferbenchError, match=message):
        pages.write_report([Path("run")])
