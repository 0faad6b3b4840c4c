"""The two-stream instability: particles deposit charge on a grid, and feel its field."""

import numpy as np

count, cells, length, dt = 400, 32, 2 * np.pi, 0.1
dx = length / cells
x = np.linspace(0, length, count, endpoint=False) + 0.003
x = np.mod(x + 0.05 * np.sin(x), length)
v = np.where(np.arange(count) % 2, 0.6, -0.6)
k = np.fft.rfftfreq(cells, 1 / cells)
k[0] = 1

for _ in range(15):
    left = np.floor(x / dx).astype(int)
    share = x / dx - left
    left, right = left % cells, (left + 1) % cells
    density = np.zeros(cells)
    np.add.at(density, left, 1 - share)
    np.add.at(density, right, share)
    field = np.fft.irfft(np.fft.rfft(1 - density * cells / count) / (1j * k))
    v -= dt * ((1 - share) * field[left] + share * field[right])
    x = (x + dt * v) % length

print("Field energy:", 0.5 * dx * np.sum(field**2))
