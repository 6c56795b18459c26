"""The expansion chamber of `examples/muffler.py` by NGSolve, on a mesh that is graded towards its corners."""

import ngsolve as ng
import numpy as np
from netgen import occ

from examples.muffler import LENGTH, PIPE, RADIUS, SOUND


def transmission_loss(frequencies: np.ndarray, order: int = 6) -> np.ndarray:
    """In decibels."""
    ends = -0.1, LENGTH + 0.1
    outline = occ.MoveTo(ends[0], 0).LineTo(ends[1], 0).LineTo(ends[1], PIPE, "outlet").LineTo(LENGTH, PIPE)
    outline.LineTo(LENGTH, RADIUS).LineTo(0, RADIUS).LineTo(0, PIPE).LineTo(ends[0], PIPE)
    shape = outline.Close("inlet").Face()
    for z in 0, LENGTH:
        shape.vertices.Nearest((z, PIPE, 0)).hpref = 1
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=2).GenerateMesh(maxh=0.03))
    mesh.RefineHP(5, factor=0.2)
    space, k = ng.H1(mesh, order=order, complex=True), ng.Parameter(1)
    (p, q), pressure, losses = space.TnT(), ng.GridFunction(space), []
    form = ng.BilinearForm(space, symmetric=True)
    form += ng.y * (ng.grad(p) * ng.grad(q) - k**2 * p * q) * ng.dx
    form += 1j * k * ng.y * p * q * ng.ds("inlet|outlet")
    load = ng.LinearForm(2j * k * ng.y * q * ng.ds("inlet"))
    for frequency in frequencies:
        k.Set(2 * np.pi * frequency / SOUND)
        pressure.vec.data = form.Assemble().mat.Inverse(inverse="sparsecholesky") * load.Assemble().vec
        losses.append(-20 * np.log10(abs(pressure(mesh(ends[1], 0)))))
    return np.array(losses)
