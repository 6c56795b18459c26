"""The shapes that a mesh becomes, other than a polyhedron."""

from collections.abc import Mapping, Sequence

from jaxpde.geometry.domain import Box, Domain, Layers


class Span(Box):
    """A range of one coordinate with a name for each end."""

    def __init__(self, coordinate: str, ends: Sequence[float], names: Sequence[str]) -> None:
        self.bounds, self.name, self._names = (
            {coordinate: (float(ends[0]), float(ends[1]))},
            None,
            tuple(names),
        )

    def _face(self, coordinate: str, side: str) -> str:
        return self._names[side == "max"]

    def describe(self) -> dict[str, object]:
        ((coordinate, ends),) = self.bounds.items()
        return {"kind": "span", "arguments": {"coordinate": coordinate, "ends": ends, "names": self._names}}


class Meshed(Layers):
    """A shape with its coordinates in the file's order, and with the file's regions."""

    def __init__(self, shape: Domain, coordinates: Sequence[str], regions: Mapping[str, Domain]) -> None:
        super().__init__((shape,), (True,), {name: shape.bounds[name] for name in coordinates})
        self._named = dict(regions)

    @property
    def regions(self) -> dict[str, Domain]:
        return dict(self._named)

    def describe(self) -> dict[str, object]:
        regions = [[name, shape.describe()] for name, shape in self._named.items()]
        return {
            "kind": "mesh",
            "shape": self.parts[0].describe(),
            "coordinates": self.coordinates,
            "regions": regions,
        }
