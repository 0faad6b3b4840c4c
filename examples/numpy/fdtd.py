"""A pulse in a metal box with a glass block, on Yee's staggered grid, and what a probe sees."""

import numpy as np

NX, NY, STEPS, COURANT = 48, 40, 80, 0.5
Ez = np.zeros((NX, NY))
Hx = np.zeros((NX, NY - 1))
Hy = np.zeros((NX - 1, NY))
eps = np.ones((NX, NY))
eps[30:38, 10:30] = 4.0
probe = np.zeros(STEPS)

for n in range(STEPS):
    Hx -= COURANT * (Ez[:, 1:] - Ez[:, :-1])
    Hy += COURANT * np.diff(Ez, axis=0)
    curl = (Hy[1:, 1:-1] - Hy[:-1, 1:-1]) - (Hx[1:-1, 1:] - Hx[1:-1, :-1])
    Ez[1:-1, 1:-1] += COURANT / eps[1:-1, 1:-1] * curl
    Ez[12, 20] += np.exp(-(((n - 20) / 6) ** 2))
    probe[n] = Ez[26, 20]

print("The pulse passed the probe at step", np.argmax(probe), "with", probe.max())
print("Energy:", 0.5 * ((eps * Ez**2).sum() + (Hx**2).sum() + (Hy**2).sum()))
