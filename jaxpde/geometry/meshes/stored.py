"""How meshes are held in a description, and the two shapes that only older descriptions have."""

import base64
import hashlib
import io
from collections.abc import Mapping, Sequence

import numpy as np

from jaxpde.geometry.domain import Box, Domain, Layers, Rename, plain_box
from jaxpde.geometry.pointset import Bounds


class Packed(str):
    """Compressed arrays as text. Its `repr` is a digest, so a description prints briefly as an identity."""

    @classmethod
    def of(cls, **arrays: np.ndarray) -> "Packed":
        np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        return cls(base64.b64encode(buffer.getvalue()).decode())

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(np.load(io.BytesIO(base64.b64decode(self))))

    def __repr__(self) -> str:
        return f"<arrays {hashlib.sha256(self.encode()).hexdigest()[:32]}>"


def span(coordinate: str, ends: Sequence[float], names: Sequence[str]) -> Box:
    return plain_box({coordinate: (ends[0], ends[1])}, None, {coordinate: tuple(names)})


class WithRegions(Layers):
    """A shape with its coordinates in a file's order, and with that file's regions."""

    def __init__(self, shape: Domain, coordinates: Sequence[str], regions: Mapping[str, Domain]) -> None:
        super().__init__((shape,), (True,), {name: shape.bounds[name] for name in coordinates})
        self._regions = dict(regions)

    @property
    def regions(self) -> dict[str, Domain]:
        return dict(self._regions)

    def _renamed(self, rename: Rename, reach: Bounds) -> Domain:
        return WithRegions(self.parts[0]._renamed(rename, reach), self.coordinates, self._regions)

    def describe(self) -> dict[str, object]:
        regions = [[name, shape.describe()] for name, shape in self._regions.items()]
        return {
            "kind": "mesh",
            "shape": self.parts[0].describe(),
            "coordinates": self.coordinates,
            "regions": regions,
        }
