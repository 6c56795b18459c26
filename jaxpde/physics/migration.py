"""What the checkpoints of earlier releases need: they described a read mesh by the shape that it covers."""

import ast
from collections.abc import Iterable, Sequence

import numpy as np

from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.meshing.csg import meshes_in

_RELEASED_MESH = "'kind': 'mesh'"
_POINTS = 512
# As shares of the extent: how closely two edges must agree, and how closely the middles of their samples.
# That release guessed a curved solid's exact surfaces, which its cells only come near.
_SAME_EDGE, _SAME_CURVED_EDGE, _SAME_MIDDLE = 1e-6, 1e-3, 0.1


def described(shapes: Domain | Sequence[Domain], stored: Iterable[str]) -> str:
    """What a checkpoint knows these by. A run of that release keeps its `stored` text, if that fits."""
    listed = [shapes] if isinstance(shapes, Domain) else shapes
    for text in (own for own in stored if _RELEASED_MESH in own):
        then = ast.literal_eval(text)
        earlier = list(map(from_description, then if isinstance(then, list) else [then]))
        if len(earlier) == len(listed) and all(map(_are_alike, earlier, listed)):
            return text
    return str(shapes.describe() if isinstance(shapes, Domain) else [shape.describe() for shape in shapes])


def _are_alike(then: Domain, now: Domain) -> bool:
    if then.coordinates != now.coordinates or {*then.boundaries} != {*now.boundaries}:
        return False
    is_curved = any(own.mesh.dimension == 3 and len(own.mesh.bends) for own in meshes_in(now))
    slack, extent = _SAME_CURVED_EDGE if is_curved else _SAME_EDGE, np.ptp([*now.bounds.values()], axis=1)
    for name in now.boundaries:
        old, new = (shape.sample_boundary(name, _POINTS)[0] for shape in (then, now))
        if (np.abs(old.mean(axis=0) - new.mean(axis=0)) > _SAME_MIDDLE * extent).any():
            return False
        for shape, points in (then, new), (now, old):
            if not shape.contains(dict(zip(now.coordinates, points.T, strict=True)), slack).all():
                return False
    return True
