"""A cluster of stars under direct summation, by leapfrog, with its kinetic energy over time."""

import numpy as np


def accelerations(pos, mass, softening):
    x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inv_r3 = dx**2 + dy**2 + dz**2 + softening**2
    inv_r3[inv_r3 > 0] = inv_r3[inv_r3 > 0] ** -1.5
    return np.hstack([(d * inv_r3) @ mass for d in (dx, dy, dz)])


def main():
    rng = np.random.default_rng(17)
    count, dt = 32, 0.01
    mass = np.full((count, 1), 10.0 / count)
    pos, vel = rng.standard_normal((2, count, 3))
    vel -= np.mean(vel, axis=0)
    acc = accelerations(pos, mass, 0.3)
    kinetic = []
    for _ in range(20):
        vel += acc * dt / 2
        pos += vel * dt
        acc = accelerations(pos, mass, 0.3)
        vel += acc * dt / 2
        kinetic.append(0.5 * np.sum(mass * vel**2))
    print("Kinetic energy:", kinetic[0], "to", kinetic[-1])
    print("Radius:", np.linalg.norm(pos, axis=1).mean())


if __name__ == "__main__":
    main()
