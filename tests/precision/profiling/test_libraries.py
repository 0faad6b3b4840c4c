"""Work that goes through pandas, xarray, subclasses of arrays, SciPy's solvers and Numba."""

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import xarray as xr

import precision
from precision.profiling.subjects import relative_error
from support import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")


def inputs():
    return np.random.default_rng(0).uniform(0.5, 2, (2, 6, 5))


class Field(np.ndarray):
    pass


class Metres(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return super().__array_ufunc__(ufunc, method, *map(np.asarray, inputs)).view(Metres)


def frames(a, b):
    table = pd.DataFrame(a, columns=list("pqrst"))
    table["u"] = table.p * table["q"] / 3 - np.sqrt(table.r) + b[:, 0]
    table.loc[table.index > 2, "s"] *= 0.7
    table["t"] += 0.1
    shuffled = table.u.iloc[[3, 1, 0, 5, 4, 2]]
    return (b[0, 0] * -(table.sub(shuffled.shift(1).fillna(0.3), axis=0) ** 2)).to_numpy()


def labelled(a, b):
    u = xr.DataArray(a, {"y": np.arange(6)}, ("y", "x"))
    v = xr.DataArray(b.T, {"y": np.arange(6)[::-1]}, ("x", "y"))
    both = xr.Dataset({"u": u, "w": u * v / 3 + np.sqrt(u.roll(x=1))}) * 0.7
    w = both.w.where(both.u > 1, 0.3).copy()
    w += u.isel(x=0) - 0.1
    return w.diff("x").values


def masked(a, b):
    m = np.ma.masked_greater(a, 1.7)
    m *= b
    m[0] = m[1] / b[1]
    return (np.sqrt(b * m - b / 9) / m + np.ma.exp(-m)).filled(0)


def subclasses(a, b):
    field = a.view(Field)
    field += b * field / 3
    return np.asarray(np.sqrt(field) - np.matrix(b) / 7) + np.asarray(b.view(Metres) * a)


def by_element(a, b):
    halves = np.vectorize(lambda x, y: x * y if x > 1 else y - x)(a, b[0])
    return halves + np.apply_along_axis(lambda row: row / row[0], 1, a)


@pytest.mark.slow
@pytest.mark.parametrize("function", [frames, labelled, masked, subclasses, by_element])
@pytest.mark.parametrize("mode", ["op", "shadow"])
def test_elementwise_work_has_the_bits_of_the_library_in_f32(function, mode):
    profile = precision.profile(function, *inputs(), format="f32", mode=mode)
    assert_same_bits(profile.result, function(*inputs().astype("f4")))
    assert not profile.escapes and {line.file for line in profile.lines} == {__file__}
    if mode == "shadow":  # No shadow was lost on the way.
        true_error = abs(profile.result - function(*inputs())).max()
        assert profile.maps[0].errors.max() == pytest.approx(true_error, rel=0.5)


@pytest.mark.parametrize(
    "squared",
    [
        lambda x: np.multiply(x, pd.Series(x)),
        lambda x: pd.Series([300, 300]) * 300.0,
        lambda x: pd.DataFrame({"a": x}).eval("a * a"),
        lambda x: [row.a * row.a for row in pd.DataFrame({"a": x}).itertuples()],
        lambda x: xr.apply_ufunc(np.square, xr.DataArray(x)),
        lambda x: x * np.ma.array(x),
        lambda x: np.poly1d([1.0, 0, 0])(x),
        lambda x: np.piecewise(x, [x > 0], [lambda y: y * y]),
        lambda x: np.linalg.multi_dot([x, np.eye(2), x]),
    ],
)
def test_no_way_round_the_hooks_hides_an_overflow(squared):
    profile = precision.profile(squared, np.full(2, 300.0))
    assert np.isinf(profile.result).all() and not profile.escapes


def laplacian(n):
    return sp.diags([-1.0, 4.1, -1.0], [-1, 0, 1], (n, n)).tocsr()


def series(a):
    return pd.Series(a.ravel())


def array(a):
    return xr.DataArray(a, {"x": np.arange(5) / 4}, ("y", "x"))


def ivp(method):
    def solved(a, b):
        options = {"method": method, "t_eval": [0.5], "rtol": 1e-5}
        return scipy.integrate.solve_ivp(lambda t, y: -b[0] * y, (0, 0.5), a[0], **options).y

    return solved


SUMS = {
    "pandas sums": lambda a, b: [series(a).sum(), np.mean(series(b)), series(a).dot(series(b))],
    "pandas spreads": lambda a, b: pd.DataFrame(a).std() + pd.DataFrame(b).cumsum().mean(),
    "pandas gaps": lambda a, b: series(np.where(a > 1, a, np.nan)).mean(),
    "pandas apply": lambda a, b: pd.DataFrame(a).apply(lambda x: x.max() / 3) + series(b)[:5],
    "pandas groups": lambda a, b: series(a).groupby(np.arange(30) % 4).agg(["mean", "sum", "var"]),
    "pandas windows": lambda a, b: series(a).rolling(3).mean() + series(b).rolling(4, 2).std(),
    "pandas differences": lambda a, b: pd.DataFrame(a).diff(2),
    "numpy on pandas": lambda a, b: np.fft.rfft(series(a)) + np.trapezoid(series(b)),
    "xarray sums": lambda a, b: array(a).mean("x") + array(b).std() + xr.dot(array(a), array(b)),
    "xarray calculus": lambda a, b: array(a).differentiate("x") + array(b).integrate("x"),
    "xarray windows": lambda a, b: (
        array(a).rolling(y=2).mean() + array(a).weighted(array(b)).mean()
    ),
    "masked sums": lambda a, b: [np.mean(np.ma.masked_less(a, 1)), np.ma.masked_less(b, 1).std()],
    "matrices": lambda a, b: (np.matrix(a).T * np.matrix(a) + 9 * np.eye(5)).I ** 2 * b.T,
    "sums of matrices": lambda a, b: np.matrix(a).sum(0) + a.view(Field).mean(),
    "statistics": lambda a, b: (np.cov(a), np.average(a, 0, b), np.nanmean(a), np.kron(a, b)),
    "products": lambda a, b: (np.cross(a[:, :3], b[:, :3]), np.tensordot(a, b.T, 1)),
    "fits": lambda a, b: np.polyfit(a[0], b[0], 1),
    "quadrature": lambda a, b: scipy.integrate.simpson(a, dx=0.1),
    "cg": lambda a, b: spla.cg(laplacian(30), a.ravel(), rtol=1e-6)[0],
    "gmres": lambda a, b: spla.gmres(laplacian(30), a.ravel(), rtol=1e-6)[0],
    "an operator": lambda a, b: spla.bicgstab(
        spla.LinearOperator((5, 5), lambda x: b[0] * x, dtype=float), a[0], rtol=1e-6
    )[0],
    "runge-kutta": ivp("RK45"),
    "implicit steps": ivp("BDF"),
}


@pytest.mark.parametrize("function", SUMS.values(), ids=SUMS)
def test_sums_and_solvers_err_as_their_format_does(function):
    expected = function(*inputs())
    wide = precision.profile(function, *inputs(), format="f64", mode="op")
    assert relative_error(wide.result, expected) < 1e-14 and not wide.escapes
    narrow = precision.profile(function, *inputs(), format="f32")
    assert 0 < relative_error(narrow.result, expected) < 1e-4 and not narrow.escapes
    assert narrow.operations.inside >= 5
    for part in narrow.result if isinstance(narrow.result, tuple) else [narrow.result]:
        numbers = np.asarray(part).ravel()
        assert_same_bits(numbers.real, numbers.real.astype("f4"))


def decay(t, y):
    return (1e9 - y) - 1e9


@pytest.mark.slow
@pytest.mark.parametrize(
    "integrated",
    [
        lambda y: scipy.integrate.solve_ivp(decay, (0, 1), y).y[:, -1],
        lambda y: scipy.integrate.solve_ivp(decay, (0, 1), y, "LSODA").y[:, -1],
        lambda y: scipy.integrate.odeint(decay, y, [0, 1], tfirst=True, rtol=1e-4)[-1],
        lambda y: scipy.integrate.quad(decay, 0, 1, args=(y[0],))[0],
    ],
    ids=["solve_ivp", "lsoda", "odeint", "quad"],
)
def test_a_callback_that_cancels_is_blamed_and_kept_wide(integrated):
    worst = precision.profile(integrated, np.ones(1), format="f32").lines[0]
    assert (worst.function, worst.local_error) == ("decay", 1)
    found = precision.search(integrated, np.ones(1), tolerance=1e-2, formats=["f32", "f64"])
    assert found.formats[worst.place] == "f64"
    assert all(escape.kind == "driver" for escape in found.escapes)


def test_a_callback_that_unpacks_its_state_keeps_the_shadows():
    def spring(t, state):
        x, v = state
        return [v, x * -4]

    def swung(start):
        return scipy.integrate.solve_ivp(
            spring, (0, 0.5), start, first_step=1 / 16, max_step=1 / 16
        ).y[:, -1]

    profile = precision.profile(swung, np.array([0.3, 0.1]), format="f32")
    (line,) = (line for line in profile.lines if line.function == "spring")
    assert 0 < line.inherited_error < 1e-5


@pytest.mark.parametrize("span", [(0, 0.3), (0.3, 0.7), (0.3, 0)])
@pytest.mark.parametrize("mode", ["op", "shadow"])
def test_output_times_that_round_past_the_span_are_reached(span, mode):
    def decayed(start, stretch=1):
        times = np.linspace(*span, 4) * stretch
        return scipy.integrate.solve_ivp(lambda t, y: -y, span, start, t_eval=times).y[0]

    profile = precision.profile(decayed, np.ones(1), format="f32", mode=mode)
    assert profile.result == pytest.approx(np.exp(span[0] - np.linspace(*span, 4)), rel=1e-3)
    with pytest.raises(ValueError, match="not within"):
        precision.profile(lambda y: decayed(y, 1.001), np.ones(1), format="f32", mode=mode)


@pytest.mark.slow
def test_numba_types_make_signatures_and_convert_numbers():
    def squared(x):
        real = numba.float64
        table = numba.typed.Dict.empty(numba.int64, real)
        table[0] = 1.0

        @numba.njit(real(real))
        def square(v):
            return real(v) * v

        @numba.njit(numba.void(numba.types.Array(real, 1, "C"), real))
        def fill(u, v):
            u[:] = v

        fill(x, square(x[0]) * table[0])
        return x

    assert np.isinf(precision.profile(squared, np.full(2, 300.0)).result).all()


def test_an_optimiser_follows_its_objective():
    def fitted(x):
        return scipy.optimize.curve_fit(lambda t, a, b: a * t + b, x, 3 * x + 1)[0]

    profile = precision.profile(fitted, np.arange(4.0), format="f64")
    assert_same_bits(profile.result, fitted(np.arange(4.0)))
    assert profile.operations.outside > 24 and [x.kind for x in profile.escapes] == ["driver"]


def test_an_integration_that_overflows_ends():
    with pytest.raises(FloatingPointError, match="does not end"):
        precision.profile(lambda y: scipy.integrate.solve_ivp(decay, (0, 1), y), np.ones(1))


@numba.experimental.jitclass([("side", numba.float64)])
class Square:
    def __init__(self, side):
        self.side = side

    def area(self):
        return self.side * self.side


@pytest.mark.slow
def test_a_compiled_class_runs_and_is_listed():
    profile = precision.profile(lambda x: Square(x[0]).area(), np.full(1, 3.0))
    assert profile.result == 9 and profile.escapes


def test_libraries_are_left_as_they_were():
    before = pd.Series.__mul__.__code__, np.matrix.I.fget.__code__
    precision.profile(frames, *inputs(), mode="op")
    assert (pd.Series.__mul__.__code__, np.matrix.I.fget.__code__) == before
