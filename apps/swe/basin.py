"""The grid, and the scales of the flow on it."""

import math
from dataclasses import dataclass

import emu

REST_PRESSURE = 50_000.0  # m2 s-2: g times the depth
SPACING = 1e5  # m

_USUAL_SCALE = 256.0
_HEADROOM = 16_384.0  # A quarter of the largest f16.


@dataclass(frozen=True)
class Basin:
    """`lowest` and `highest` bound the initial p, and `speed` the initial velocities."""

    nx: int
    ny: int
    dx: float
    dy: float
    lowest: float
    highest: float
    speed: float
    first_y: float = 0.0
    first_x: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.ny, self.nx

    @property
    def rest_pressure(self) -> float:
        """The constant that the scaled forms take from p."""
        usual = self.lowest <= REST_PRESSURE <= self.highest
        return REST_PRESSURE if usual else (self.lowest + self.highest) / 2

    @property
    def wave_speed(self) -> float:
        return math.sqrt(self.rest_pressure)

    @property
    def scale(self) -> float:
        """256, or the smaller power of two that keeps a strong flow's fluxes within f16."""
        height = (self.highest - self.lowest) / self.wave_speed
        largest = max(1.0, height) * max(1.0, self.speed)
        return min(_USUAL_SCALE, 2.0 ** math.floor(math.log2(_HEADROOM / largest)))

    def require_stable(self, dt: float) -> None:
        longest = 1 / (2 * math.sqrt(self.highest) * math.hypot(1 / self.dx, 1 / self.dy))
        if dt >= longest:
            raise emu.WaferbenchError(
                f"--dt {dt:g} is unstable: with p up to {self.highest:.6g} and cells of "
                f"{self.dx:g} x {self.dy:g} m, gravity waves need dt below {longest:.4g} s. Use a "
                "smaller --dt."
            )
