"""What `learn_init` returns."""

import os
from dataclasses import dataclass

import numpy as np
from flax import linen as nn

from jaxpde.pinn.network.model import NetworkAnsatz
from jaxpde.pinn.recipe import Recipe
from jaxpde.training import storage

_KIND = "pinn.start"


@dataclass(frozen=True, eq=False, repr=False)
class LearnedStart:
    """What a family of problems has taught, for `solve(problem, init=start)`.

    Attributes:
        recipe: The recipe that made it, which `solve` uses unless given another.
        history: The loss and its terms at each step.
    """

    recipe: Recipe
    history: dict[str, np.ndarray]
    _models: tuple[NetworkAnsatz, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `jp.load` opens."""
        descriptions, arrays = zip(*(model.to_stored() for model in self._models), strict=True)
        storage.write(
            path,
            _KIND,
            {"recipe": self.recipe._settings(), "models": descriptions},
            {"models": {str(number): part for number, part in enumerate(arrays)}, "history": self.history},
        )

    @classmethod
    def from_stored(cls, stored: storage.Stored, network: nn.Module | None = None) -> "LearnedStart":
        models = tuple(
            NetworkAnsatz.from_stored(description, stored.arrays["models"][str(number)], network)
            for number, description in enumerate(stored.description["models"])
        )
        return cls(
            Recipe._from_settings(stored.description["recipe"]), stored.arrays.get("history", {}), models
        )

    def __repr__(self) -> str:
        names = self._models[0].names
        return f"LearnedStart({', '.join(names.fields)} over {', '.join(names.coordinates)})"
