"""A plucked and driven string by leapfrog, on three arrays that take turns."""

import numpy as np

nx, c2 = 101, 0.81
x = np.linspace(0, 1, nx)
old, now, new = np.zeros(nx), np.zeros(nx), np.zeros(nx)
for i in range(nx):
    now[i] = x[i] / 0.3 if x[i] < 0.3 else (1 - x[i]) / 0.7
old[:] = now

frames = []
for step, t in enumerate(np.arange(120) * 0.009):
    new[1:-1] = 2 * now[1:-1] - old[1:-1] + c2 * (now[2:] - 2 * now[1:-1] + now[:-2])
    new[0], new[-1] = 0.1 * np.sin(20 * t), 0
    old, now, new = now, new, old
    if step % 20 == 19:
        frames.append(now.copy())

print("Midpoints:", np.array(frames)[:, nx // 2])
