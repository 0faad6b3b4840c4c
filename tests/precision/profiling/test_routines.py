"""Transforms, solves, sparse products and contractions, against the libraries' own."""

import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg as la
import scipy.ndimage
import scipy.signal
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import scipy.special

import precision
from precision.profiling.subjects import relative_error
from support import assert_same_bits


def inputs():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 12, 12))
    return a + 4 * np.eye(12), b[:, :7]


def thinned(a):
    return sp.csr_array(np.where(abs(a) > 0.6, a, 0))


def scattered(a, b):
    np.add.at(a, ([0, 0, 3], [1, 1, 2]), b[0, :3])
    np.subtract.at(a, [5, 5], b[:, 0])
    return a, np.bincount([0, 2, 2, 0, 2, 4, 1], b[0])


def updated(a, b):
    matrix = other_name = thinned(a)
    matrix *= 0.3
    matrix /= 7
    matrix += matrix.T
    return other_name.toarray()


def trigonometric(a, b):
    return [
        transform(b, type, norm=norm)
        for transform in (scipy.fft.dct, scipy.fft.idct, scipy.fft.dstn, scipy.fft.idst)
        for type in (1, 2, 3, 4)
        for norm in (None, "ortho")
    ]


CALLS = {
    "fft": lambda a, b: (np.fft.fft(b), np.fft.ifft(a, 16, 0), scipy.fft.fft(b, n=5, norm="ortho")),
    "fftn": lambda a, b: (np.fft.fft2(b), scipy.fft.ifftn(a + 1j, s=(9, 10), norm="forward")),
    "rfft": lambda a, b: (np.fft.irfft2(np.fft.rfft2(b), b.shape), np.fft.irfft(a, axis=0)),
    "hfft": lambda a, b: (np.fft.hfft(a + 1j * a.T), np.fft.ihfft(b)),
    "dct": trigonometric,
    "solve": lambda a, b: (np.linalg.solve(a[::-1], b), la.solve(a + 1j * a.T, b[:, 0])),
    "stacks": lambda a, b: np.linalg.solve(np.stack([a, a.T[::-1]]), b[:, 0]),
    "one triangle": lambda a, b: la.solve(a, b, assume_a="sym", lower=True, check_finite=False),
    "inverse": lambda a, b: (la.inv(a), np.linalg.det(a[::-1]), *np.linalg.slogdet(-a[1:, 1:])),
    "lu": lambda a, b: la.lu_solve(la.lu_factor(a[::-1]), b, overwrite_b=False),
    "cholesky": lambda a, b: (np.linalg.cholesky(a), la.cho_solve(la.cho_factor(a), b)),
    "triangular": lambda a, b: (la.solve_triangular(a, b), la.solve_triangular(a, b, "T", True)),
    "banded": lambda a, b: la.solve_banded((2, 1), a[:4] + np.c_[[0, 3, 4, 0]], b),
    "symmetric band": lambda a, b: [
        la.solveh_banded(b.T[:3] + np.c_[[0, 0, 6]], b),
        la.solveh_banded(b.T[:3] + np.c_[[6, 0, 0]], b, lower=True),
    ],
    "qr": lambda a, b: (*np.linalg.qr(b), *la.qr(b), *np.linalg.lstsq(b, a[0]), la.lstsq(b, a)[0]),
    "sparse products": lambda a, b: (thinned(a) @ b, b.T @ thinned(a), thinned(a).dot(b[:, 0])),
    "older classes": lambda a, b: (sp.csc_matrix(a) * b[:, 0], (sp.coo_matrix(a) * 0.3).toarray()),
    "sparse results": lambda a, b: (
        thinned(a) @ thinned(a.T) / 3 - sp.kron(thinned(b[:3, :4]), thinned(a[:4, :3]))
    ).toarray(),
    "sparse sums": lambda a, b: (thinned(a).sum(), thinned(a).multiply(a).sum(0)),
    "sparse updates": updated,
    "sparse solves": lambda a, b: (
        spla.spsolve(thinned(a[::-1]), b[:, 0]),
        spla.splu(thinned(a).tocsc()).solve(b),
        spla.factorized(thinned(a).tocsc())(b[:, 1]),
        spla.spsolve_triangular(thinned(np.tril(a)), b),
    ),
    "einsum": lambda a, b: (
        np.einsum("ij,jk", a, b),
        np.einsum("ii,i...->...", a, b),
        np.einsum("ij,ik,i->kj", b, a, a[0], optimize=True),
        np.trace(a),
    ),
    "complex sums": lambda a, b: ((a + 1j) @ b, np.sum(a * 1j + 1, 0), np.vdot(a + 1j, a)),
    "convolutions": lambda a, b: (
        np.convolve(a[0], b[0], "same"),
        scipy.ndimage.convolve(a, b[:3, :2], mode="wrap"),
        scipy.ndimage.laplace(a),
    ),
    "last steps": lambda a, b: [np.quantile(a, 0.3), math.erf(b[0, 0]), math.fsum(iter(a[0]))],
    "norms": lambda a, b: (la.norm(b, axis=0), np.vecdot(a, a.T), spla.norm(thinned(a))),
    "other inverses": lambda a, b: (np.linalg.pinv(b.T), spla.inv(thinned(a).tocsc()).toarray()),
    "by transforms": lambda a, b: scipy.signal.fftconvolve(a[0], b[0]),
    "scatters": scattered,
    "functions": lambda a, b: (np.interp(a, np.arange(7) / 2, b[0]), scipy.special.erf(b)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_routine_errs_as_its_format_does_and_in_f64_is_the_librarys(call):
    expected = call(*inputs())
    wide = precision.profile(call, *inputs(), format="f64", mode="op")
    assert relative_error(wide.result, expected) == 0 and not wide.escapes
    narrow = precision.profile(call, *inputs(), format="f32")
    assert 2**-27 < relative_error(narrow.result, expected) < 2**-17 and not narrow.escapes
    assert 0 < max(line.local_error for line in narrow.lines) < 1e-4
    assert max(line.error for line in narrow.lines) < 1e-4


def test_the_growth_of_an_elimination_ruins_f32_as_it_ruins_lapack():
    a = np.eye(40) - np.tril(np.ones((40, 40)), -1)
    a[:, -1], b = 1, np.cos(np.arange(40.0))
    profile = precision.profile(lambda a, b: la.solve(a, b), a, b, format="f32")
    true_error = relative_error(la.solve(a.astype("f4"), b.astype("f4")), profile.reference)
    assert true_error > 0.1 and relative_error(profile.result, profile.reference) > 0.1
    found = precision.search(lambda a, b: la.solve(a, b), a, b, tolerance=1e-2)
    assert set(found.formats.values()) == {"f64"}


def test_a_transform_errs_like_scipys_own_in_f32_and_overflows_in_f16():
    x = np.random.default_rng(0).normal(size=960)
    profile = precision.profile(lambda x: scipy.fft.fft(x), x, format="f32")
    errors = [
        np.std(y - profile.reference) for y in (profile.result, scipy.fft.fft(x.astype("f4")))
    ]
    assert 0.5 < errors[0] / errors[1] < 2
    assert precision.profile(lambda x: np.fft.ifft(x), np.full(256, 300.0)).lines[0].overflows


def test_a_sparse_product_has_the_bits_of_a_loop_in_f16():
    a, b = (x.astype("f2") for x in inputs())
    expected = np.zeros(12, "f2")
    for row, column in zip(*np.nonzero(abs(a) > 0.6), strict=True):
        expected[row] += a[row, column] * b[column, 0]
    assert_same_bits(precision.profile(lambda a, b: thinned(a) @ b[:, 0], a, b).result, expected)


def test_a_librarys_own_complaint_reaches_the_user():
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        precision.profile(lambda a: np.linalg.inv(a), np.ones((2, 2)))
