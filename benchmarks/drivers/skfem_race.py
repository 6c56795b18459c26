"""scikit-fem in the race of `benchmarks.solving.race`, as an expert would use it.

Its meshes are graded towards what is hard, and the disk's is mapped exactly. Each function meshes and
solves at one element order and one fineness, and returns a function that measures the error.
"""

from collections.abc import Callable

import numpy as np
import skfem
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import splu
from skfem.helpers import dot, grad

from benchmarks.solving import answers
from benchmarks.solving.courses import PLACE, RADIUS, VISCOSITY, WAVENUMBER, bell

Measure = Callable[[], float]

laplace = skfem.BilinearForm(lambda u, v, w: dot(grad(u), grad(v)))
mass = skfem.BilinearForm(lambda u, v, w: u * v)


def quadrilaterals(mesh: skfem.Mesh, order: int, intorder: int | None = None) -> skfem.Basis:
    element = (
        [skfem.ElementQuad1, skfem.ElementQuad2][order - 1]() if order < 3 else skfem.ElementQuadP(order)
    )
    return skfem.Basis(mesh, element, intorder=intorder or 2 * order + 1)  # the default is far higher


def solved(matrix: sparse.spmatrix, load: np.ndarray, values: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The ordering for symmetric patterns is several times as fast as SciPy's default."""
    matrix, load, values, free = skfem.condense(matrix, load, x=values.copy(), D=fixed)
    values[free] = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 1e-3, options={"SymmetricMode": True}).solve(load)
    return values


def source(order: int, fineness: float, answer: Callable) -> Measure:
    def axis(middle: float) -> np.ndarray:
        ends = np.arcsinh((np.array([0, 1]) - middle) / 0.06)
        return middle + 0.06 * np.sinh(np.linspace(*ends, round(3 * fineness) + 1))

    basis = quadrilaterals(skfem.MeshQuad.init_tensor(axis(PLACE.real), axis(PLACE.imag)), order)
    heating = bell(*basis.global_coordinates(), np)
    load = skfem.LinearForm(lambda v, w: heating * v).assemble(basis)
    u = solved(laplace.assemble(basis), load, basis.zeros(), basis.get_dofs().all())
    return lambda: _error(basis, order, u, lambda x, y: answer(x=x, y=y)["u"])


def corner(order: int, fineness: float, answer: Callable) -> Measure:
    """Rings that shrink to the corner. The speck inside the last is left out, with zero on its edge."""
    speck, power = max(0.03 * (2 * fineness) ** (-0.75 * (order + 1)), 1e-8), 2 * order + 2
    levels = np.linspace(speck ** (1 / power), 1, round(fineness * (2 + order / 2)) + 1) ** power
    outline = np.interp(
        np.linspace(0, 6, 6 * round(fineness) + 1), [0, 1, 3, 5, 6], [1, 1 + 1j, -1 + 1j, -1 - 1j, -1j]
    )
    basis = quadrilaterals(_rings(np.outer(levels, outline), closed=False), order)
    given = _on_edge(basis, order, lambda x, y: answers.corner(x, y) * (np.hypot(x, y) > 0.5))
    u = solved(laplace.assemble(basis), basis.zeros(), *given)
    return lambda: _error(basis, order, u, answers.corner)


def helmholtz(order: int, fineness: float, answer: Callable) -> Measure:
    """A square ring is meshed, and bent so that its inner edge is the circle."""

    def bent(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        level = np.where(abs(x.real) > abs(y.real), x * np.sign(x.real), y * np.sign(y.real))
        share = (level - RADIUS) / (1 - RADIUS)
        return np.array([x, y]) * (share / level + (1 - share) * RADIUS / np.sqrt(x * x + y * y))

    def wave(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return answer(**dict(zip("xy", bent(x, y), strict=True)))["u"]

    def determinant(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        (a, c), (b, d) = slopes(x, y)
        return a * d - b * c

    def slopes(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return bent(x + 1e-20j, y + 0j).imag / 1e-20, bent(x + 0j, y + 1e-20j).imag / 1e-20

    along, across = round(2 * fineness), round(1.5 * fineness)
    square = np.outer(1j ** np.arange(4), 1 + 1j * np.linspace(-1, 1, along + 1)[:-1]).ravel()
    basis = quadrilaterals(_rings(np.outer(np.linspace(RADIUS, 1, across + 1), square), closed=True), order)
    places = np.asarray(basis.global_coordinates())
    (by_x, by_y), area = slopes(*places), determinant(*places)
    xx, xy, yy = dot(by_y, by_y) / area, -dot(by_x, by_y) / area, dot(by_x, by_x) / area

    @skfem.BilinearForm
    def form(u, v, w):
        (u_x, u_y), (v_x, v_y) = grad(u), grad(v)
        return (xx * u_x + xy * u_y) * v_x + (xy * u_x + yy * u_y) * v_y - WAVENUMBER**2 * area * u * v

    u = solved(form.assemble(basis), basis.zeros(), *_on_edge(basis, order, wave))
    return lambda: _error(basis, order, u, wave, determinant)


def burgers(order: int, fineness: float, answer: Callable) -> Measure:
    """The method of lines, with SciPy's fastest stiff solver here and a tolerance to match the mesh."""
    reach, elements = np.arcsinh(1 / 0.004), 2 * round(3 * fineness)
    mesh = skfem.MeshLine(0.004 * np.sinh(np.linspace(-reach, reach, elements + 1)))
    element = (
        [skfem.ElementLineP1, skfem.ElementLineP2][order - 1]() if order < 3 else skfem.ElementLinePp(order)
    )
    basis = skfem.Basis(mesh, element, intorder=3 * order)
    free = basis.complement_dofs(basis.get_dofs())
    values, slopes = (_at_quadrature(basis, part)[:, free] for part in (np.asarray, lambda v: v.grad[0]))
    inverse = np.linalg.inv(mass.assemble(basis)[free][:, free].toarray())
    diffusion = -VISCOSITY * inverse @ laplace.assemble(basis)[free][:, free]
    weighted, x = sparse.csr_array(slopes.T * basis.dx.ravel()), np.ravel(basis.global_coordinates())
    start = inverse @ (values.T @ (-np.sin(np.pi * x) * basis.dx.ravel()))
    tolerance = max(1e-3 * (0.9 / fineness) ** (order + 1) / 1.5**order, 1e-12)
    path = solve_ivp(
        lambda t, u: diffusion @ u + inverse @ (weighted @ (values @ u) ** 2 / 2),
        (0, 1),
        start,
        "LSODA",
        (np.arange(20) + 0.5) / 20,
        jac=lambda t, u: diffusion + inverse @ ((weighted * (values @ u)) @ values),
        rtol=tolerance,
        atol=tolerance,
    )

    def error() -> float:
        truth, weights = answer(x=x[:, None], t=path.t)["u"], basis.dx.reshape(-1, 1)
        return float(np.sqrt(np.sum(weights * (values @ path.y - truth) ** 2) / np.sum(weights * truth**2)))

    return error


def kovasznay(order: int, fineness: float, answer: Callable) -> Measure:
    """Taylor-Hood elements, and Newton's method from Stokes' flow. Its pressure has the given order."""
    cells = round(1.5 * fineness) + 1
    mesh = skfem.MeshQuad.init_tensor(np.linspace(-0.5, 1, cells), np.linspace(-0.5, 0.5, cells + 1))
    basis, lower = (quadrilaterals(mesh, own, 2 * order + 4) for own in (order + 1, order))
    exact = {name: lambda x, y, name=name: answer(x=x, y=y)[name] for name in "uvp"}
    (u, _), (v, edge) = (_on_edge(basis, order + 1, exact[name]) for name in "uv")
    outlet = skfem.FacetBasis(mesh, basis.elem, facets=lambda x: x[0] == 1, intorder=2 * order + 4)
    x, y = np.asarray(outlet.global_coordinates())
    pull = exact["u"](x + 1e-20j, y).imag / 1e-20 / 40 - exact["p"](x, y)
    traction = skfem.LinearForm(lambda v, w: pull * v).assemble(outlet)
    held = basis.get_dofs(mesh.facets_satisfying(lambda x: x[0] < 1, boundaries_only=True)).all()
    fixed, state = np.r_[held, basis.N + edge], np.r_[u, v, lower.zeros()]
    # Products of these matrices assemble each Newton step faster than forms would.
    values, d_x, d_y = (
        _at_quadrature(basis, f) for f in (np.asarray, lambda v: v.grad[0], lambda v: v.grad[1])
    )
    tested, viscous = sparse.csr_array(values.T * basis.dx.ravel()), laplace.assemble(basis) / 40
    b_x, b_y = (-(_at_quadrature(lower, np.asarray).T * basis.dx.ravel()) @ d for d in (d_x, d_y))
    u = v = basis.zeros()
    for _ in range(12):
        carried = d_x * (values @ u)[:, None] + d_y * (values @ v)[:, None]
        common = viscous + tested @ carried
        (uu, uv), (vu, vv) = ([(tested * (d @ field)) @ values for d in (d_x, d_y)] for field in (u, v))
        matrix = sparse.bmat([[common + uu, uv, b_x.T], [vu, common + vv, b_y.T], [b_x, b_y, None]], "csr")
        load = np.r_[traction + tested @ (carried @ u), tested @ (carried @ v), lower.zeros()]
        before, state = u, skfem.solve(*skfem.condense(matrix, load, x=state.copy(), D=fixed))
        u, v, p = np.split(state, [basis.N, 2 * basis.N])
        if np.abs(u - before).max() ** 2 < 0.1 * (1.5 * fineness) ** -(order + 1.0) / 3**order:
            break
    fields = (basis, u, "u"), (basis, v, "v"), (lower, p, "p")
    return lambda: max(_error(space, order + 1, field, exact[name]) for space, field, name in fields)


def _rings(nodes: np.ndarray, closed: bool) -> skfem.MeshQuad:
    """From complex nodes, one row for each ring."""
    index = np.arange(nodes.size).reshape(nodes.shape)
    beside = np.roll(index, -1, axis=1)
    cells = np.array([index[:-1], index[1:], beside[1:], beside[:-1]])[..., : None if closed else -1]
    return skfem.MeshQuad(np.array([nodes.real.ravel(), nodes.imag.ravel()]), cells.reshape(4, -1))


def _at_quadrature(basis: skfem.Basis, part: Callable) -> sparse.csr_array:
    """The matrix from a field's unknowns to that `part` of it at every quadrature point."""
    entries = np.array([part(function[0]) for function in basis.basis])
    places = np.arange(basis.dx.size).reshape(basis.dx.shape)
    rows, columns = np.broadcast_arrays(places, basis.element_dofs[..., None])
    return sparse.csr_array((entries.ravel(), (rows.ravel(), columns.ravel())), (places.size, basis.N))


def _on_edge(basis: skfem.Basis, order: int, function: Callable) -> tuple[np.ndarray, np.ndarray]:
    edge, fixed = skfem.FacetBasis(basis.mesh, basis.elem, intorder=2 * order + 1), basis.get_dofs().all()
    given = function(*np.asarray(edge.global_coordinates()))
    load = skfem.LinearForm(lambda v, w: given * v).assemble(edge)
    values = _at_quadrature(edge, np.asarray)
    matrix = sparse.csr_matrix((values.T * edge.dx.ravel()) @ values)
    return skfem.solve(*skfem.condense(matrix, load, I=fixed)), fixed


def _error(
    basis: skfem.Basis, order: int, u: np.ndarray, truth: Callable, area: Callable | None = None
) -> float:
    finer = skfem.Basis(basis.mesh, basis.elem, intorder=2 * order + 5)
    places = np.asarray(finer.global_coordinates())
    true, weights = truth(*places), finer.dx * (area(*places) if area else 1)
    return float(np.sqrt(np.sum(weights * (finer.interpolate(u) - true) ** 2) / np.sum(weights * true**2)))
