"""Questions to a known function on a curved mesh, and what switches and corners do to the answers."""

import warnings
from dataclasses import dataclass, replace

import jax.numpy as jnp
import meshio
import numpy as np
import pytest
from physics.exact import solution_of
from physics.test_results import Known, known, u

import jaxpde as jp
from jaxpde.geometry.mesh import Mesh
from jaxpde.geometry.mesh.grids import grid_mesh

SQUARE, CUBE = jp.Box(x=(0, 1), y=(0, 1)), jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))
SIDES = [f"{axis}_{end}" for axis in "xyz" for end in ("min", "max")]
# The height of a dome over the unit square or line is 1 + RISE * its bubble.
RISE = 0.8


@dataclass
class OnCells(Known):
    """It refuses to locate a point, so whatever passes has worked cell by cell."""

    mesh: Mesh
    richer: object = None
    poorer: object = None

    def values(self, *arguments):
        raise AssertionError

    def values_in(self, reads, cells, barycentric, normals, times=None):
        points = self.mesh.place(barycentric[:, None], cells)[:, 0]
        points = points if times is None else np.column_stack([points, times])
        return super().values(reads, points, normals, self.mesh.regions[cells])


def meshed(domain, mesh, function, **more):
    solution = known(domain, function, **more)
    ansatz = OnCells(solution.ansatz.names, function, mesh)
    return replace(solution, approximation=replace(solution.approximation, ansatz=ansatz))


def grid(dimension, count=3, **more):
    return grid_mesh([np.linspace(0, 1, count + 1)] * dimension, SIDES[: 2 * dimension], **more)


def vault(function, dimension=3):
    """The unit cube, with its top raised to 1 + RISE x (1 - x)."""
    flat = grid(dimension)

    def place(barycentric):
        points = barycentric @ flat.corners
        points[..., -1] *= 1 + RISE * points[..., 0] * (1 - points[..., 0])
        return points

    corners = place(np.eye(dimension + 1))
    mesh = Mesh.of(flat.cells, corners, flat.regions, flat.tags, flat.boundaries, place=place, degree=3)
    ranges = dict.fromkeys("xyz"[:dimension], (0, 1)) | {"xyz"[dimension - 1]: (0, 1 + RISE / 4)}
    return meshed(jp.Box(**ranges), mesh, function)


def test_volumes_and_fluxes_of_curved_cells_are_exact():
    solid, volume = vault(lambda x, y, z, _: x**2 + y * z), 1 + RISE / 6
    assert solid.integral(lambda at, c: (1.0, at.y)) == pytest.approx((volume, volume / 2), rel=1e-10)
    assert solid.integral(lambda at, c: at.u_n, on=SIDES) == pytest.approx(2 * volume, rel=1e-8)
    arch = (RISE * np.hypot(1, RISE) + np.arcsinh(RISE)) / (2 * RISE)
    assert solid.integral(lambda at, c: 1.0, on="z_max") == pytest.approx(arch, rel=1e-8)
    assert solid.integral(lambda at, c: 1.0, on="z_max", y=0.4) == pytest.approx(arch, rel=1e-8)


def test_sections_of_curved_cells_are_exact_on_faces_and_through_a_bulge():
    solid, x = vault(lambda x, y, z, _: y), np.array([0, 0.2, 1 / 3, 1])
    np.testing.assert_allclose(solid.integral(u, x=x), (1 + RISE * x * (1 - x)) / 2, rtol=1e-8)
    assert solid.integral(u, x=0.2, y=0.7) == pytest.approx(0.7 * (1 + 0.16 * RISE), rel=1e-8)
    assert solid.integral(u, x=1 / 3, y=2 / 3, z=0) == pytest.approx(2 / 3)
    # The highest vertices are at 1.178, so at 1.19 only the bulge between them is cut.
    for height in 1.1, 1.19:
        assert solid.integral(u, z=height) == pytest.approx(np.sqrt(0.25 - (height - 1) / RISE), rel=1e-6)


def test_regions_interfaces_times_and_periodic_ends_of_a_mesh():
    mesh = grid(2, 4, periodic=[1])
    solution = meshed(
        SQUARE * jp.Box(t=(0, 2)),
        replace(mesh, regions=(mesh.corners[..., 0].mean(axis=1) > 0.5).astype(int)),
        lambda x, y, t, region: (1 + region) * x * t,
        regions={"a": SQUARE, "b": jp.Box(x=(0.5, 1))},
        conditions={"glue": jp.Interface("b", "a", lambda at, c: at.u)},
    )
    assert [solution.integral(u, on=on) for on in ("a", "b", "t_max", "y_max")] == pytest.approx(
        [0.25, 1.5, 1.75, 1.75]
    )
    np.testing.assert_allclose(solution.integral(lambda at, c: at.u_n, on="glue", t=[1, 2]), [-2, -4])
    value, place = solution.peak(u, on="a")
    assert (value, place["x"], place["t"]) == pytest.approx((1, 0.5, 2))


def test_peaks_on_curved_cells():
    solid = vault(lambda x, y, z, _: z - (y - 0.41) ** 2)
    value, place = solid.peak(u)
    assert value == pytest.approx(1.2, abs=1e-9) and place == pytest.approx(
        {"x": 0.5, "y": 0.41, "z": 1.2}, abs=1e-4
    )
    assert solid.peak(u, x=0.1).value == pytest.approx(1 + 0.09 * RISE, abs=1e-8)


@pytest.mark.parametrize(("second", "factor"), [("richer", 2), ("poorer", 1)])
def test_errors_come_from_a_richer_or_a_poorer_solution(second, factor):
    solution = meshed(SQUARE, grid(2, 8), lambda x, y, _: x + y)
    with pytest.raises(ValueError, match="could not estimate the error of 'u'"):
        solution.integral(u, with_error=True)
    with pytest.raises(ValueError, match="could not estimate"):
        solution.peak(u).error  # noqa: B018
    setattr(solution.ansatz, second, replace(solution.ansatz, function=lambda x, y, _: 1.001 * (x + y)))
    (value, area), (error, area_error) = solution.integral(lambda at, c: (at.u, 1.0), with_error=True)
    assert (
        (value, area) == pytest.approx((1, 1)) and 1 <= error / (factor * 1e-3) < 1.2 and area_error < 1e-13
    )
    assert solution.peak(u).error == pytest.approx(factor * 2e-3)


def test_a_function_with_only_a_mean_error_has_one_for_volumes_alone():
    solution = known(SQUARE, lambda x, y, _: 300 + x)
    solution = replace(solution, report=replace(solution.report, error={"u": 1e-3}))
    assert solution.integral(u, with_error=True) == pytest.approx((300.5, 1e-3 / np.sqrt(12)), rel=1e-3)
    with pytest.raises(ValueError, match="only as a mean over the domain"):
        solution.integral(u, on="x_min", with_error=True)


@pytest.mark.parametrize("fixed", [{}, {"y": 1 / 3}])
def test_a_paraview_file_has_the_curved_cells_subdivided(fixed, tmp_path):
    vault(lambda x, y, z, _: x * z).export(tmp_path / "vault.vtu", **fixed)
    file = meshio.read(tmp_path / "vault.vtu")
    (x, _, z), (block,) = file.points.T, file.cells
    np.testing.assert_allclose(file.point_data["u"], x * z, atol=1e-9)
    corners = file.points[block.data][..., [0, 2] if fixed else [0, 1, 2]]
    sizes = np.linalg.det(corners[:, 1:] - corners[:, :1]) / (2 if fixed else 6)
    assert sizes.min() > 0 and sizes.sum() == pytest.approx(1 + RISE / 6, rel=1e-3)
    assert len(np.unique(file.points.round(7), axis=0)) == len(file.points)


def test_a_solid_is_drawn_by_its_skin(tmp_path):
    for solid in vault(lambda x, y, z, _: z), known(CUBE, lambda x, y, z, _: 1.2 * z):
        axes, bar = solid.plot(None, {"height": u}).axes
        assert axes.name == "3d" and axes.get_title() == "height"
        np.testing.assert_allclose(bar.get_ylim(), [0, 1.2], atol=1e-3)


def test_displacements_deform_the_skin():
    problem = jp.Problem(CUBE, ("u", "v", "w"), lambda at, c: (at.u, at.v, at.w))
    stretched = solution_of(problem, lambda x, y, z, _: (1e-3 * x, 0 * y, 0 * z))
    axes, _ = stretched.plot(None, {"strain": lambda at, c: at.u_x}).axes
    assert axes.get_title() == "strain, displaced 100 times" and axes.get_xlim() == pytest.approx((0, 1.1))


def disk(at, c):
    return jnp.where((at.x - 0.37) ** 2 + (at.y - 0.61) ** 2 < 0.004**2, 1 + at.u, 0.0)


def wedge(at, c):
    x, y = at.x - 0.37, at.y - 0.61
    return jnp.where((x > y) & (x > -y) & (x + 0.5 * y < np.sqrt(1.5e-6)), 1.0, 0.0)


def block(at, c):
    return jnp.where(
        (abs(at.x - 0.37) < 0.01) & (abs(at.y - 0.61) < 0.01) & (abs(at.z - 0.52) < 0.01), 1.0, 0.0
    )


@pytest.mark.parametrize("on_mesh", [False, True])
@pytest.mark.parametrize(
    ("quantity", "on", "exact", "highest"),
    [
        (disk, None, 1.37 * np.pi * 0.004**2, 1.374),
        (lambda at, c: jnp.maximum(1 - jnp.hypot(at.u - 0.3, at.y - 0.7) / 1e-3, 0), None, np.pi / 3e6, 1),
        (lambda at, c: jnp.where(abs(at.x - 0.3) < 1e-5, 2.0, 0), "y_max", 4e-5, 2),
        (lambda at, c: jnp.where((at.x - 0.03) % 0.1 < 1e-4, 1.0, 0), "y_max", 1e-3, 1),
        (wedge, None, 2e-6, 1),
        (lambda at, c: jnp.exp(-((at.x - 0.3) ** 2 + (at.y - 0.7) ** 2) / 1e-7), None, np.pi * 1e-7, 1),
    ],
)
def test_a_tiny_patch_is_found(on_mesh, quantity, on, exact, highest):
    solution = meshed(SQUARE, grid(2), lambda x, y, _: x) if on_mesh else known(SQUARE, lambda x, y, _: x)
    assert solution.integral(quantity, on=on) == pytest.approx(exact, rel=1e-6)
    assert solution.peak(quantity, on=on).value == pytest.approx(highest, rel=1e-5)


@pytest.mark.parametrize("on_mesh", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_small_block_is_found_in_a_solid(on_mesh):
    solution = meshed(CUBE, grid(3), lambda x, *_: x) if on_mesh else known(CUBE, lambda x, *_: x)
    assert solution.integral(block) == pytest.approx(8e-6, rel=1e-4)


def test_a_tiny_patch_is_found_across_a_curved_edge():
    plate = known(jp.Disk({"x": 0, "y": 0}, 1), lambda x, y, _: x)

    def spot(at, c):
        return jnp.where((at.x - 0.6) ** 2 + (at.y - 0.8) ** 2 < 0.002**2, 1.0, 0.0)

    assert plate.integral(spot, on="rim") == pytest.approx(4 * np.arcsin(0.001), rel=1e-6)
    assert plate.integral(spot) == pytest.approx(np.pi / 2 * 0.002**2 - 0.002**3 / 3, rel=1e-5)


def test_a_pole_is_unbounded_and_the_next_peak_is_given():
    def function(x, y, _):
        return -0.1 * np.log(x**2 + y**2 + 1e-300) + np.exp(-((x - 0.7) ** 2 + (y - 0.7) ** 2) / 1e-3)

    with pytest.warns(UserWarning, match="unbounded at .* highest bounded peak is 1.00"):
        peak = known(SQUARE, function).peak(u)
    value, place = peak
    assert value == np.inf and place == pytest.approx({"x": 0, "y": 0}, abs=1e-8)
    assert peak.bounded.place == pytest.approx({"x": 0.7, "y": 0.7}, abs=1e-3)


def test_a_flux_is_unbounded_at_a_re_entrant_corner_and_a_temperature_is_not():
    ell = jp.Box(x=(-1, 1), y=(-1, 1), name="edge") - jp.Box(x=(0, 2), y=(0, 2), name="edge")
    problem = jp.equations.conduction(ell, 1.0, source=1.0, temperatures={"edge": 0})
    solution = jp.solve(problem, tolerance=1e-4, progress=False)
    with pytest.warns(UserWarning, match="unbounded"):
        peak = solution.peak(lambda at, c: jnp.sqrt(at.T_x**2 + at.T_y**2))
    assert peak.value == np.inf and peak.place == pytest.approx({"x": 0, "y": 0}, abs=1e-3)
    assert min(peak.bounded.place.values()) == pytest.approx(-1) and 0.4 < peak.bounded.value < 0.6
    with warnings.catch_warnings(action="error"):
        assert solution.peak(lambda at, c: at.T).value == pytest.approx(0.1494, abs=1e-4)


def test_a_flux_is_unbounded_where_a_held_edge_ends_and_not_in_a_thin_layer():
    def steepness(at, c):
        return jnp.sqrt(at.T_x**2 + at.T_y**2)

    strip = jp.Polygon(
        {"x": [-1, 0, 1, 1, -1], "y": [0, 0, 0, 1, 1]}, name=["cold", "rest", "hot", "rest", "rest"]
    )
    solution = jp.solve(
        jp.equations.conduction(strip, 1.0, temperatures={"cold": 0, "hot": 1}),
        tolerance=1e-4,
        progress=False,
    )
    with pytest.warns(UserWarning, match="unbounded"):
        assert solution.peak(steepness).place == pytest.approx({"x": 0, "y": 0}, abs=1e-3)
    layer = jp.equations.conduction(SQUARE, 1e-3, source=lambda at, c: 1 - at.T, temperatures={"x_min": 0})
    assert jp.solve(layer, tolerance=1e-4, progress=False).peak(steepness).value == pytest.approx(
        1e3**0.5, rel=1e-2
    )


def test_a_ripple_that_has_not_settled_is_no_singularity():
    def rippled(height):
        return lambda x, y, _: y + height * np.exp(-((x - 0.5) ** 2 + (y - 1) ** 2) / 1e-3)

    solution = meshed(SQUARE, grid(2, 8), rippled(0.3))
    solution.ansatz.poorer = replace(solution.ansatz, function=rippled(0.7))
    peak = solution.peak(u)
    assert (peak.value, peak.error) == pytest.approx((1.3, 0.4))


@pytest.mark.parametrize("method", ["patches", "elements"])
def test_both_methods_give_errors_that_cover_the_truth(method):
    ring = jp.Disk({"x": 0, "y": 0}, 1) - jp.Disk({"x": 0, "y": 0}, 0.1, "bore")
    problem = jp.equations.conduction(ring, 1.0, temperatures={"bore": 301, "rim": 300})
    solution = jp.solve(problem, method=method, progress=False)
    heat, error = solution.integral(lambda at, c: at.T_n, on="bore", with_error=True)
    assert abs(heat - 2 * np.pi / np.log(10)) < error < 2e-2 * heat
    peak = solution.peak(lambda at, c: jnp.sqrt(at.T_x**2 + at.T_y**2))
    assert abs(peak.value - 10 / np.log(10)) < peak.error < 2e-2 * peak.value


def test_a_family_has_nan_in_a_gap_and_errors_for_each_member():
    rods = jp.Box(x=(0, 3), name="ends") - jp.Box(x=(1, 2), name="ends")
    family = jp.solve(
        jp.equations.conduction(rods, 1.0, source=jp.Range(8, 16), temperatures={"ends": 0}), progress=False
    )
    for ask in family, family.function:
        np.testing.assert_allclose(ask(x=np.array([0.5, 1.5]), source=12.0)["T"], [1.5, np.nan], rtol=1e-5)
    totals, errors = family.integral(lambda at, c: at.T, source=[9, 12], with_error=True)
    peak = family.peak(lambda at, c: at.T, source=[9, 12])
    np.testing.assert_allclose(
        [totals, peak.value, peak.bounded.value], [[1.5, 2], [1.125, 1.5], [1.125, 1.5]]
    )
    assert np.shape([errors, peak.error]) == (2, 2) and np.max([errors, peak.error]) < 1e-6
