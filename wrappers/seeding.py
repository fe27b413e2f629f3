"""Random numbers for wrappers."""

import numpy as np

from rlmanip.wrappers.aliases import Seed


def own_generator(seed: Seed, purpose: str) -> np.random.Generator | None:
    """From a reset's seed or seeds: a generator whose numbers are not also the env's.

    None if there is no seed, as in `[None, None]`: the present stream then goes on.
    """
    seeds = [int(each) for each in np.ravel(np.array(seed, object)) if each is not None]
    if not seeds:
        return None
    return np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=list(purpose.encode())))
