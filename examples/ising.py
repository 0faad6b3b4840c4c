"""The Ising model by Metropolis's rule, with packed spins: each bit of a word is one lattice."""

import numpy as np

import emu

SIDE, SWEEPS, BETA, CHANCE_BITS = 32, 200, 0.5, 12


def bits_with_chance(chance):
    """Each binary digit of the chance, from the last, joins one more word of random bits."""
    digits, word = round(chance * 2**CHANCE_BITS) | 1, emu.random_bits()
    for place in range(1, CHANCE_BITS):
        word = word | emu.random_bits() if digits >> place & 1 else word & emu.random_bits()
    return word


@emu.kernel
def draw():
    """Two words, in which each bit is set with the chance of a flip that costs an energy of 4."""
    return bits_with_chance(np.exp(-4 * BETA)), bits_with_chance(np.exp(-4 * BETA))


@emu.kernel
def flip(spins, luck, colour):
    """A flip costs 8 if no neighbour differs, 4 if one does, and else nothing."""
    a, b, c, d = (spins ^ spins[offset] for offset in ((-1, 0), (1, 0), (0, -1), (0, 1)))
    one, two = a | b | c | d, (a & b) | (c & d) | ((a | b) & (c | d))
    flips = two | (luck[0] & (one | luck[1]))
    return emu.where((emu.index(0) + emu.index(1)) & 1 == colour, spins ^ flips, spins)


def half_sweep(step, spins):
    return flip(spins, device.generate(draw, spins.shape), step & 1)


def unpacked(words):
    return words.gather() >> np.arange(32)[:, None, None] & 1


device = emu.Device.from_args()
spins = device.repeat(2 * SWEEPS, half_sweep, device.full((SIDE, SIDE), -1, format="int32"))
up = device.sum(emu.kernel(emu.bit_count)(spins))

if not device.options.estimate:
    # One more half sweep, beside NumPy's on plain spins with the same luck.
    luck = device.generate(draw, spins.shape)
    before, after, first, second = map(unpacked, (spins, flip(spins, luck, 0), *luck))
    s = 2 * before - 1
    cost = 2 * s * sum(np.roll(s, side, axis) for side in (-1, 1) for axis in (1, 2))
    is_taken = np.select([cost <= 0, cost == 4], [1, first], first & second) == 1
    is_taken &= np.indices((SIDE, SIDE)).sum(axis=0) % 2 == 0
    wrong = int((after != before ^ is_taken).sum())

    found, exact = 2 * up.item() / (32 * SIDE**2) - 1, (1 - np.sinh(2 * BETA) ** -4) ** 0.125
    device.finish(
        {"wrong_spins": wrong, "magnetisation": found, "error": abs(found - exact)},
        {"Answer": f"{wrong} spins differ from NumPy's; m = {found:.4f}, Onsager's {exact:.4f}"},
        error=abs(found - exact) + wrong,
    )
