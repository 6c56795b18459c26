"""Generators of the PIANO paper's data sets."""

from jaxpde.data.trajectories import Trajectories
from jaxpde.datasets.forced_burgers import E1_FORCES, generate_e1
from jaxpde.validation import check_choice, check_count

__all__ = ["E1_FORCES", "generate"]

_GENERATORS = {"e1": generate_e1}


def generate(name: str, *, n: int = 1000, frames: int = 200, seed: int = 0) -> Trajectories:
    """Simulate `n` trajectories, with their hidden values in `.parameters`.

    "e1" is Burgers' equation on 64 points under one of 14 forces; `parameters["force"]` indexes
    `E1_FORCES`. A larger `n` or `frames` extends the data that the same seed gave.
    """
    check_choice("data set", name, _GENERATORS)
    check_count("n", n)
    check_count("frames", frames)
    check_count("seed", seed, minimum=0)
    return _GENERATORS[name](n, frames, seed)
