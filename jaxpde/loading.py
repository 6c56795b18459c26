"""Open any saved model."""

import os
import pkgutil
from typing import Any

from jaxpde.training import storage
from jaxpde.validation import check_choice

_ANSATZES = {
    "pinn.solution": "jaxpde.pinn.network.model:NetworkAnsatz",
    "patches.solution": "jaxpde.patches.ansatz:Patchwork",
    "family.solution": "jaxpde.family.ansatz:Interpolant",
}
_CLASSES = {"pinn.start": "jaxpde.pinn:LearnedStart", "piano.model": "jaxpde.piano:Model"}


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """Open what `save` wrote: a solution, a learned start or a forecasting model.

    No stored code is run. A solution or start made with your own Flax module therefore needs
    that module again, as `network=`.
    """
    stored = storage.read(path)
    if stored.kind not in _CLASSES | _ANSATZES:
        raise ValueError(
            f"{path} holds a {stored.kind}, not a saved model. To resume a run, pass it as checkpoint_dir."
        )
    for option in options:
        check_choice("option", option, ["network"])
    if stored.kind in _CLASSES:
        return pkgutil.resolve_name(_CLASSES[stored.kind])._from_stored(stored, **options)
    parts = stored.description["model"], stored.arrays["model"]
    ansatz = pkgutil.resolve_name(_ANSATZES[stored.kind]).from_stored(*parts, **options)
    home = "jaxpde.family:Family" if stored.kind == "family.solution" else "jaxpde.solution:Solution"
    return pkgutil.resolve_name(home)._from_stored(stored, ansatz)
