"""Open any saved model."""

import os
from typing import Any

from jaxpde.training import storage
from jaxpde.validation import check_choice

_KINDS = (
    "pinn.solution",
    "patches.solution",
    "elements.solution",
    "spectral.solution",
    "family.solution",
    "pinn.family",
    "pinn.start",
    "piano.model",
    "piano.operator",
)


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """Open what `save` wrote: a solution, a learned start, a forecasting model or an operator.

    No stored code is run. Whatever was made with your own Flax module therefore needs
    that module again, as `network=`.
    """
    stored = storage.read(path)
    if stored.kind not in _KINDS:
        raise ValueError(
            f"{path} holds a {stored.kind}, not a saved model. To resume a run, pass it as checkpoint_dir."
        )
    for option in options:
        check_choice("option", option, ["network"])
    # Each room is imported only for its own saves, since the networks' libraries take seconds to load.
    if stored.kind == "piano.model":
        from jaxpde.piano import Model

        return Model.from_stored(stored, **options)
    if stored.kind == "piano.operator":
        from jaxpde.piano.steady.operator import LearnedOperator

        return LearnedOperator.from_stored(stored, **options)
    if stored.kind == "pinn.start":
        from jaxpde.pinn import LearnedStart

        return LearnedStart.from_stored(stored, **options)
    return _solution(stored, **options)


def _solution(stored: storage.Stored, **options: Any) -> Any:
    from jaxpde.solution import Solution

    parts = stored.description["model"], stored.arrays["model"]
    if stored.kind == "pinn.solution":
        from jaxpde.pinn.network.model import NetworkAnsatz

        return Solution.from_stored(stored, NetworkAnsatz.from_stored(*parts, **options))
    if options:
        raise ValueError("This solution holds no network of your own. Leave out network=.")
    if stored.kind == "pinn.family":
        from jaxpde.family import Family
        from jaxpde.pinn.ranges.ansatz import NetworkFamily

        return Family.from_stored(stored, NetworkFamily.from_stored(*parts))  # type: ignore[arg-type]
    if stored.kind == "family.solution":
        from jaxpde.elements.members import ElementBasis
        from jaxpde.family import Family
        from jaxpde.family.ansatz import Interpolant
        from jaxpde.patches.members import PatchBasis

        bases = {"patches": PatchBasis, "elements": ElementBasis}
        return Family.from_stored(stored, Interpolant.from_stored(*parts, bases))  # type: ignore[arg-type]
    if stored.kind == "elements.solution":
        from jaxpde.elements import stored_fields

        return Solution.from_stored(stored, stored_fields(*parts))
    if stored.kind == "spectral.solution":
        from jaxpde.spectral.ansatz import FourierSeries

        return Solution.from_stored(stored, FourierSeries.from_stored(*parts))
    from jaxpde.patches.ansatz import Patchwork

    return Solution.from_stored(stored, Patchwork.from_stored(*parts))
