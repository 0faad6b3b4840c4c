"""Gray and Scott's reaction and diffusion, as a class that works on views of its interior."""

import numpy as np


class Reactor:
    def __init__(self, n, feed=0.04, kill=0.06):
        self.feed, self.kill = feed, kill
        self.u, self.v = np.ones((n + 2, n + 2)), np.zeros((n + 2, n + 2))
        spot = np.s_[n // 2 - 4 : n // 2 + 4, n // 2 - 3 : n // 2 + 5]
        self.u[spot], self.v[spot] = 0.5, 0.25

    @staticmethod
    def laplacian(z):
        z[0, :], z[-1, :] = z[-2, :], z[1, :]
        z[:, 0], z[:, -1] = z[:, -2], z[:, 1]
        return z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]

    def step(self):
        lu, lv = self.laplacian(self.u), self.laplacian(self.v)
        u, v = self.u[1:-1, 1:-1], self.v[1:-1, 1:-1]
        uvv = u * v * v
        u += 0.16 * lu - uvv + self.feed * (1 - u)
        v += 0.08 * lv + uvv - (self.feed + self.kill) * v


reactor = Reactor(30)
for _ in range(60):
    reactor.step()
print("Mean and spread of v:", reactor.v.mean(), reactor.v.std())
