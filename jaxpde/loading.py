"""Open any saved model."""

import importlib
import os
from typing import Any

from jaxpde.training import storage
from jaxpde.validation import check_choice

_CLASSES = {
    "pinn.solution": ("jaxpde.pinn", "Solution"),
    "pinn.start": ("jaxpde.pinn", "LearnedStart"),
    "piano.model": ("jaxpde.piano", "Model"),
}


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """Open what `save` wrote: a solution, a learned start or a forecasting model.

    No stored code is run. A solution or start made with your own Flax module therefore needs
    that module again, as `network=`.
    """
    stored = storage.read(path)
    if stored.kind not in _CLASSES:
        raise ValueError(
            f"{path} holds a {stored.kind}, not a saved model. To resume a run, pass it as checkpoint_dir."
        )
    for option in options:
        check_choice("option", option, ["network"])
    module, name = _CLASSES[stored.kind]
    return getattr(importlib.import_module(module), name)._from_stored(stored, **options)
