"""Hand-written schedules, against NumPy; and each kind of conflict."""

import numpy as np
import pytest

import emu

A, B, C = ([0, "west", slice, 0, 0] for slice in (1, 2, 3))
FROM_WEST_1_TO_SXM, SXM, MXM = 4 + 14, 16, 20  # The cycles from a read, and two positions.
RNG = np.random.default_rng(0)


@pytest.fixture
def layout():
    return emu.Device("groq").layout((1, 1))


def add(layout, read=0, vxm=6, write=12):
    layout.read(0, A, "S_0_eastward")
    layout.read(read, B, "S_4_eastward")
    layout.vxm(vxm, 0, "addsat", "int8", "SG4_0_eastward", "SG4_1_eastward", "SG4_0_westward")
    layout.write(write, C, "S_0_westward")


def test_the_talks_vector_addition():
    device = emu.Device("groq")
    layout, (x, y) = device.layout((1, 1)), RNG.integers(-128, 128, (2, 320))
    layout.load(A, x)
    layout.load(B, y)
    add(layout)
    assert ".unit Mem West 3\n  12: write 0, S_0_westward" in layout.listing()
    assert layout.launch() == 13 + 20 == device.report().cycles
    np.testing.assert_array_equal(layout.fetch(C), np.clip(x + y, -128, 127))


@pytest.mark.parametrize("moved", [{"read": 1}, {"vxm": 5}, {"vxm": 7}, {"write": 11}])
def test_it_fails_a_cycle_off(layout, moved):
    add(layout, **moved)
    with pytest.raises(emu.ConflictError, match="brings nothing"):
        layout.launch()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (lambda x: x.read(0, [0, "west", 0, 0, 0], "S_0_eastward"), "S_0_eastward is overwritten"),
        (lambda x: x.read(0, [0, "west", 1, 1, 7], "S_9_eastward"), "Unit conflict: Mem West 1"),
        (lambda x: x.read(12, [0, "west", 3, 0, 7], "S_9_eastward"), "Bank conflict: Mem West 3"),
        (lambda x: x.vxm(6, 0, "abs", "int8", "S_0_eastward", "S_8_westward"), "VXM 0 is not free"),
    ],
)
def test_conflicts(layout, more, message):
    add(layout)
    more(layout)
    with pytest.raises(emu.ConflictError, match=message):
        layout.launch()


def test_the_other_bank_is_free(layout):
    add(layout)
    layout.read(12, [0, "west", 3, 1, 7], "S_9_eastward")
    assert layout.launch()


def test_wide_values_take_groups_of_slices_and_streams(layout):
    x, source, target = RNG.random((5, 320)), [0, "east", 4, 0, 10], [0, "west", 2, 1, 0]
    layout.load(source, x, "f32")
    layout.read(0, source, "SG4_2_westward", "f32", repeat=5)
    layout.vxm(7, 3, "rsqrt", "f32", "SG4_2_westward", "SG2_0_westward", to="f16", repeat=5)
    layout.write(13, target, "SG2_0_westward", "f16", repeat=5)
    layout.launch()
    np.testing.assert_allclose(layout.fetch(target, "f16", 5), x**-0.5, rtol=2**-11)


@pytest.mark.parametrize(
    ("name", "argument", "expected"),
    [
        ("shift", 3, lambda x: np.pad(x, (3, 0))[:320]),
        ("permute", range(319, -1, -1), lambda x: x[::-1]),
        ("distribute", [5] * 16, lambda x: np.repeat(x[5::16], 16)),
        ("rotate", 4, lambda x: x),
    ],
)
def test_the_switch(layout, name, argument, expected):
    x = RNG.integers(-128, 128, 320)
    layout.load(A, x)
    layout.read(0, A, "S_0_westward")
    getattr(layout, name)(FROM_WEST_1_TO_SXM, "west", 0, argument, "S_0_westward", "S_0_eastward")
    layout.write(2 * FROM_WEST_1_TO_SXM, C, "S_0_eastward")
    layout.launch()
    np.testing.assert_array_equal(layout.fetch(C), expected(x))


def test_a_transpose(layout):
    x = RNG.integers(-128, 128, (16, 320))
    for n in range(16):
        layout.load([0, "west", n, 0, 0], x[n])
        layout.read(n // 4, [0, "west", n, 0, 0], f"S_{n}_westward")
        layout.write(2 * FROM_WEST_1_TO_SXM - n // 4, [0, "west", n, 0, 1], f"S_{n}_eastward")
    layout.transpose(FROM_WEST_1_TO_SXM, "west", 0, "S_0_westward", "S_0_eastward")
    layout.launch()
    found = [layout.fetch([0, "west", n, 0, 1])[32:48] for n in range(16)]
    np.testing.assert_array_equal(found, x[:, 32:48].T)


def test_a_gather(layout):
    table, offsets, far = (
        RNG.integers(0, 99, (9, 320)),
        RNG.integers(0, 9, 20),
        [0, "west", 4, 0, 0],
    )
    layout.load(A, table)
    layout.load(far, np.repeat(offsets, 16), "uint16")
    layout.read(0, far, "SG2_4_eastward", "uint16")
    layout.read(5, A, "S_0_eastward", map="SG2_4_eastward")
    layout.write(13, [0, "east", 0, 0, 0], "S_0_eastward")
    layout.launch()
    expected = table[np.repeat(offsets, 16), np.arange(320)]
    np.testing.assert_array_equal(layout.fetch([0, "east", 0, 0, 0]), expected)


@pytest.mark.parametrize(("type", "terms", "sums"), [("int8", 320, "int32"), ("f16", 160, "f32")])
def test_a_product_with_wide_sums(layout, type, terms, sums):
    rows, weights = RNG.integers(-128, 128, (6, terms)), RNG.integers(-128, 128, (terms, 320))
    first, second, result = ([0, "west", 0, 0, offset] for offset in (0, 400, 500))
    way = 4 + MXM - 2
    layout.load(first, weights, type)
    layout.load(second, rows, type)
    layout.read(0, first, "S_0_westward", type, repeat=terms)
    layout.load_weights(way, "west", 0, "S_0_westward", type, repeat=terms)
    layout.install_weights(way + terms, "west", 0, type)
    layout.read(400, second, "S_0_westward", type, repeat=6)
    layout.multiply(400 + way, "west", 0, "S_0_westward", type, repeat=6)
    layout.take_sums(500, "west", "S_0_eastward", repeat=6)
    layout.write(500 + MXM - 2, result, "S_0_eastward", sums, repeat=6)
    layout.launch()
    np.testing.assert_array_equal(layout.fetch(result, sums, 6), rows @ weights)


@pytest.mark.parametrize("early", [0, 1])
def test_a_vector_crosses_a_link(early):
    layout, there = emu.Device("groqnode").layout((2, 1)), [1, "west", 0, 0, 0]
    arrival = 16 + 24 + 650 - early  # At the port, on the wire, and the latency.
    layout.load(A, [1, 2, 3])
    layout.read(0, A, "S_0_westward")
    layout.send(16, "west", "S_0_westward", device=0, to=1)
    layout.receive(arrival, "west", "S_0_eastward", device=1, source=0)
    layout.write(arrival + 12, there, "S_0_eastward")
    if early:
        with pytest.raises(emu.ConflictError, match="it comes at 690"):
            layout.launch()
    else:
        layout.launch()
        assert layout.fetch(there)[:4].tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.read(0, [0, "north", 1, 0, 0], "S_0_eastward"), "Unknown hemisphere"),
        (lambda x: x.read(0, [0, "west", 44, 0, 0], "S_0_eastward"), "from 0 to 43"),
        (lambda x: x.read(0, [1, 0, 0], "S_0_eastward"), "is no address"),
        (lambda x: x.read(0, A, "S_32_eastward"), "is no stream"),
        (lambda x: x.read(0, A, "S_0_eastward", "f32"), "multiple of 4"),
        (lambda x: x.read(-1, A, "S_0_eastward"), "The cycle is -1"),
        (lambda x: x.load(A, [300]), "int8 does not hold"),
        (lambda x: x.vxm(0, 0, "div", "f32", "S_0_eastward", "S_0_westward"), "Unknown operation"),
        (lambda x: x.multiply(0, "west", 0, "S_0_westward", "f32"), "int8 or f16"),
    ],
)
def test_mistakes(layout, call, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        call(layout)


def test_a_rejected_launch_changes_nothing(layout):
    layout.load(A, np.full(320, 3))
    layout.load(B, np.full(320, 4))
    add(layout)
    layout.read(12, C, "S_8_eastward")
    with pytest.raises(emu.ConflictError, match="same bank"):
        layout.launch()
    assert not layout.fetch(C).any() and "addsat" in layout.listing()


def test_weights_are_installed_as_they_were_loaded(layout):
    layout.read(0, A, "S_0_westward")
    layout.load_weights(4 + MXM - 2, "west", 0, "S_0_westward")
    layout.install_weights(100, "west", 0, "f16")
    with pytest.raises(emu.ConflictError, match="weights of another type"):
        layout.launch()
