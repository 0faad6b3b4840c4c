"""The search on a machine: over arithmetic and storage, and never slower than a plain format."""

import json
import math
import runpy
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from precision import Policy
from precision.commands.programs import Program
from precision.policy import Scope
from precision.profiling import fastest
from precision.profiling.subjects import Trial, relative_error
from support.processes import launch, one_message
from waferio.errors import WaferbenchError

# The last line of `work` needs f32, and what it returns suits f16.
SCRIPT = """\
import sys
import numpy as np
import emu

def work(device, size):
    x = device.array(np.random.default_rng(0).uniform(0, 0.25, (size, size)))
    y = x @ x
    return delicate(y)

@emu.kernel
def delicate(y):
    return (y + 1000.0) - 1000.0

if __name__ == "__main__":
    cores = None if sys.argv[1] in ("host", "groq") else (2, 2)
    work(emu.Device(sys.argv[1], cores=cores, seed=0), int(sys.argv[2])).gather()
"""


@dataclass
class Model:
    """A machine on paper. In f16, each line adds an error and changes the cycles by an amount."""

    errors: list[float]
    changes: list[int]
    conversions: int  # The cycles that any mix of formats adds.
    seen: list[tuple[float, float, bool]] = field(default_factory=list)

    formats, has_cycles, cost_unit = ("f16", "f32"), True, "cycles"

    def require(self, formats):
        assert set(formats) <= set(self.formats)

    def lines(self):
        same = {"operations": 1, "file": "a.py", "function": "f", "regions": (), "text": ""}
        numbers = range(len(self.errors))
        return [SimpleNamespace(line=n, place=f"a.py:{n}", **same) for n in numbers]

    def timed(self, policy):
        rules = (policy.setting(Scope("line", line.place)) for line in self.lines())
        is_narrow = np.array([rule.within(policy.default).format.bits == 16 for rule in rules])
        cost = 1000 + is_narrow @ self.changes + self.conversions * policy.has_rules
        self.seen.append((float(is_narrow @ self.errors), float(cost), policy.has_rules))
        return Trial(self.seen[-1][0], None, self.seen[-1][1])


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.1, 0.3, 0.7, 5]), st.integers(-90, 90)),
        min_size=1,
        max_size=6,
    ),
    st.integers(0, 100),
)
def test_the_answer_is_the_cheapest_run_that_was_accurate(lines, conversions):
    model = Model(*map(list, zip(*lines, strict=True)), conversions)
    found = fastest.search(model, 1.0, None, "line", 2.0)
    allowed = [cost for error, cost, is_mix in model.seen if error <= (0.5 if is_mix else 1)]
    assert found.cost == min(allowed) and found.trials == len(model.seen)
    assert model.timed(found.policy) == Trial(found.error, None, found.cost)
    for plain in (model.timed(Policy(name)) for name in model.formats):
        assert found.cost <= plain.cost or plain.error > 1


def test_a_line_that_is_slower_when_narrow_stays_wide():
    found = fastest.search(Model([0, 0, 5, 0], [-50, 30, -50, -10], 5), 1.0, None, "line", 2.0)
    assert list(found.formats.values()) == ["f16", "f32", "f32", "f16"]
    assert (found.cost, found.gain) == (945, 1000 / 945)


def test_a_mix_is_tried_where_the_narrow_format_is_accurate_but_slower():
    found = fastest.search(Model([0, 0], [-50, 80], 5), 1.0, None, "line", 2.0)
    assert (list(found.formats.values()), found.cost) == (["f16", "f32"], 955)


def test_a_mix_that_saves_less_than_its_conversions_gives_way_to_the_plain_format():
    found = fastest.search(Model([0, 5], [-10, -50], 20), 1.0, None, "line", 2.0)
    assert found.policy.content() == {"format": "f32"}


def searched(machine, tolerance, size=16, formats=("f16", "f32")):
    Path("mine.py").write_text(SCRIPT)
    subject = Program.named("mine.py", [machine, str(size)]).subject((), None, False)
    return fastest.search(subject, tolerance, formats, "line", 2.0)


def measured(machine, size=16, **options):
    """The error and the cycles of a run that no search has a hand in."""
    work, cores = runpy.run_path("mine.py")["work"], None if machine == "groq" else (2, 2)
    device = emu.Device(machine, cores=cores, **options)
    error = relative_error(work(device, size).gather(), work(emu.Device("host"), size).gather())
    return error, device.report().cycles


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["wse2", "wormhole", "groq"])
def test_no_plain_format_that_is_accurate_enough_is_faster(machine):
    found = searched(machine, 0.02)
    assert measured(machine, policy=found.policy) == (found.error, found.cost)
    narrow, wide = (measured(machine, format=name) for name in ("f16", "f32"))
    assert found.error <= 0.02 < narrow[0] and found.cost <= wide[1]
    assert searched(machine, 1.01 * narrow[0]).cost <= min(narrow[1], wide[1])


@pytest.mark.slow
def test_a_search_narrows_the_storage_of_a_program_that_does_not_fit_in_f32():
    found = searched("wse2", 0.05, size=80)
    with pytest.raises(emu.DoesNotFitError):
        measured("wse2", 80, format="f32")
    assert found.formats == {"mine.py:7": "f16", "mine.py:12": "f32"}
    assert found.storage == "f16" and math.isfinite(found.gain)
    assert measured("wse2", 80, policy=found.policy) == (found.error, found.cost)


@pytest.mark.slow
def test_on_the_host_a_search_narrows_the_arithmetic_and_then_the_storage():
    found = searched("host", 0.02)
    assert (found.formats, found.storage) == ({"mine.py:7": "f16", "mine.py:12": "f32"}, "f16")


@pytest.mark.slow
def test_the_command_tells_what_the_plain_formats_gave_and_what_it_cannot_do():
    Path("mine.py").write_text(SCRIPT)

    def search(*flags, machine="wse2", **how):
        command = "-m", "precision", "search", "mine.py", "--force", "--tolerance"
        return launch(*command, *flags, "--", machine, "4", **how)

    printed = search("0.02").stdout
    assert all(f"Plain {name} takes" in printed for name in ("bf16", "f16", "f32"))
    found = json.loads(search("10", "--json", machine="grayskull").stdout)
    assert [timing["formats"] for timing in found["timings"]] == [["bf16"], ["f16"]]
    assert "has no f64" in one_message(search("1", "--formats", "f32", "f64", status=2))


@pytest.mark.slow
def test_an_application_that_scales_its_arrays_for_f16_is_judged_by_its_own_error():
    subject = Program.named("apps.fft", ["--shape", "8x8", "--cores", "2x2"]).subject(
        (), None, False
    )
    found = fastest.search(subject, 3e-3, ("f16", "f32"), "line", 2.0)
    assert found.policy.content() == {"format": "f16"} and 1e-5 < found.error < 3e-3


def test_a_tolerance_that_no_format_meets_is_explained():
    model = Model([5], [0], 0)
    model.formats = ("f16",)
    with pytest.raises(WaferbenchError, match="is 5 even with everything in f16"):
        fastest.search(model, 1.0, None, "line", 2.0)
    model.timed = lambda policy: WaferbenchError("It does not fit.")
    with pytest.raises(WaferbenchError, match=r"fails even with everything in f16\. It does not"):
        fastest.search(model, 1.0, None, "line", 2.0)
