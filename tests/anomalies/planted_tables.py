import numpy as np


def planted_table(n_rows=1000, width=12, rank=2, noise=0.05, smooth=False, seed=0):
    """The low-rank truth, and it plus noise."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, rank))
    if smooth:
        turns = np.arange(n_rows)[:, None] / rng.uniform(40, 150, rank)
        factors = np.sqrt(2) * np.sin(2 * np.pi * turns + rng.uniform(0, 6, rank))
    truth = factors @ rng.normal(size=(rank, width))
    return truth, truth + noise * rng.normal(size=truth.shape)


def flagged(found):
    return np.argwhere(np.asarray(found.flags)).tolist()
