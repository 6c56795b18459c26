import json

import numpy as np
import pytest

import jaxpde as jp
from jaxpde.geometry import quadrature
from jaxpde.geometry.descriptions import from_description
from jaxpde.geometry.regions import joint, locate, split

SINK, CHIP = jp.Box(x=(0, 1), y=(0, 0.3)), jp.Box(x=(0.3, 0.6), y=(0.1 + 0.2, 0.5), name="lid")
VIA = jp.Disk({"x": 0.5, "y": 0.3}, 0.05)
CUBE = jp.Box(x=(0, 1), y=(0, 1), z=(0, 1))


def volume(domain):
    return quadrature.volume_rule(domain, *np.transpose(list(domain.bounds.values())), 8).weights.sum()


def test_later_shapes_hold_and_joints_are_named_by_the_neighbour():
    parts = split((SINK | CHIP) * jp.Box(t=(0, 2)), {"sink": SINK, "chip": CHIP, "via": VIA})
    half = np.pi * 0.05**2 / 2
    assert [volume(part) / 2 for part in parts.values()] == pytest.approx([0.3 - half, 0.06 - half, 2 * half])
    chip = quadrature.without(from_description(json.loads(json.dumps(parts["chip"].describe()))), "t")
    lengths = {name: chip.measure(name) for name in chip.boundaries}
    assert lengths == pytest.approx({"lid": 0.7, joint("sink"): 0.2, joint("via"): 0.05 * np.pi})


def test_a_joints_normals_point_to_the_neighbour():
    shapes = {
        "low": CUBE,
        "high": jp.Box(z=(0.6, 100)),
        "core": jp.Disk({"x": 0.5, "y": 0.5, "z": 0.5}, 0.25),
    }
    parts = split(CUBE, shapes)
    assert sum(map(volume, parts.values())) == pytest.approx(1, abs=1e-6)
    assert parts["low"].measure(joint("core")) == pytest.approx(2 * np.pi * 0.25 * 0.35, rel=1e-6)
    for own, part in enumerate(parts.values()):
        assert (locate(parts, part.sample(100)) == own).all()
        for other, name in enumerate(parts):
            if other != own:
                points, normals = part.sample_boundary(joint(name), 50)
                assert (locate(parts, points - 1e-6 * normals) == own).all()
                assert (locate(parts, points + 1e-6 * normals) == other).all()


def test_every_point_is_located():
    parts = split(SINK | CHIP, {"sink": SINK, "chip": CHIP})
    assert locate(parts, {"x": [0, 0.6, 1 + 1e-8, 0.45], "y": [0, 0.5, 0.3, 9]}).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ({"sink": SINK}, r"No region covers the domain at x=0\.[345]"),
        ({"a": jp.Box(x=(0, 0.5)), "b": jp.Box(x=(0.5 + 1e-9, 1))}, "No region covers the domain at x=0.5"),
        ({"via": VIA, "all": SINK | CHIP}, "'via'.* is empty"),
        ({"all": jp.Box(z=(0, 1))}, "coordinate 'z'"),
        ({"all": "chip"}, "must be a shape"),
    ],
)
def test_regions_that_do_not_fit_are_refused(regions, message):
    with pytest.raises(ValueError, match=message):
        split(SINK | CHIP, regions)
