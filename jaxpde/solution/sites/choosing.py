"""From the names and the fixed coordinates of a question to its sites."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.geometry.domain import Domain
from jaxpde.solution.approximation import Approximation
from jaxpde.solution.grids import columns_of
from jaxpde.solution.quantities import Quantity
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


def sites(
    approximation: Approximation, on: On, fixed: Mapping[str, float], of: Quantity | None = None
) -> Sequence[Site]:
    """Those where the quantity `of` has a value."""
    mesh, scope, on_edges = approximation.mesh, approximation.scope, edges_named(approximation, on)
    home = of.home if of and of.home else range(max(len(scope.regions), 1))
    if of and of.home:
        _check_home(approximation, of, _listed(on), on_edges)
    asked = _listed(on), on_edges, fixed, home
    found = box_sites(approximation, *asked) if mesh is None else mesh_sites(approximation, mesh, *asked)
    if not found:
        raise ValueError(f"Nothing of {'the domain' if on is None else repr(on)} lies across {dict(fixed)}.")
    return found


def _check_home(approximation: Approximation, quantity: Quantity, names: list[str], on_edges: bool) -> None:
    """Each place must have a share in it, and no value of a tuple may lose one for the sake of another."""
    scope, reads, regions = approximation.scope, quantity.formula.reads, list(approximation.scope.regions)
    is_mixed = len(quantity.formula.is_complex) > 1 and len({scope.home_of([own]) for own in reads}) > 1
    for name in names or [""]:
        if on_edges and name in approximation.domain.boundaries:
            touched = [own for own, part in scope.regions.items() if name in part.boundaries]
        elif on_edges:
            touched = [first for first, _ in approximation.interfaces[name]]
        else:
            touched = [name] if name else regions
        numbers = list(map(regions.index, touched))
        if not {*numbers} & {*(quantity.home or ())}:
            scope.check_present(reads, numbers, "The quantity", "Name another place by on=.")
        if is_mixed:
            scope.check_present(reads, numbers, "The quantity", "Ask for each of its values apart.")


def _listed(on: On) -> list[str]:
    return [] if on is None else [on] if isinstance(on, str) else list(dict.fromkeys(on))
