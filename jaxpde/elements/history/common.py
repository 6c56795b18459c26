"""Several marches on one schedule, as the columns of one history."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from jaxpde.drivers.marching.radau import mixed, series_at
from jaxpde.elements.algebra.spaces import LagrangeSpace, shapes
from jaxpde.elements.ansatz import located_in
from jaxpde.elements.history.ansatz import ElementHistory
from jaxpde.elements.history.epochs import Epoch, Epochs, Recorder
from jaxpde.elements.history.schedule import Schedule

# What is lost in storing a column, beside what it gained by its last degree and stage.
_LOST = 0.01


def side_by_side(columns: Sequence[tuple[ElementHistory, int] | None]) -> Epochs:
    """Each column is one field of a march, or else zero."""
    marches = list(dict.fromkeys(own[0] for own in columns if own))
    schedule = reduce(Schedule.joined, (Schedule.of(own.epochs) for own in marches))
    space, times = LagrangeSpace(schedule.mesh, schedule.degree), schedule.times
    moved = {own: Epochs([_moved(epoch, space) for epoch in own.epochs.each]) for own in marches}
    shares = (legendre.leggauss(schedule.stages + 1)[0] + 1) / 2
    to_series = np.linalg.inv(series_at(shares, schedule.stages))
    errors = np.array([_LOST * _gain(*own) if own else 0.0 for own in columns])
    recorder = Recorder.empty(space, times[0], len(columns))
    for begin, end in pairwise(times):
        values = np.zeros((len(shares), space.size, len(columns)))
        for number, (march, field) in ((n, own) for n, own in enumerate(columns) if own):
            for row, time in zip(values, (begin + (end - begin) * shares)[:, None], strict=True):
                epoch = moved[march].each[moved[march].at(time)[0]]
                row[:, number] = epoch.shapes[field] @ epoch.mix(field, time)[0]
        recorder = recorder.on(space).added(end, mixed(to_series, values), errors)
    return recorder.epochs


def _moved(epoch: Epoch, space: LagrangeSpace) -> Epoch:
    old = epoch.space
    cells, places = located_in(old.mesh, space.places, space.regions)
    table = shapes(places, old.degree)[0]
    rows = np.arange(0, table.size + 1, table.shape[1])
    matrix = sparse.csr_array((table.ravel(), old.nodes[cells].ravel(), rows), (space.size, old.size))
    return replace(epoch, space=space, shapes=[matrix @ own for own in epoch.shapes])


def _gain(march: ElementHistory, field: int) -> float:
    """A typical one at a node."""
    if not march.poorer:
        return 0.0
    column = field + len(march.names.fields)
    each = [np.sum(own.series[column] ** 2, axis=(1, 2)) / own.space.size for own in march.epochs.each]
    return float(np.sqrt(np.median(np.concatenate(each))))
