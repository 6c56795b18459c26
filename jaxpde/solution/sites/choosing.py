"""From the names and the fixed coordinates of a question to its sites."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.grids import columns_of
from jaxpde.solution.sites.boxes import box_sites
from jaxpde.solution.sites.meshes import mesh_sites
from jaxpde.solution.sites.site import Site
from jaxpde.validation import check_choice

On = str | Sequence[str] | None


def sections(
    domain: Domain, fixed: Mapping[str, ArrayLike]
) -> tuple[tuple[int, ...], list[dict[str, float]]]:
    """The shape to which the fixed coordinates broadcast, and their values at each place in it."""
    given = columns_of(domain, fixed)
    for name, values in given.items():
        low, high = domain.bounds[name]
        if not values.size:
            raise ValueError(f"{name} has no values. Give a number, or a list of them.")
        if (beyond := ~(np.abs(values - (low + high) / 2) <= (0.5 + 1e-9) * (high - low))).any():
            raise ValueError(
                f"{name} = {values[beyond][0]:.6g} lies beyond the domain's {low:.6g} to {high:.6g}."
            )
        given[name] = values.clip(low, high)
    columns = np.broadcast_arrays(*given.values())
    shape = columns[0].shape if columns else ()
    return shape, [
        {name: float(c[at]) for name, c in zip(given, columns, strict=True)} for at in np.ndindex(shape)
    ]


def edges_named(approximation: Approximation, on: On) -> bool:
    """Whether `on` names boundaries and interfaces, not regions."""
    edges, regions = (
        [*approximation.domain.boundaries, *approximation.interfaces],
        list(approximation.scope.regions),
    )
    if on is not None and not (isinstance(on, str) or (isinstance(on, Sequence) and len(on))):
        raise ValueError(
            f"on must be the name of a boundary, an interface or a region, or a list of them, not {on!r}."
        )
    for name in (names := _listed(on)):
        check_choice("boundary, interface or region", name, dict.fromkeys(edges + regions))
    kinds = all(name in edges for name in names), all(name in regions for name in names)
    if names and kinds[0] == kinds[1]:
        cause = (
            "names both a boundary and a region. Rename one"
            if kinds[0]
            else "mixes boundaries and regions. Ask for each kind apart"
        )
        raise ValueError(f"on={on!r} {cause}.")
    return not kinds[1]


def sites(approximation: Approximation, on: On, fixed: Mapping[str, float]) -> Sequence[Site]:
    asked = _listed(on), edges_named(approximation, on), fixed
    mesh = approximation.mesh
    found = box_sites(approximation, *asked) if mesh is None else mesh_sites(approximation, mesh, *asked)
    if not found:
        raise ValueError(f"Nothing of {'the domain' if on is None else repr(on)} lies across {dict(fixed)}.")
    return found


def _listed(on: On) -> list[str]:
    return [] if on is None else [on] if isinstance(on, str) else list(dict.fromkeys(on))
