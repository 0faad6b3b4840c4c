"""The Mandelbrot set, with a mask of the points that have not escaped."""

import numpy as np

y, x = np.ogrid[-1.2:1.2:48j, -2:0.7:56j]
c = x + 1j * y
z = np.zeros_like(c)
count = np.zeros(c.shape, dtype=int)

for i in range(20):
    inside = np.abs(z) <= 2
    z[inside] = z[inside] ** 2 + c[inside]
    count[inside] = i

print("Area:", (count == 19).mean() * 2.4 * 2.7, "Mean count:", count.mean())
