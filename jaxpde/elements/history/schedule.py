"""One mesh and one series of steps that are as fine as those of some marches, at every place and time."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from jaxtyping import Float

from jaxpde.elements.history.epochs import Epochs
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.mesh.refinement import COARSER, as_fine_as, bisected


@dataclass(frozen=True, eq=False)
class Schedule:
    mesh: Mesh
    degree: int
    times: Float[np.ndarray, " steps+1"]
    stages: int

    @classmethod
    def of(cls, epochs: Epochs) -> "Schedule":
        meshes = sorted((own.space.mesh for own in epochs.each), key=len, reverse=True)
        times, first = np.unique(np.concatenate([own.times for own in epochs.each])), epochs.each[0]
        return cls(reduce(as_fine_as, meshes), first.space.degree, times, first.series[0].shape[1] - 1)

    def joined(self, other: "Schedule") -> "Schedule":
        times, middles = self.times, other.times[:-1] + np.diff(other.times) / 2
        while True:
            steps = np.searchsorted(times, middles).clip(1, len(times) - 1) - 1
            if not len(steps := steps[np.diff(times)[steps] > COARSER * np.diff(other.times)]):
                break
            times = np.union1d(times, (times[steps] + times[steps + 1]) / 2)
        mesh = as_fine_as(self.mesh, other.mesh)
        return Schedule(mesh, max(self.degree, other.degree), times, max(self.stages, other.stages))

    @property
    def poorer(self) -> "Schedule":
        return replace(self, degree=self.degree - 1, stages=self.stages - 1)

    @property
    def finer(self) -> "Schedule":
        times = np.union1d(self.times, self.times[:-1] + np.diff(self.times) / 2)
        return replace(self, mesh=bisected(self.mesh, np.ones(len(self.mesh), bool)).mesh, times=times)
