"""Mesh files, each written here."""

import math
import os
from itertools import product
from pathlib import Path

import meshio
import numpy as np
import pytest

import jaxpde as jp
from jaxpde.geometry.mesh.grids import grid_mesh
from jaxpde.geometry.meshing import mesh_of, why_no_mesh
from jaxpde.geometry.regions import split
from tests.geometry.measuring import meshed, needs_netgen

PLATE = Path(__file__).parents[1] / "physics" / "meshes" / "plate-2.2.msh"
SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
CUBE = np.array([(*corner, z) for z in (0, 1) for corner in SQUARE])
STRIP = np.array([(x, y, 0) for y in (0, 1) for x in (0, 1, 2)], float)


def grid(dimension, count=2):
    mesh = grid_mesh([np.linspace(0, 1, count + 1)] * dimension, ())
    points = np.zeros((mesh.cells.max() + 1, dimension))
    points[mesh.cells] = mesh.corners
    return points, mesh.cells


def gmsh(path, points, kind, nodes):
    places = "".join(f"{k + 1} {x!r} {y!r} {z!r}\n" for k, (x, y, z) in enumerate(points.tolist()))
    path.write_text(
        f"$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n{len(points)}\n{places}$EndNodes\n"
        f"$Elements\n1\n1 {kind} 2 0 1 {' '.join(str(k + 1) for k in nodes)}\n$EndElements\n"
    )
    return path


def lattice(corners, order, holds):
    rest = [
        p
        for p in product(np.linspace(0, 1, order + 1), repeat=3)
        if holds(*p) and p not in map(tuple, corners)
    ]
    return np.vstack([corners, np.random.default_rng(0).permutation(rest)])


def on_edges(*point):
    return point.count(0.5) < 2


WEDGE, TETRA = CUBE[[0, 1, 3, 4, 5, 7]], CUBE[[0, 1, 3, 4]]
PYRAMID = CUBE[:5]
# Gmsh's number for the element, its nodes, and the integrals over it of 1 and of x.
ELEMENTS = {
    "tetra10": (11, lattice(TETRA, 2, lambda *p: sum(p) <= 1), 1 / 6, 1 / 24),
    "tetra35": (30, lattice(TETRA, 4, lambda *p: sum(p) <= 1), 1 / 6, 1 / 24),
    "wedge15": (
        18,
        lattice(WEDGE, 2, lambda x, y, z: x + y <= 1 and (z != 0.5 or 0.5 not in (x, y))),
        1 / 2,
        1 / 6,
    ),
    "wedge18": (13, lattice(WEDGE, 2, lambda x, y, z: x + y <= 1), 1 / 2, 1 / 6),
    "pyramid13": (
        19,
        lattice(PYRAMID, 2, lambda x, y, z: max(x, y) + z <= 1 and (x, y, z) != (0.5, 0.5, 0)),
        1 / 3,
        1 / 8,
    ),
    "pyramid14": (14, lattice(PYRAMID, 2, lambda x, y, z: max(x, y) + z <= 1), 1 / 3, 1 / 8),
    "hexahedron20": (17, lattice(CUBE, 2, on_edges), 1, 1 / 2),
    "hexahedron64": (92, lattice(CUBE, 3, lambda *p: True), 1, 1 / 2),
}


@pytest.mark.parametrize("kind", ELEMENTS)
def test_curved_elements_keep_their_volume_in_any_order_of_nodes(kind, tmp_path):
    number, points, volume, moment = ELEMENTS[kind]
    x, y, z = points.T
    bent = np.column_stack([x + 0.2 * x**2, y + 0.3 * x**2, z + 0.2 * y * (1 - y)])
    domain = jp.read_domain(gmsh(tmp_path / "one.msh", bent, number, range(len(points))))
    assert meshed(domain)[0] == pytest.approx(volume + 0.4 * moment, rel=1e-11)


def test_a_twisted_hexahedron_keeps_its_volume():
    points = CUBE.copy()
    points[6, 2] = 1.4
    assert meshed(jp.read_domain(meshio.Mesh(points, [("hexahedron", [range(8)])])))[0] == pytest.approx(1.1)


@pytest.mark.parametrize("seed", range(4))
def test_mixed_elements_are_split_so_that_their_faces_match(seed):
    """A cube with a pyramid on top, two wedges at one side and tetrahedra at another, numbered at random."""
    points = np.vstack([CUBE, [(0.5, 0.5, 2)], CUBE + np.eye(3)[0], CUBE - np.eye(3)[0]])
    tetrahedra = grid(3, 1)
    order = np.random.default_rng(seed)
    turn = order.permutation(len(points))
    points[17:] = tetrahedra[0] - np.eye(3)[0]
    cells = [
        ("hexahedron", [range(8)]),
        ("pyramid", [[4, 5, 6, 7, 8]]),
        ("wedge", 9 + np.array([[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]])),
        ("tetra", 17 + tetrahedra[1]),
    ]
    rotation = np.linalg.qr(order.normal(size=(3, 3)))[0]
    mesh = meshio.Mesh(
        (points @ rotation)[np.argsort(turn)], [(kind, turn[np.array(own)]) for kind, own in cells]
    )
    assert meshed(jp.read_domain(mesh)) == pytest.approx({0: 3 + 1 / 3, "edge": 13 + math.sqrt(5)})


def test_a_collapsed_hexahedron_is_a_wedge():
    mesh = meshio.Mesh(CUBE, [("hexahedron", [[0, 1, 2, 2, 4, 5, 6, 6]])])
    assert meshed(jp.read_domain(mesh)) == pytest.approx({0: 0.5, "edge": 3 + math.sqrt(2)})


def test_a_curve_that_runs_backwards_keeps_its_groups_and_a_group_may_be_called_edge(tmp_path):
    names = '$PhysicalNames\n3\n1 1 "wall"\n1 2 "edge"\n2 3 "plate"\n$EndPhysicalNames\n'
    curves = "".join(
        f"{k} 0 0 0 1 1 0 {groups} 0\n" for k, groups in [(1, "1 1"), (2, "1 -1"), (3, "2 1 -2")]
    )
    nodes = "$Nodes\n1 4 1 4\n2 1 0 4\n1\n2\n3\n4\n0 0 0\n2 0 0\n2 1 0\n0 1 0\n$EndNodes\n"
    lines = "".join(f"1 {k} 1 1\n{k} {k} {k + 1}\n" for k in (1, 2, 3))
    (tmp_path / "a.msh").write_text(
        f"$MeshFormat\n4.1 0 8\n$EndMeshFormat\n{names}$Entities\n0 3 1 0\n{curves}1 0 0 0 1 1 0 1 3 0\n"
        f"$EndEntities\n{nodes}$Elements\n4 4 1 4\n{lines}2 1 3 1\n4 1 2 3 4\n$EndElements\n"
    )
    with pytest.warns(UserWarning, match="'wall' overlaps 'edge'"):
        domain = jp.read_domain(tmp_path / "a.msh")
    assert meshed(domain) == pytest.approx({0: 2, "wall": 3, "edge": 2, "unnamed_edge": 1})


@pytest.mark.parametrize(
    ("suffix", "key"),
    [("mesh", "medit:ref"), ("vtk", "CellEntityIds"), ("vtu", "mat_id"), ("med", "cell_tags")],
)
def test_numbered_groups_are_kept(suffix, key, tmp_path):
    cells = [("quad", np.array([[0, 1, 4, 3], [1, 2, 5, 4]])), ("line", np.array([[0, 3], [2, 5]]))]
    mesh = meshio.Mesh(STRIP, cells, cell_data={key: [np.array([1, 2]), np.array([7, 0])]})
    names = ["steel", "copper", "inlet"] if suffix == "med" else ["1", "2", "7"]
    mesh.cell_tags = {number: [name] for number, name in zip((1, 2, 7), names, strict=True)}
    mesh.write(tmp_path / f"a.{suffix}")
    domain = jp.read_domain(tmp_path / f"a.{suffix}")
    assert list(domain.regions) == names[:2]
    assert meshed(domain) == pytest.approx({0: 1, 1: 1, names[2]: 1, "edge": 5})


def test_su2_markers_keep_their_names(tmp_path):
    (tmp_path / "a.su2").write_text(
        "NDIME= 2\nNELEM= 1\n9 0 1 2 3\nNPOIN= 4\n0 0\n2 0\n2 1\n0 1\nNMARK= 2\n"
        "MARKER_TAG= floor\nMARKER_ELEMS= 1\n3 0 1\nMARKER_TAG= outlet\nMARKER_ELEMS= 1\n3 1 2\n"
    )
    assert meshed(jp.read_domain(tmp_path / "a.su2")) == pytest.approx(
        {0: 2, "floor": 2, "outlet": 1, "edge": 3}
    )


def test_an_abaqus_assembly_places_its_instances(tmp_path):
    (tmp_path / "nodes.txt").write_text("1, 0, 0\n2, 2., 0\n3, 2, 1\n7, 0, 1\n")
    (tmp_path / "a.inp").write_text(
        "*Heading\n** a comment\n*Part, name=Bar\n*Node\n*Include, input=nodes.txt\n*Element, type=DC2D4\n"
        "5, 1, 2,\n3, 7\n*End Part\n*Part, name=Unused\n"
        "*Node\n1,9,9\n2,8,9\n3,9,8\n*Element, type=CPE3\n1,1,2,3\n"
        "*End Part\n*Assembly, name=All\n*Instance, name=A, part=bar\n*End Instance\n"
        "*Instance, name=B, part=Bar\n4., 1., 0.\n4., 1., 0., 4., 1., 1., 180.\n*End Instance\n"
        "*Node\n1, 0.5, 20., 0.\n*Elset, elset=Copper, instance=B, generate\n5, 5, 1\n"
        "*Elset, elset=_Surf-1_S1, internal, instance=A\n5,\n*End Assembly\n*Node Output\nU\n"
    )
    domain = jp.read_domain(tmp_path / "a.inp")
    assert np.allclose([*domain.regions["Copper"].bounds.values()], [(2, 4), (0, 1)])
    assert meshed(domain) == pytest.approx({0: 2, 1: 2, "edge": 10})


def test_an_abaqus_set_belongs_to_its_own_block(tmp_path):
    nodes = "".join(f"{k + 1},{x},{y}\n" for k, (x, y, _) in enumerate(STRIP))
    text = f"*Node\n{nodes}*Element, type=CPS4\n1,1,2,5,4\n*Element, type=CAX4T, ELSET=copper\n2,2,3,6,5\n"
    (tmp_path / "a.inp").write_text(text)
    assert jp.read_domain(tmp_path / "a.inp").regions["copper"].bounds["x"] == (1, 2)
    (tmp_path / "a.inp").write_text(text.replace("CAX4T", "U1"))
    with pytest.raises(ValueError, match=r"type U1 are of no known shape\.$"):
        jp.read_domain(tmp_path / "a.inp")


def skin(points, cells):
    faces = np.sort(np.vstack([np.delete(cells, k, axis=1) for k in range(4)]))
    faces, counts = np.unique(faces, axis=0, return_counts=True)
    return points[faces[counts == 1]]


@needs_netgen
def test_a_closed_surface_is_filled_however_its_facets_face(tmp_path):
    outer = skin(*grid(3))
    points = np.concatenate([outer, 0.25 + outer / 2]).reshape(-1, 3)
    meshio.Mesh(points, [("triangle", np.arange(len(points)).reshape(-1, 3))]).write(tmp_path / "a.stl")
    domain = jp.read_domain(tmp_path / "a.stl").named(top=lambda at: at.z > 0.99)
    assert meshed(domain) == pytest.approx({0: 7 / 8, "edge": 6.5, "top": 1})


@needs_netgen
def test_a_finely_faceted_surface_keeps_its_triangles():
    from scipy.spatial import ConvexHull

    k = np.arange(300) + 0.5
    rings = np.sqrt(1 - (z := k / 150 - 1) ** 2) * np.exp(1j * k * math.pi * (1 + math.sqrt(5)))
    hull = ConvexHull(np.column_stack([rings.real, rings.imag, z]))
    domain = jp.read_domain(meshio.Mesh(hull.points, [("triangle", hull.simplices)]))
    assert meshed(domain) == pytest.approx({0: hull.volume, "edge": hull.area})


@pytest.mark.parametrize("dimension", [2, 3])
def test_inverted_cells_are_refused_and_a_mirrored_mesh_is_not(dimension):
    points, cells = grid(dimension)
    kind = "triangle" if dimension == 2 else "tetra"
    assert meshed(jp.read_domain(meshio.Mesh(-points, [(kind, cells)])))[0] == pytest.approx(1)
    points[len(points) // 2] = [1.3, 0.45, 0.4][:dimension]
    with pytest.raises(ValueError, match="inverted elements"):
        jp.read_domain(meshio.Mesh(points, [(kind, cells)]))


@pytest.mark.parametrize(
    ("points", "cells", "message"),
    [
        (np.vstack([SQUARE, 0.3 + SQUARE / 5]), ("quad", [range(4), range(4, 8)]), "not fused"),
        (np.vstack([SQUARE, SQUARE / 2 + (1, 0)]), ("quad", [range(4), range(4, 8)]), "do not match"),
        ([(0, 0), (1, 0), (0, 1), (0.5, 0.7), (0.5, 0.5), (0, 0.5)], ("triangle6", [range(6)]), "inverted"),
        ([(0, 0), (1, 0), (2, 0), (0, 1)], ("triangle", [[0, 1, 2], [0, 2, 3]]), "flat element"),
        (SQUARE, ("triangle", [[0, 1, 7]]), "nodes are missing"),
    ],
)
def test_a_broken_mesh_is_refused_with_its_cause(points, cells, message):
    with pytest.raises(ValueError, match=message):
        jp.read_domain(meshio.Mesh(points, [cells]))


def test_elements_get_round_holes_too():
    exact = {0: 1 - 0.09 * math.pi, 1: 1, "left": 1, "hole": 0.6 * math.pi, "edge": 5}
    assert meshed(jp.read_domain(PLATE, circles=True)) == pytest.approx(exact, rel=1e-10)
    assert meshed(jp.read_domain(PLATE.with_name("plate-4.1-second-order.msh"))) == pytest.approx(
        exact, rel=1e-10
    )


@needs_netgen
def test_shapes_and_regions_on_top_of_a_mesh_are_right_or_refused():
    plate = jp.read_domain(PLATE, circles=True) - jp.Disk({"x": 1, "y": 0.5}, 0.1, "pin")
    found = meshed(plate)
    assert (found[1], found["pin"], found["left"]) == pytest.approx((1 - 0.005 * math.pi, 0.2 * math.pi, 1))
    points, cells = grid(3)
    cube = jp.read_domain(meshio.Mesh(points, [("tetra", cells)]))
    for height in 0.5, 0.3:
        found = meshed(cube, {"all": cube, "low": jp.Box(z=(-1, height))})
        assert found == pytest.approx({0: 1 - height, 1: height, "edge": 6})
    curved = jp.read_domain(PLATE.with_name("angle-4.1-second-order.msh"))
    assert "STEP file" in why_no_mesh(curved - jp.Disk({"x": 0, "y": 0, "z": 0}, 0.1), {})
    assert "STEP file" in why_no_mesh(curved, split(curved, {"all": curved, "low": jp.Box(z=(-1, 0.123))}))


def test_a_mesh_file_may_be_periodic_and_prints_briefly():
    points, cells = grid(2, 40)
    domain = jp.read_domain(meshio.Mesh(points, [("triangle", cells)]))
    assert (mesh_of(domain, {}, periodic=("x", "y")).neighbours >= 0).all()
    other = jp.read_domain(meshio.Mesh(2 * points, [("triangle", cells)]))
    assert len(str(domain.describe())) < 300 and str(domain.describe()) != str(other.describe())


def test_points_are_even_on_curved_sides_and_their_normals_point_out(tmp_path):
    number, points, *_ = ELEMENTS["hexahedron20"]
    points = points + 0.4 * points[:, :1] ** 2 * [1, 0, 1]
    domain = jp.read_domain(gmsh(tmp_path / "one.msh", points, number, range(20))).named(
        front=lambda at: at.y < 1e-9
    )
    places, normals = domain.sample_boundary("front", 4000)
    assert places[:, 0].mean() == pytest.approx(0.7, abs=2e-3) and np.allclose(normals, [0, -1, 0])
    assert domain.sample(4000)[:, 0].mean() == pytest.approx(0.7, abs=3e-3)
    places, normals = domain.sample_boundary("edge", 300)
    for step in -1e-7, 1e-7:
        assert (
            domain.contains(dict(zip("xyz", (places + step * normals).T, strict=True)), 0) == (step < 0)
        ).all()


@pytest.mark.skipif("JAXPDE_REFERENCE_DATA" not in os.environ, reason="needs the reference data")
@pytest.mark.parametrize(
    ("name", "volume"),
    [
        ("fichera.vtk", 7),
        ("quadratic_sphere_tet.msh", math.pi / 6),
        ("periodic-torus-sector.msh", 2 * math.pi**2 / 3),
    ],
)
def test_other_programs_meshes_have_their_volumes(name, volume):
    domain = jp.read_domain(Path(os.environ["JAXPDE_REFERENCE_DATA"], "meshes", name))
    assert meshed(domain)[0] == pytest.approx(volume, rel=1e-3)
