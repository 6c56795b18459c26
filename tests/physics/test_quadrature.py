from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import legendre

import jaxpde as jp
from jaxpde.geometry import quadrature as q

PI = np.pi
SQUARE, CUBE = jp.Box(x=(0, 1), y=(0, 1)), jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))
WAVE = np.array([1 + 2j, -0.7 + 1.5j, 0.5 - 1j])


def disk(x, y, radius, name="rim"):
    return jp.Disk({"x": x, "y": y}, radius, name)


def ball(x, y, z, radius):
    return jp.Disk({"x": x, "y": y, "z": z}, radius)


def pipe(axis, radius, ends=(0, 1)):
    return jp.Cylinder({c: 0.5 for c in "xyz" if c != axis}, radius, name=axis, **{axis: ends})


def regular(sides, radius=0.3):
    angles = np.linspace(0, 2 * PI, sides, endpoint=False)
    return jp.Polygon({"x": 0.5 + radius * np.cos(angles), "y": 0.5 + radius * np.sin(angles)})


def wave(points):
    return np.exp(points @ WAVE[: points.shape[1]])


def totals(domain, cuts, order):
    """The volume and the boundary's measure. On every box, the divergence theorem is checked on the way."""
    volume = area = worst = 0.0
    for box in product(*map(pairwise, cuts)):
        low, high = np.transpose(box)
        rule, edges = q.volume_rule(domain, low, high, order), q.boundary_rules(domain, low, high, order)
        assert (rule.weights > 0).all() and rule.full == q.is_full(domain, low, high)
        assert domain.contains(dict(zip(domain.coordinates, rule.points.T, strict=True))).all()
        flux = sum(edge.weights * wave(edge.points) @ edge.normals for edge in edges.values()) + 0j * low
        for axis, (ends, sign) in product(range(len(low)), [(low, -1), (high, 1)]):
            across = np.arange(len(low)) == axis
            face = q.volume_rule(domain, np.where(across, ends, low), np.where(across, ends, high), order)
            flux[axis] += sign * face.weights @ wave(face.points)
        worst = max(worst, np.abs(flux - WAVE[: len(low)] * (rule.weights @ wave(rule.points))).max())
        volume, area = volume + rule.weights.sum(), area + sum(edge.weights.sum() for edge in edges.values())
    return volume, area, worst


PLANES = {
    "inscribed": (SQUARE - disk(0.5, 0.5, 0.5), 1 - PI / 4, 4 + PI),
    "notch": (SQUARE - jp.Box(x=(0.1 + 0.2, 1), y=(0.5, 1)), 0.65, 4),
    "abutting": (jp.Box(x=(0, 0.3), y=(0, 1)) | jp.Box(x=(0.1 + 0.2, 1), y=(0, 0.5)), 0.65, 4),
    "triangle": (jp.Polygon({"y": [0, 0.4, 0], "x": [0, 0.3, 1]}), 0.2, 1.5 + 0.65**0.5),
    "tangent": (SQUARE - disk(0.3, 0.3, 0.1) - disk(0.48, 0.54, 0.2), 1 - 0.05 * PI, 4 + 0.6 * PI),
    "crescent": (disk(0.5, 0.5, 0.5) - disk(0.56, 0.58, 0.4), 0.09 * PI, 1.8 * PI),
    "ring": (disk(0.5, 0.5, 0.5) - disk(0.5, 0.5, 0.4999), PI * (0.25 - 0.4999**2), 2 * PI * 0.9999),
    "sliver": (SQUARE - jp.Box(x=(1e-6, 1), y=(1e-6, 1)), 2e-6 - 1e-12, 4),
    "pinhole": (SQUARE - disk(0.41, 0.37, 1e-5), 1 - PI * 1e-10, 4 + 2e-5 * PI),
    "facets": (SQUARE - regular(100), 1 - 4.5 * np.sin(PI / 50), 4 + 60 * np.sin(PI / 100)),
}
SOLIDS = {
    "ball": (ball(0.5, 0.5, 0.5, 0.5), PI / 6, PI),
    "blind hole": (CUBE - pipe("z", 0.2, (0.1 + 0.2, 1)), 1 - 0.028 * PI, 6 + 0.28 * PI),
    "notch": (CUBE - jp.Box(x=(0.5, 1), y=(0.1 + 0.2, 1), z=(0.5, 1)), 0.825, 6),
    "bead": (ball(0.5, 0.5, 0.5, 0.5) - pipe("y", 0.3), PI * 0.8**3 / 6, 1.28 * PI),
    "two balls": (ball(0.35, 0.4, 0.5, 0.3) | ball(0.59, 0.58, 0.5, 0.3), 0.06075 * PI, 0.54 * PI),
    "cross": (pipe("x", 0.3) | pipe("z", 0.3), 0.18 * PI - 0.144, 1.56 * PI - 1.44),
    "extrusion": (regular(4).extrude(z=(0, 1)), 0.18, 0.36 + 1.2 * 2**0.5),
}


@pytest.mark.parametrize("name", PLANES)
@pytest.mark.parametrize("cuts", [[0, 1], [0, 0.3, 0.4, 0.5, 1], [0, 0.137, 0.6021, 1]])
def test_plane_rules_are_exact_however_the_boxes_fall(name, cuts):
    domain, area, length = PLANES[name]
    assert totals(domain, [cuts] * 2, 12) == pytest.approx((area, length, 0), abs=1e-12)


@pytest.mark.parametrize("name", SOLIDS)
def test_rules_in_space_have_six_digits(name):
    domain, volume, area = SOLIDS[name]
    assert totals(domain, [[0, 0.5, 1], [0, 0.3, 1], [0, 0.6173, 1]], 8) == pytest.approx(
        (volume, area, 0), abs=1e-6
    )


GRID = st.integers(0, 10).map(lambda n: 0.1 * n)
SHAPES = st.one_of(
    st.builds(lambda x, y, r: disk(x, y, 0.1 + r / 2), GRID, GRID, GRID),
    st.builds(lambda x, y, w, h: jp.Box(x=(x, x + 0.1 + w), y=(y, y + 0.1 + h)), GRID, GRID, GRID, GRID),
    st.builds(lambda x, y, w: jp.Polygon({"x": [x, x + 0.3, x + w], "y": [y, y, y + 0.4]}), GRID, GRID, GRID),
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(SHAPES, st.booleans()), min_size=1, max_size=5))
def test_shapes_that_touch_and_overlap_close_up(steps):
    domain = jp.Box(x=(-0.7, 0.5), y=(-0.7, 1))
    for shape, add in steps:
        domain = domain | shape if add else domain - shape
    whole, parts = (totals(domain, [cuts] * 2, 16) for cuts in ([-0.7, 2.1], [-0.7, 0.2, 0.5, 0.7, 2.1]))
    assert parts == pytest.approx((*whole[:2], 0), abs=1e-10)
    share = domain.contains(
        {"x": np.linspace(-0.7, 2.1, 301)[:, None], "y": np.linspace(-0.7, 2.1, 302)}
    ).mean()
    assert whole[0] == pytest.approx(share * 2.8**2, abs=0.06)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e7, 0), (1e-3, 40.0)])
def test_units_and_offsets_change_nothing(unit, offset):
    ends = offset, offset + unit
    domain = jp.Box(x=ends, y=ends) - disk(offset + unit, offset, unit)
    rule = q.volume_rule(domain, [offset] * 2, [offset + unit] * 2, 10)
    assert rule.weights.sum() / unit**2 == pytest.approx(1 - PI / 4, abs=1e-10)


def test_each_axis_may_have_its_own_unit():
    wedge = jp.Polygon({"x": [0, 1e-9, 0], "t": [0, 0, 1e6]}) - jp.Box(x=(0, 5e-10), t=(0, 5e5))
    assert q.volume_rule(wedge, [0, 0], [1e-9, 1e6], 4).weights.sum() == pytest.approx(2.5e-4, rel=1e-12)


@pytest.mark.parametrize(
    ("domain", "corner", "share", "edge"),
    [
        (PLANES["notch"][0], (0.3, 0.5), 3 / 4, 2),
        (SQUARE - disk(1, 0.5, 0.25), (0.75, 0.5), 1 / 2, 2),
        (SQUARE - disk(1, 0.5, 0.25), (1, 0.75), 1 / 4, 2),
        (regular(4), (0.8, 0.5), 1 / 4, 2 * 2**0.5),
        (SOLIDS["notch"][0], (0.5, 0.3, 0.5), 7 / 8, 3),
        (CUBE - ball(1, 0.5, 0.5, 0.25), (1, 0.75, 0.5), 1 / 4, 4),
    ],
)
def test_a_box_a_billionth_of_the_domain_sees_its_corner(domain, corner, share, edge):
    half, dimension = 1e-9, len(corner)
    quarters = [np.transpose(box) for box in product(*([(c - half, c), (c, c + half)] for c in corner))]
    for boxes in [(np.subtract(corner, half), np.add(corner, half))], quarters:
        volume = sum(q.volume_rule(domain, *box, 4).weights.sum() for box in boxes)
        length = sum(
            rule.weights.sum() for box in boxes for rule in q.boundary_rules(domain, *box, 4).values()
        )
        assert volume / (2 * half) ** dimension == pytest.approx(share, rel=1e-4)
        assert length / half ** (dimension - 1) == pytest.approx(edge, rel=1e-4)


@pytest.mark.parametrize(
    ("domain", "low", "high", "order", "most"),
    [
        (SQUARE - disk(0.5, 0.5, 0.25), (0.6, 0.6), (0.8, 0.85), 14, 3),
        (disk(0.5, 0.5, 0.5), (0.5, 0.5), (1, 1), 14, 3),
        (PLANES["sliver"][0], (0, 0), (1, 1), 6, 2),
        (SQUARE - regular(400), (0.5, 0.5), (0.9, 0.9), 14, 10),
        (CUBE - ball(0.5, 0.5, 0.5, 0.25), (0.6, 0.55, 0.6), (0.75, 0.7, 0.75), 7, 4),
    ],
)
def test_few_points_determine_a_polynomial_all_over_the_piece(domain, low, high, order, most):
    rule, fine = (q.volume_rule(domain, low, high, n) for n in (order, 2 * order))
    start, end = q.extent(domain, low, high)
    powers = [p for p in product(range(order - 1), repeat=len(low)) if sum(p) <= order - 2]

    def basis(rule):
        tables = legendre.legvander(2 * (rule.points - start) / (end - start) - 1, order - 2)
        return np.sqrt(rule.weights)[:, None] * tables[:, range(len(low)), powers].prod(axis=2)

    _, sizes, directions = np.linalg.svd(basis(fine), full_matrices=False)
    seen = sizes > 1e-11 * sizes[0]
    gains = np.linalg.svd(basis(rule) @ directions[seen].T / sizes[seen], compute_uv=False)
    assert len(rule) <= most * order ** len(low) and gains.min() > 0.7 and gains.max() < 1.3


def test_a_full_box_has_the_tensor_rule_in_c_order():
    rule = q.volume_rule(PLANES["notch"][0] * jp.Box(t=(0, 2)), [0, 0, 1], [0.3, 1, 1], (2, 3, 5))
    (x, u), (y, v) = legendre.leggauss(2), legendre.leggauss(3)
    assert rule.full and rule.normals is None
    np.testing.assert_allclose(rule.points, [(0.15 * (a + 1), (b + 1) / 2, 1) for a in x for b in y])
    np.testing.assert_allclose(rule.weights, 0.075 * np.outer(u, v).ravel())


@pytest.mark.parametrize("extra", [{}, {"z": (0, 1)}])
def test_a_flat_window_takes_its_sides(extra):
    notch = jp.Box(x=(0.1 + 0.2, 1), y=(0.5, 1), name="notch", **({"z": (0, 0.5)} if extra else {}))
    domain = jp.Box(x=(0, 1), y=(0, 1), **extra) - notch
    low, high = [0.3, 0, 0][: 2 + len(extra)], [0.3, 1, 0.5][: 2 + len(extra)]
    depth = 0.5 if extra else 1
    sizes = [
        q.volume_rule(domain, low, high, 3, sides).weights.sum()
        for sides in ("both", "below", "above", "either")
    ]
    assert sizes == pytest.approx(depth * np.array([0.5, 1, 0.5, 1]))
    ((name, rule),) = q.boundary_rules(domain, low, high, 3).items()
    assert (
        name == "notch" and rule.weights.sum() == pytest.approx(depth / 2) and (rule.normals[:, 0] == 1).all()
    )


def test_the_ends_of_a_range_are_points_of_weight_one():
    rods = jp.Box(x=(0, 1)) | jp.Box(x=(2, 3), name="far")
    rules = q.boundary_rules(rods, [1], [3], 4)
    assert list(rules) == ["far"] and rules["far"].points.ravel().tolist() == [2, 3]
    assert rules["far"].weights.tolist() == [1, 1] and rules["far"].normals.ravel().tolist() == [-1, 1]


def test_extents_are_tight():
    np.testing.assert_allclose(q.extent(disk(0, 0, 1), [0.6, -2], [2, 2]), [[0.6, -0.8], [1, 0.8]])
    np.testing.assert_allclose(
        q.extent(ball(0, 0, 0, 1), [0.6, -2, 0], [2, 2, 2]), [[0.6, -0.8, 0], [1, 0.8, 0.8]]
    )
    assert q.extent(disk(0, 0, 1), [1, -1], [2, 1]) is None
    assert q.extent(ball(0, 0, 0, 1), [0.6, 0.6, 0.6], [1, 1, 1]) is None


def test_flats_and_corners_are_those_of_the_result():
    domain = PLANES["abutting"][0] | jp.Box(x=(0.1, 0.2), y=(0.1, 0.2))
    flats = q.flats(domain * jp.Box(t=(0, 2)))
    assert {name: list(values) for name, values in flats.items()} == {
        "x": [0, 0.3, 1],
        "y": [0, 0.5, 1],
        "t": [0, 2],
    }
    assert sorted(corner.angle / PI for corner in q.corners(domain)) == pytest.approx([0.5] * 5 + [1.5])
    assert [corner.angle for corner in q.corners(PLANES["crescent"][0])] == [0, 0]
    assert not q.corners(regular(400))
    assert list(q.flats(SOLIDS["blind hole"][0])["z"]) == pytest.approx([0, 0.3, 1])


def test_time_is_taken_out_only_of_a_product():
    time = jp.Box(t=(0, 2))
    domain = jp.Box(t=(0, 2), x=(0, 1), y=(0, 1)) - disk(0.5, 0.5, 0.2, "hole") * time
    space = q.without(domain, "t")
    assert space.coordinates == ("x", "y") and space.boundaries == (*SQUARE.boundaries, "hole")
    assert q.without(SQUARE * time - disk(0.5, 0.5, 0.2) * jp.Box(t=(0, 1)), "t") is None
    assert q.without(jp.Polygon({"x": [0, 1, 0], "t": [0, 0, 1]}), "t") is None


def test_a_ball_in_five_coordinates_has_no_rules():
    domain = jp.Disk(dict.fromkeys("vwxyz", 0), 1)
    assert not q.supports(domain) and q.supports(jp.Box(**dict.fromkeys("vwxyz", (0, 1))))
    with pytest.raises(ValueError, match="at most three"):
        q.volume_rule(domain, [0] * 5, [1] * 5, 2)
