"""An Asian option by Monte Carlo, with new random numbers in each step."""

import numpy as np

paths, steps, rate, sigma, strike = 500, 24, 0.03, 0.2, 100.0
dt = 1 / steps
rng = np.random.default_rng(11)
price, total = np.full(paths, 100.0), np.zeros(paths)

for _ in range(steps):
    price *= np.exp((rate - sigma**2 / 2) * dt + sigma * np.sqrt(dt) * rng.standard_normal(paths))
    np.add(total, price, out=total)

payoff = np.exp(-rate) * np.clip(total / steps - strike, 0, None)
print(f"Price: {payoff.mean():.4f} +- {payoff.std(ddof=1) / np.sqrt(paths):.4f}")
