"""Make again the stored answers of `everyday.py` by NGSolve, each at two orders to measure its own error.

It needs the extra `wake`, and JAXPDE_REFERENCE_DATA for the bracket.
"""

import json
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import occ
from scipy import sparse
from scipy.sparse import linalg

from benchmarks.elements.everyday import ANSWERS, example
from benchmarks.solving.scoring import reference_file

YOUNG, POISSON, DENSITY = 210e9, 0.3, 7850.0


def _frequencies(shape: Any, size: float, order: int, count: int, metres: float) -> np.ndarray:
    """Faces called "clamp" are held. `metres` is the shape's unit of length."""
    mesh = ng.Mesh(occ.OCCGeometry(shape).GenerateMesh(maxh=size, grading=0.7)).Curve(order)
    space = ng.VectorH1(mesh, order=order, dirichlet="clamp")
    (u, v), shear = space.TnT(), 1 / (2 + 2 * POISSON)
    energy = 2 * shear * ng.InnerProduct(ng.Sym(ng.Grad(u)), ng.Sym(ng.Grad(v)))
    energy += 2 * shear * POISSON / (1 - 2 * POISSON) * ng.div(u) * ng.div(v)
    shift, free = 1e-5, np.array(space.FreeDofs())
    shifted = ng.BilinearForm((energy + shift * u * v) * ng.dx, symmetric=True).Assemble().mat
    inverse, mass = (
        shifted.Inverse(space.FreeDofs(), "sparsecholesky"),
        ng.BilinearForm(u * v * ng.dx).Assemble().mat,
    )
    given, found = shifted.CreateColVector(), shifted.CreateColVector()

    def solve(vector: np.ndarray) -> np.ndarray:
        given.FV().NumPy()[:], given.FV().NumPy()[free] = 0, vector
        found.data = inverse * given
        return found.FV().NumPy()[free]

    masses = sparse.csr_array(mass.CSR())[free][:, free]
    operator = linalg.LinearOperator(masses.shape, solve, dtype=float)
    values = np.sort(linalg.eigsh(masses, count, masses, -shift, OPinv=operator, tol=1e-9)[0])
    return np.sqrt(np.where(values > 1e-6 * shift, values, 0) * YOUNG / DENSITY) / (2 * np.pi * metres)


def bracket_modes(order: int) -> np.ndarray:
    shape = occ.OCCGeometry(str(reference_file("parts/bracket.step"))).shape
    shape.faces.Max(occ.Z).name = "clamp"
    for edge in shape.faces.Max(occ.Z).edges:
        edge.maxh = 1.5
    return _frequencies(shape, 6.0, order, 10, 1e-3)


def free_block(order: int) -> np.ndarray:
    return _frequencies(occ.Box((0, 0, 0), (100, 40, 20)), 14.0, order + 1, 12, 1e-3)


def muffler(order: int) -> np.ndarray:
    """x is the axis, and y the radius."""
    own = example("muffler")
    length, pipe = own["LENGTH"], own["PIPE"]
    corners = [(-0.1, 0), (length + 0.1, 0), (length + 0.1, pipe), (length, pipe), (length, own["RADIUS"])]
    outline = occ.WorkPlane().MoveTo(-0.1, pipe)
    for corner in *corners, (0, own["RADIUS"]), (0, pipe):
        outline.LineTo(*corner)
    shape = outline.Close().Face()
    shape.edges.Min(occ.X).name, shape.edges.Max(occ.X).name = "inlet", "outlet"
    for x in 0, length:
        shape.vertices.Nearest((x, pipe, 0)).hpref = 1
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=2).GenerateMesh(maxh=0.025))
    mesh.RefineHP(order + 2, 0.25)
    space = ng.H1(mesh, order=order + 2, complex=True)
    (p, q), k, found, losses = space.TnT(), ng.Parameter(1), ng.GridFunction(space), []
    form = ng.BilinearForm(ng.y * (ng.grad(p) * ng.grad(q) - k**2 * p * q) * ng.dx)
    form += 1j * k * ng.y * p * q * ng.ds("inlet|outlet")
    load = ng.LinearForm(2j * k * ng.y * q * ng.ds("inlet"))
    for frequency in own["FREQUENCIES"]:
        k.Set(2 * np.pi * frequency / own["SOUND"])
        found.vec.data = form.Assemble().mat.Inverse(inverse="sparsecholesky") * load.Assemble().vec
        losses.append(-20 * np.log10(abs(found(mesh(length + 0.1, 0)))))
    return np.array(losses)


if __name__ == "__main__":
    answers = {}
    for make in muffler, free_block, bracket_modes:
        coarse, fine = make(3), make(4)
        answers[make.__name__] = {"values": fine.round(5).tolist(), "gaps": (fine - coarse).round(5).tolist()}
        print(f"{make.__name__}: its orders differ by up to {np.abs(fine - coarse).max():.2g}", flush=True)
    ANSWERS.write_text(json.dumps(answers) + "\n", encoding="utf-8")
