"""The online regressor of Deb et al. on its own: predict, see the target, take one step."""

import numpy as np

from neucb_agents import OnlineRegressor, OnlineStep, SmoothNetwork

rng = np.random.default_rng(0)
inputs = rng.standard_normal((2000, 5))
inputs /= np.linalg.norm(inputs, axis=1, keepdims=True)
targets = 1 / (1 + np.exp(-3 * inputs[:, 0]))

theory = {  # a smooth network, a perturbed ensemble, and projected steps that fall as 1/t
    "network": SmoothNetwork(width=32),
    "perturbation": 0.01,
    "training": OnlineStep(learning_rate=3000, schedule="inverse", radius=100, output_radius=10),
}
for name, settings in (("Default", {}), ("The theory's", theory)):
    regressor, errors = OnlineRegressor(5, loss="kl", seed=0, **settings), []
    for x, y in zip(inputs, targets):
        errors.append((regressor.predict(x) - y) ** 2)
        regressor.update(x, y)
    early, late = np.mean(errors[:50]), np.mean(errors[-500:])
    print(f"{name}: square error {early:.4f} at first, and {late:.4f} at last")
