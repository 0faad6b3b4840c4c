"""Linear solves, against SciPy's answers and a multigrid in NumPy."""

import numpy as np
import pytest
import scipy.io
from scipy import sparse
from scipy.sparse import linalg

import emu
from apps.validation import compare
from support.applications import application, saved


def solve(flags):
    return application("solve", f"{flags} --out run --force")


def system(is_symmetric, size=150):
    random = np.random.default_rng(0)
    part = sparse.random_array((size, size), density=0.03, rng=random)
    part = part + part.T if is_symmetric else part
    scales = sparse.diags_array(10 ** random.uniform(-1, 1, size))
    matrix = scales @ (sparse.diags_array(part.sum(1) + 0.1) - part) @ scales
    scipy.io.mmwrite("a.mtx", matrix)
    np.save("b.npy", b := random.normal(size=size))
    return sparse.csc_array(matrix), b


@pytest.mark.parametrize("method", ["cg", "bicgstab", "lu"])
@pytest.mark.parametrize(
    "machine", ["host --format f32", pytest.param("wse3 --cores 16x16", marks=pytest.mark.slow)]
)
def test_a_files_system_has_scipys_solution(method, machine):
    matrix, b = system(method == "cg")
    flags = f"a.mtx --rhs b.npy --method {method} --tolerance 1e-11 --panel 16"
    result, x = solve(f"{flags} --machine {machine}").result, saved("run")
    assert result["converged"] and result["refinements"] >= 1
    assert result["residual"] == pytest.approx(np.linalg.norm(b - matrix @ x) / np.linalg.norm(b))
    np.testing.assert_allclose(x, linalg.spsolve(matrix, b), atol=1e-7 * abs(x).max())


def test_conjugate_gradients_take_scipys_iterations():
    (matrix, b), steps = system(True), []
    linalg.cg(matrix, b, rtol=1e-6, callback=steps.append)
    result = solve("a.mtx --rhs b.npy --machine host --precondition none").result
    assert result["iterations"] == pytest.approx(len(steps), rel=0.05)


@pytest.mark.parametrize("method", ["cg", "bicgstab", "multigrid"])
def test_no_restart_exceeds_the_iterations(method):
    result = solve(f"--shape 16x16 --machine host --method {method} --iterations 3").result
    assert (result["iterations"], result["converged"]) == (3, False)


def test_a_narrow_format_pays_for_its_iterations_or_has_no_time():
    flags = "--shape 24x24 --cores 4x4 --machine wse3 --iterations 400"
    wide, narrow = (solve(f"{flags} --format {own}").result for own in ("f32", "bf16"))
    assert wide["converged"] and narrow["converged"] and narrow["iterations"] > wide["iterations"]
    unrefined = solve(f"{flags} --format bf16 --no-refine")
    assert unrefined.error > 1e-3 and unrefined.result["seconds_to_tolerance"] is None


@pytest.mark.parametrize(
    "machine", ["host", pytest.param("wse3 --cores 8x8", marks=pytest.mark.slow)]
)
def test_refined_lu_has_the_backward_error_of_lapack(machine):
    matrix = np.random.default_rng(0).normal(size=(90, 90))
    np.save("a.npy", matrix)
    solve(f"a.npy --method lu --panel 16 --format f32 --machine {machine}")
    b = matrix.sum(1)
    ours, lapacks = (abs(b - matrix @ x).max() for x in (saved("run"), np.linalg.solve(matrix, b)))
    assert ours < 2 * lapacks


def minus_laplacian(u):
    walled = np.pad(u, 1)
    walled[[0, -1], 1:-1], walled[1:-1, [0, -1]] = -u[[0, -1]], -u[:, [0, -1]]
    return 4 * u - walled[:-2, 1:-1] - walled[2:, 1:-1] - walled[1:-1, :-2] - walled[1:-1, 2:]


def interpolated(e):
    """Linearly, along the first axis, with zero on the walls."""
    walled = np.concatenate([-e[:1], e, -e[-1:]])
    return (np.stack([walled[:-2], walled[2:]], 1) / 4 + 0.75 * e[:, None]).reshape(-1, e.shape[1])


def v_cycle(f, levels):
    """With an exact solve on the coarsest grid."""
    if levels == 1:
        columns = [minus_laplacian(unit.reshape(f.shape)).ravel() for unit in np.eye(f.size)]
        return np.linalg.solve(columns, f.ravel()).reshape(f.shape)
    u = np.zeros_like(f)
    for sweep in range(4):
        if sweep == 2:
            coarse = (f - minus_laplacian(u)).reshape(len(f) // 2, 2, -1, 2).sum((1, 3))
            u += interpolated(interpolated(v_cycle(coarse, levels - 1)).T).T
        u += (f - minus_laplacian(u)) / 5
    return u


@pytest.mark.parametrize(
    ("side", "levels", "machine"),
    [(64, 4, "host"), pytest.param(1024, 8, "wse2 --cores 64x64", marks=pytest.mark.slow)],
)
def test_multigrid_converges_at_numpys_rate(side, levels, machine):
    np.save("b.npy", b := np.random.default_rng(0).normal(size=(side, side)))
    flags = f"--shape {side}x{side} --rhs b.npy --method multigrid --levels {levels}"
    result, x = solve(f"{flags} --machine {machine}").result, np.zeros_like(b)
    for _ in range(result["iterations"]):
        x += v_cycle(b - minus_laplacian(x), levels)
    factor = (np.linalg.norm(b - minus_laplacian(x)) / np.linalg.norm(b)) ** (
        1 / result["iterations"]
    )
    assert result["converged"] and result["factor"] == pytest.approx(factor, rel=0.03)


@pytest.mark.slow
def test_lu_of_8192_rows_reaches_8_tflops():
    assert solve("--size 8192 --machine wse3 --estimate").result["effective_tflops"] >= 8


def test_rockis_bicgstab_fits_a_wse2():
    """Rocki et al. (SC20) measured 28.1 µs an iteration."""
    flags = "--shape 1536x595x600 --method bicgstab --format f16 --cores 600x595 --no-refine"
    result = solve(f"{flags} --iterations 171 --estimate").result
    assert 28.1e-6 / 1.5 < result["seconds_per_iteration"] < 1.5 * 28.1e-6


@pytest.mark.slow
def test_sparse_products_are_near_those_of_a_cs3(tmp_path):
    """Renschler et al.'s figures."""
    (tmp_path / "rows.csv").write_text(
        "machine,benchmark,parameters,value,unit\n"
        "wse3,spmv,cores=4x4;n=1000;nonzeros=10000;launch_floor=448,27857,cycles\n"
        "wse3,spmv,cores=256x256;n=114000;nonzeros=12996000;launch_floor=1485,15316,cycles\n"
    )
    ratios = [row.automatic / row.measured for row in compare(tmp_path / "rows.csv")]
    assert len(ratios) == 2 and 1 / 1.5 < min(ratios) <= max(ratios) < 1.5


@pytest.mark.parametrize(
    ("matrix", "flags", "message"),
    [
        ([[1, 2, 3], [4, 5, 6]], "", "square"),
        ([[1, 2], [0, 0]], "", "Row 2 .* singular"),
        ([[1, np.nan], [0, 1]], "", "not finite"),
        ([[2, 1], [0, 2]], "--method cg", "symmetric"),
        ([[2, 1], [0, 2]], "--method multigrid", "needs a grid"),
        ([[2, 1], [0, 2]], "--rhs a.npy", "give 2 real ones"),
        ([[0, 1], [1, 0]], "--method lu --pivot off", "--pivot on"),
    ],
)
def test_a_bad_system_is_named(matrix, flags, message):
    np.save("a.npy", matrix)
    with pytest.raises(emu.WaferbenchError, match=message):
        solve(f"a.npy {flags} --machine host")
