import math
import re

import numpy as np
import pytest

import jaxpde as jp
from jaxpde.geometry.meshing import mesh_of, netgen
from tests.geometry.measuring import meshed, saved

occ = pytest.importorskip("netgen.occ")
PI = math.pi


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    plate = occ.Box((0, 0, 0), (40, 20, 10)) - occ.Cylinder((10, 10, -1), occ.Z, 4, 12)
    plate.solids.name, plate.faces.Min(occ.X).name = "steel", "root"
    chip = occ.Box((25, 5, 10), (35, 15, 12))
    path = tmp_path_factory.mktemp("cad") / "a part.STEP"
    occ.Compound([plate, chip]).WriteStep(str(path))
    return jp.read_domain(path, scale=1e-3)


def test_an_assemblys_solids_are_glued_regions_and_open_without_netgen(assembly, monkeypatch):
    monkeypatch.setattr(netgen, "is_installed", lambda: False)
    domain = assembly.named(bore=lambda at: np.hypot(at.x - 0.01, at.y - 0.01) < 0.0041)
    found = meshed(domain)
    assert list(domain.regions) == ["steel", "solid_2"] and domain.bounds["z"] == (0, 0.012)
    assert [found[key] for key in (0, 1, "root", "bore")] == pytest.approx(
        [(8000 - 160 * PI) * 1e-9, 2e-7, 2e-4, 80e-6 * PI], rel=2e-5
    )
    assert domain.regions["steel"].measure("joint with solid_2") == pytest.approx(1e-4)
    assert sum(map(domain.measure, domain.boundaries)) == pytest.approx((2880 + 48 * PI) * 1e-6, rel=1e-5)
    angles = np.linspace(0, 2 * PI, 50)
    on_bore = {"x": 0.01 + 0.004 * np.cos(angles), "y": 0.01 + 0.004 * np.sin(angles), "z": 0.003, "t": 0.5}
    assert saved(domain * jp.Box(t=(0, 1))).contains(on_bore).all()


def test_instances_of_a_product_are_placed_and_take_its_name(tmp_path):
    brick = occ.Box((0, 0, 0), (1, 1, 1))
    brick.faces.Max(occ.Z).name = "top"
    brick.WriteStep(str(path := tmp_path / "wall.step"))
    text = re.sub(r"Open CASCADE STEP translator[^']*", "Brick", path.read_text())
    product, shape, frame, units = (
        re.search(rf"(#\d+) = {kind}", text)[1]
        for kind in (
            r"PRODUCT_DEFINITION\(",
            "ADVANCED_BREP",
            "AXIS2_PLACEMENT_3D",
            r"\( GEOMETRIC_REPRESENTATION_CONTEXT\(3",
        )
    )
    contexts = [re.search(rf"(#\d+) = {kind}_CONTEXT", text)[1] for kind in ("PRODUCT", "PRODUCT_DEFINITION")]
    more = f"""#900 = PRODUCT('Wall','Wall','',({contexts[0]}));
        #901 = PRODUCT_DEFINITION_FORMATION('','',#900);
        #902 = PRODUCT_DEFINITION('design','',#901,{contexts[1]});
        #903 = PRODUCT_DEFINITION_SHAPE('','',#902);
        #904 = SHAPE_REPRESENTATION('',({frame},#911,#921),{units});
        #905 = SHAPE_DEFINITION_REPRESENTATION(#903,#904);"""
    for k, x in (91, 2.0), (92, 3.0):
        more += f"""#{k}0 = CARTESIAN_POINT('',({x},0.,0.)); #{k}1 = AXIS2_PLACEMENT_3D('',#{k}0,$,$);
            #{k}2 = ITEM_DEFINED_TRANSFORMATION('','',{frame},#{k}1);
            #{k}3 = (REPRESENTATION_RELATIONSHIP('','',{shape},#904)
            REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION(#{k}2) SHAPE_REPRESENTATION_RELATIONSHIP());
            #{k}4 = NEXT_ASSEMBLY_USAGE_OCCURRENCE('{k}','','',#902,{product},$);
            #{k}5 = PRODUCT_DEFINITION_SHAPE('','',#{k}4);
            #{k}6 = CONTEXT_DEPENDENT_SHAPE_REPRESENTATION(#{k}3,#{k}5);"""
    head, end, tail = text.rpartition("ENDSEC;")
    path.write_text(head + more + end + tail)
    domain = jp.read_domain(path)
    assert domain.bounds["x"] == (2, 4) and list(domain.regions) == ["Brick"]
    assert (meshed(domain)[0], domain.measure("top")) == pytest.approx((2, 2))


def test_shapes_and_regions_cut_a_part_exactly(assembly):
    domain = assembly - jp.Cylinder({"x": 0.03, "y": 0.01}, 0.002, "via", z=(-1, 1))
    found = meshed(domain)
    assert [found[key] for key in (1, "via", "root")] == pytest.approx(
        [(200 - 8 * PI) * 1e-9, 48e-6 * PI, 2e-4], rel=1e-4
    )
    found = meshed(assembly, {"all": assembly, "end": jp.Box(x=(0.038, 1))})
    assert (found[1], found["root"]) == pytest.approx((4e-7, 2e-4))


def test_a_face_is_a_plane_domain(tmp_path):
    quarter = occ.Ellipse(occ.gp_Ax2d((0, 0), (1, 0)), 2, 1).Face() * occ.Rectangle(3, 3).Face()
    quarter.WriteBrep(str(tmp_path / "a.brep"))
    domain = jp.read_domain(tmp_path / "a.brep", coordinates="rz").named(axis=lambda at: at.r < 1e-9)
    assert domain.coordinates == ("r", "z") and not domain.regions and len(domain.boundaries) == 3
    assert (meshed(domain)[0], domain.measure("axis")) == pytest.approx((PI / 2, 1), rel=1e-8)
    assert meshed(domain - jp.Disk({"r": 0, "z": 0}, 0.5))[0] == pytest.approx(PI / 2 - PI / 16, rel=1e-6)


def test_a_thin_walled_part_stays_coarse(tmp_path):
    (occ.Cylinder((0, 0, 0), occ.Z, 50, 100) - occ.Cylinder((0, 0, 0), occ.Z, 48, 100)).WriteStep(
        str(tmp_path / "a.stp")
    )
    domain = jp.read_domain(tmp_path / "a.stp")
    assert meshed(domain)[0] == pytest.approx(19600 * PI, rel=1e-5) and len(mesh_of(domain, {})) < 5000


def open_box():
    return occ.Sew(list(occ.Box((0, 0, 0), (1, 1, 1)).faces)[1:])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (open_box, "neither close"),
        (lambda: occ.Solid(open_box().shells[0]), "not closed"),
        (lambda: occ.Compound([occ.Box((0, 0, 0), (2, 2, 2)), occ.Box((1, 1, 1), (3, 3, 3))]), "overlap"),
        (None, "no BREP file"),
    ],
)
def test_a_broken_part_is_refused_with_its_cause(shape, message, tmp_path):
    (tmp_path / "a.brep").write_text("not a part")
    if shape:
        shape().WriteBrep(str(tmp_path / "a.brep"))
    with pytest.raises(ValueError, match=message):
        jp.read_domain(tmp_path / "a.brep")
