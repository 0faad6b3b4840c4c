"""Our arrays behave as NumPy's towards Python and towards other libraries."""

import copy
import pickle

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse

import emu
import emu.numpy as xp


@pytest.fixture
def device():
    device = emu.Device("host", allow_non_finite=True)
    with xp.on(device):
        yield device


@pytest.fixture
def a(device):
    return xp.arange(12.0).reshape(3, 4) * 1


PLAIN = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "code",
    [
        *("a + a[:, :2]", "a[3]", "a[[0, 3]]", "a[0, 0, 0]", "a.reshape(5)", "a @ a", "a.sum(2)"),
        *("a.__setitem__(0, a)", "a.astype(int).__iadd__(0.5)", "bool(a)", "a[a[0] > 0]", "a.no"),
        *("np.linalg.inv(a[:, :3] * 0)", "np.linalg.cholesky(-a[:, :3])", "a[:0].max()", "a[0.5]"),
        *(
            "np.broadcast_to(a, (2, 3, 4)).__iadd__(1)",
            "len(a.sum())",
            "hash(a)",
            "(a > 0) - (a > 0)",
        ),
    ],
)
def test_a_mistake_raises_numpys_exception(a, code):
    with pytest.raises(Exception) as expected:
        eval(code, {"np": np, "a": PLAIN.copy()})
    with pytest.raises(Exception) as found:
        eval(code, {"np": xp, "a": a})
    assert isinstance(expected.value, found.type) and found.type is not Exception


@pytest.mark.parametrize(
    "code",
    [
        *("repr(a)", "str(a[0])", "f'{a.sum():.2f}'", "repr(a[1, 1])", "a.tolist()", "a.item(5)"),
        *("int(a.max())", "round(a.mean())", "5 in a", "[len(row) for row in a]", "a.T.strides"),
        *("isinstance(a, np.ndarray)", "isinstance(a.sum(), np.ndarray)", "np.isscalar(a[0, 0])"),
        *("np.shares_memory(a, a.T)", "np.shares_memory(a[0], a[1])", "a[:0].sum()", "a.nbytes"),
        *(
            "np.asarray(a) is a",
            "np.array(a) is a",
            "a[a > 8].tolist()",
            "list(range(9))[a.argmax() % 4]",
        ),
    ],
)
def test_python_sees_what_it_sees_of_numpy(a, code):
    assert eval(code, {"np": xp, "a": a}) == eval(code, {"np": np, "a": PLAIN})


def test_a_scalar_and_a_copy_keep_their_values(a):
    point, copies = a[1, 1], [a.copy(), copy.deepcopy(a), pickle.loads(pickle.dumps(a))]
    alias = point
    alias += 1
    a += 100
    assert point == 5 and all(np.array_equal(own, PLAIN) for own in copies)


def test_numpys_own_functions_dispatch_to_the_device(a, device):
    result = np.add.reduce(np.roll(np.sqrt(a), 1, 0) + PLAIN)
    assert isinstance(result, xp.ndarray) and not isinstance(result, np.ndarray)
    assert device.report().flops == 0  # Nothing has asked for a value yet.
    np.testing.assert_allclose(result, np.add.reduce(np.roll(np.sqrt(PLAIN), 1, 0) + PLAIN))
    assert device.report().flops > 0 and not device.report().fallbacks


def test_a_library_of_the_array_api_runs_on_the_device(a, device):
    def standardised(x):
        api = x.__array_namespace__(api_version="2023.12")
        centred = x - api.mean(x, axis=0, keepdims=True)
        scaled = api.astype(centred / api.std(x, correction=1), api.float32)
        return api.concat([scaled.mT, api.ones((1, 3), dtype=scaled.dtype, device=x.device)])

    result = standardised(a)
    assert not isinstance(result, np.ndarray) and not device.report().fallbacks
    np.testing.assert_allclose(np.from_dlpack(result), standardised(PLAIN), strict=True)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("np.linalg.eigvalsh(a @ a.T)", "eigvalsh"),
        ("np.unique(a)", "unique"),
        ("a[a > 3] + np.arange(8)", "mask"),
        ("scipy.ndimage.laplace(a)", "scipy"),
        ("scipy.sparse.eye_array(3) @ a", "scipy"),
        ("a.astype(np.uint64) + 1", "uint64"),
    ],
)
def test_a_fall_back_is_right_and_listed(a, device, code, named):
    found = np.testing.assert_allclose
    found(eval(code, {"np": xp, "scipy": scipy, "a": a}), eval(code, globals() | {"a": PLAIN}))
    assert any(named in fallback.what for fallback in device.report().fallbacks)


def test_what_a_fall_back_writes_reaches_the_device(a):
    row = a[1]
    xp.put(a, [4, 5], -1)
    scipy.ndimage.shift(PLAIN[2], 0, np.asarray(a)[0], order=0)
    assert (row * 2).tolist() == [-2, -2, 12, 14] and (a[0] + 0).tolist() == [8, 9, 10, 11]


def test_random_streams_are_numpys(device):
    def draw(np):
        np.random.seed(3)
        generator = np.random.default_rng(4)
        order = np.arange(9) * 1
        generator.shuffle(order)
        return [np.random.randn(3) + 1, generator.integers(9, size=4) * 2, order]

    for ours, theirs in zip(draw(xp), draw(np), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)
