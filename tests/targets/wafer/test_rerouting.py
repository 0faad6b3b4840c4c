"""Programs with more routes than a wafer has colours."""

import numpy as np
import pytest

import emu

VALUES = np.random.default_rng(0).integers(0, 9, (12, 12)).astype(float)


def rows_times_columns(**options):
    """Each broadcast has a route of its own: twenty in all."""
    device = emu.Device("wse3", cores=(12, 12), **options)
    a = total = device.array(VALUES)
    for k in range(1, 11):
        total = total + a[k] * a[:, k : k + 1]
    return total.gather(), device.report()


def test_routines_share_colours_in_time_and_pay_for_it():
    found, few = rows_times_columns(set={"colours": 16})
    assert np.array_equal(found, VALUES + VALUES[:, 1:11] @ VALUES[1:11])
    many = rows_times_columns(set={"colours": 60})[1]
    barrier = 2 * 2 * 11  # Hops: there and back, along both axes.
    assert few.cycles > many.cycles + 20 * (2 * barrier + 30)
    assert few.link_words > many.link_words


def test_the_cycle_engine_runs_the_barriers():
    expected, fast = rows_times_columns(set={"colours": 16})
    found, cycle = rows_times_columns(set={"colours": 16}, engine="cycle")
    assert np.array_equal(found, expected) and cycle.link_words == fast.link_words
    assert cycle.cycles == pytest.approx(fast.cycles, rel=0.05)


def test_too_few_colours_for_one_routine_and_the_barrier_are_refused():
    with pytest.raises(emu.DoesNotFitError, match="colours"):
        rows_times_columns(set={"colours": 6})
