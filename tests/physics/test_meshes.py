"""The .msh files come from Gmsh itself, by meshes/make.py."""

import json
from pathlib import Path

import meshio
import numpy as np
import pytest
import shapely

import jaxpde as jp
from jaxpde.geometry import quadrature
from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.regions import joint, split

MESHES = Path(__file__).parent / "meshes"
BRACKET = Path(__file__).parents[2] / "examples" / "bracket.msh"
PI = np.pi


def sizes(domain):
    """The volume and each boundary's measure, after a trip through JSON."""
    domain = from_description(json.loads(json.dumps(domain.describe())))
    window = np.transpose(list(domain.bounds.values()))
    rules = {"": quadrature.volume_rule(domain, *window, 8), **quadrature.boundary_rules(domain, *window, 8)}
    assert set(rules) == {"", *domain.boundaries}
    return {name: rule.weights.sum() for name, rule in rules.items()}


def cube(**groups):
    corners = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
    sheared = np.array(corners, float) @ [[1, 0.1, 0.2], [0, 1, 0.3], [0, 0, 1]]
    return meshio.Mesh(
        sheared, [("hexahedron", [list(range(8))]), ("quad", [[0, 3, 7, 4]])], cell_sets=groups
    )


@pytest.mark.parametrize(
    ("name", "circles"), [("plate-4.1-second-order.msh", False), ("plate-2.2.msh", True)]
)
def test_a_hole_is_round_again_and_names_are_kept(name, circles):
    domain = jp.read_domain(MESHES / name, circles=circles)
    assert sizes(domain) == pytest.approx(
        {"": 2 - 0.09 * PI, "left": 1, "hole": 0.6 * PI, "edge": 5}, rel=1e-11
    )
    assert len(quadrature.corners(domain, least_turn=1e-9)) == 4
    parts = split(domain * jp.Box(t=(0, 1)), (domain * jp.Box(t=(0, 1))).regions)
    assert list(parts) == ["steel", "copper"] and parts["copper"].measure(joint("steel")) == pytest.approx(1)
    points, normals = domain.sample_boundary("hole", 20)
    np.testing.assert_allclose(points + 0.3 * normals, 0.5)


def test_a_first_order_hole_keeps_its_facets_and_takes_units_and_axes():
    domain = jp.read_domain(MESHES / "plate-2.2.msh", scale=1e-3, coordinates=("r", "z"))
    assert domain.bounds == {"r": (0, 2e-3), "z": (0, 1e-3)}
    assert sizes(domain)["hole"] == pytest.approx(8 * 0.6e-3 * np.sin(PI / 8))


def test_the_gallerys_bracket_is_exact():
    found = sizes(jp.read_domain(BRACKET))
    assert found[""] == pytest.approx(24e-4 + 64e-6 * (1 - PI / 4) - 16e-6 * PI, rel=1e-11)
    assert (found["fillet"], found["hole"], found["load"]) == pytest.approx((4e-3 * PI, 8e-3 * PI, 0.02))


def test_a_curved_solid_measures_as_its_cells_and_patches_see_facets():
    domain = jp.read_domain(MESHES / "angle-4.1-second-order.msh")
    assert domain.coordinates == ("x", "y", "z") and list(domain.regions) == ["body"]
    assert (domain.measure("bolt"), domain.measure("back")) == pytest.approx((PI / 4, 2 - PI / 16), rel=1e-3)
    assert sizes(domain)[""] == pytest.approx(2 - PI / 8, rel=1e-2)
    with pytest.raises(ValueError, match="plane mesh"):
        jp.read_domain(MESHES / "angle-4.1-second-order.msh", circles=True)


def test_a_polyhedron_has_its_faces_sections_and_regions():
    domain = jp.read_domain(MESHES / "stack-2.2.msh")
    roof = sum(np.hypot(0.9, run) / 2 for run in (0.4, 0.6, 0.3, 0.7))
    assert sizes(domain) == pytest.approx({"": 1.3, "floor": 1, "edge": 4 + roof}, rel=1e-12)
    assert len(quadrature.volume_rule(domain, [0, 0, 0], [1, 1, 1.9], 4)) <= 6 * 4**3
    sections = [([0, 0, 1.45], [1, 1, 1.45]), ([0.4, 0, 0], [0.4, 1, 2]), ([0, 0.3, 0], [1, 0.3, 2])]
    assert [quadrature.volume_rule(domain, *ends, 2).weights.sum() for ends in sections] == pytest.approx(
        [0.25, 1.45, 1.45]
    )
    assert list(quadrature.flats(domain)["z"]) == pytest.approx([0, 1, 1.9])
    assert sizes(split(domain, domain.regions)["roof"]) == pytest.approx(
        {"": 0.3, "edge": roof, joint("house"): 1}
    )
    points, normals = domain.sample_boundary("edge", 200)
    for step, inside in (-1e-6, True), (1e-6, False):
        assert (domain.contains(dict(zip("xyz", (points + step * normals).T, strict=True))) == inside).all()


def test_other_formats_give_their_sets_and_closed_surfaces(tmp_path):
    cube(inlet=[[], [0]]).write(tmp_path / "cube.inp")
    found = sizes(jp.read_domain(tmp_path / "cube.inp"))
    assert (found[""], found["inlet"]) == pytest.approx((1, 1))
    inward = [("triangle", [[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])]
    meshio.Mesh(np.vstack([np.zeros(3), np.eye(3)]), inward).write(tmp_path / "corner.stl")
    assert sizes(jp.read_domain(tmp_path / "corner.stl")) == pytest.approx(
        {"": 1 / 6, "edge": 1.5 + 3**0.5 / 2}
    )


def test_groups_that_overlap_are_mentioned():
    square = [(0, 0), (1, 0), (1, 1), (0, 1)]
    sets = {"all": [[], [0, 1]], "floor": [[], [0]]}
    mesh = meshio.Mesh(square, [("quad", [[0, 1, 2, 3]]), ("line", [[0, 1], [1, 2]])], cell_sets=sets)
    with pytest.warns(UserWarning, match="'all' overlaps 'floor'"):
        assert sizes(jp.read_domain(mesh)) == pytest.approx({"": 1, "all": 1, "floor": 1, "edge": 2})


def test_shapely_outlines_keep_holes_and_islands():
    frame = shapely.box(0, 0, 3, 3).difference(shapely.Point(1.5, 1.5).buffer(1))
    outline = frame.union(shapely.box(1, 1, 2, 2))
    for domain in jp.read_domain(outline), jp.Polygon(outline):
        assert sizes(domain) == pytest.approx({"": outline.area, "edge": 16, "hole": outline.length - 16})
    assert sizes(jp.read_domain(outline, circles=True))["hole"] == pytest.approx(2 * PI, rel=1e-12)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.msh", "no mesh file"),
        (BRACKET.with_suffix(".geo"), "cannot be read as a mesh"),
        (meshio.Mesh([(0, 0), (1, 0)], [("line", [[0, 1]])]), r"an area or a volume\.$"),
        (meshio.Mesh(np.eye(3), [("triangle", [[0, 1, 2]])]), "nor close"),
        (shapely.LineString([(0, 0), (1, 1)]), "not a LineString"),
        (shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), "Self-intersection"),
    ],
)
def test_what_is_no_domain_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        jp.read_domain(source)


@pytest.mark.parametrize("kept", [0, 20, 2000])
def test_a_file_cut_short_is_refused_in_silence(kept, tmp_path, capsys):
    (tmp_path / "short.msh").write_bytes((MESHES / "plate-2.2.msh").read_bytes()[:kept])
    with pytest.raises(ValueError, match="mesh"):
        jp.read_domain(tmp_path / "short.msh")
    assert capsys.readouterr() == ("", "")


def test_what_an_earlier_release_stored_of_a_solid_opens():
    square = [[[0, 0], [1, 0], "a"], [[1, 0], [1, 1], "a"], [[1, 1], [0, 1], "b"], [[0, 1], [0, 0], "b"]]
    figure = {"kind": "figure", "arguments": {"coordinates": ["y", "z"], "edges": square}}
    span = {"kind": "span", "arguments": {"coordinate": "x", "ends": [0, 2], "names": ["in", "out"]}}
    prism = {"kind": "*", "parts": [figure, span]}
    domain = from_description(
        {"kind": "mesh", "shape": prism, "coordinates": "xyz", "regions": [["all", prism]]}
    )
    assert domain.coordinates == ("x", "y", "z") and list(domain.regions) == ["all"]
    assert sizes(domain) == pytest.approx({"": 2, "a": 4, "b": 4, "in": 1, "out": 1})
    points, triangles = [[0, 0, 0], *np.eye(3).tolist()], [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    arguments = {"coordinates": "xyz", "points": points, "triangles": triangles, "names": list("aaab")}
    corner = from_description({"kind": "polyhedron", "arguments": arguments})
    assert sizes(corner) == pytest.approx({"": 1 / 6, "a": 1.5, "b": 3**0.5 / 2})


def test_patches_solve_on_a_read_mesh_with_regions_in_time():
    """u = t + y, whose flux runs along the joint."""
    domain = jp.read_domain(MESHES / "plate-4.1-second-order.msh").named(right=lambda at: at.x > 1.999)
    problem = jp.Problem(
        domain=domain * jp.Box(t=(0, 1)),
        fields=("u",),
        coefficients={"k": jp.ByRegion({"steel": 1.0, "copper": 3.0})},
        residual=lambda at, c: at.u_t - at.d(c["k"] * at.u_x, "x") - at.d(c["k"] * at.u_y, "y") - 1,
        conditions={
            "all": jp.Condition([*domain.boundaries, "t_min"], lambda at, c: at.u - at.t - at.y),
            "joint": jp.Interface("steel", "copper", lambda at, c: (at.u, c["k"] * at.u_n)),
        },
    )
    solution = jp.solve(problem, method="patches", tolerance=1e-3)
    assert solution(x=[0.1, 1.5], y=0.2, t=0.5)["u"] == pytest.approx(0.7, rel=1e-3)
