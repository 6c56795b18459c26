"""Writes the meshes in this folder. It needs the gmsh package: python make.py"""

from contextlib import contextmanager
from pathlib import Path

import gmsh

HERE = Path(__file__).parent
occ = gmsh.model.occ


@contextmanager
def mesh(name, dimension, version, order=1, size=0.6, binary=False):
    gmsh.initialize()
    options = {"MeshSizeMax": size, "MeshSizeMin": size, "MshFileVersion": version, "ElementOrder": order}
    for option, value in (options | {"Binary": binary}).items():
        gmsh.option.setNumber(f"Mesh.{option}", value)
    gmsh.option.setNumber("General.Terminal", 0)
    yield
    gmsh.model.mesh.generate(dimension)
    gmsh.write(str(HERE / name))
    gmsh.finalize()


def group(name, dimension, low=(-9, -9, -9), high=(9, 9, 9)):
    occ.synchronize()
    found = gmsh.model.getEntitiesInBoundingBox(
        *(x - 1e-5 for x in low), *(x + 1e-5 for x in high), dimension
    )
    gmsh.model.addPhysicalGroup(dimension, [tag for _, tag in found], name=name)


def plate():
    """2 by 1, with a hole of radius 0.3 in the left half, and a right half of another material."""
    left, _ = occ.cut([(2, occ.addRectangle(0, 0, 0, 1, 1))], [(2, occ.addDisk(0.5, 0.5, 0, 0.3, 0.3))])
    occ.fragment(left, [(2, occ.addRectangle(1, 0, 0, 1, 1))])
    group("left", 1, high=(0, 1, 0))
    group("hole", 1, (0.2, 0.2, 0), (0.8, 0.8, 0))
    group("steel", 2, high=(1, 1, 0))
    group("copper", 2, low=(1, 0, 0))


def angle():
    """An L with arms of 2 by 0.5, 1 deep along y, a fillet of 0.5 and a hole of 0.25 through each arm."""
    solid = [(3, occ.addBox(0, 0, 0, 2, 1, 2))]
    away = [
        occ.addBox(1, 0, 0.5, 1, 1, 2),
        occ.addBox(0.5, 0, 1, 2, 1, 1),
        occ.addCylinder(1, 0, 1, 0, 1, 0, 0.5),
    ]
    away += [occ.addCylinder(1.5, 0.5, 0, 0, 0, 0.5, 0.25), occ.addCylinder(0, 0.5, 1.5, 0.5, 0, 0, 0.25)]
    occ.cut(solid, [(3, tag) for tag in away])
    group("back", 2, high=(0, 1, 2))
    group("bolt", 2, (1.25, 0.25, 0), (1.75, 0.75, 0.5))
    group("body", 3)


def stack():
    """A pyramid of height 0.9 on a unit cube."""
    cube = occ.addBox(0, 0, 0, 1, 1, 1)
    base = [occ.addPoint(x, y, 1) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]]
    tip = occ.addPoint(0.4, 0.3, 1.9)
    rim = [occ.addLine(base[k], base[(k + 1) % 4]) for k in range(4)]
    ribs = [occ.addLine(point, tip) for point in base]
    loops = [rim] + [[rim[k], ribs[(k + 1) % 4], -ribs[k]] for k in range(4)]
    faces = [occ.addPlaneSurface([occ.addCurveLoop(loop)]) for loop in loops]
    occ.fragment([(3, cube)], [(3, occ.addVolume([occ.addSurfaceLoop(faces)]))])
    group("floor", 2, high=(1, 1, 0))
    group("house", 3, high=(1, 1, 1))
    group("roof", 3, low=(0, 0, 1))


if __name__ == "__main__":
    with mesh("plate-2.2.msh", 2, 2.2, size=0.25):
        plate()
    with mesh("plate-4.1-second-order.msh", 2, 4.1, order=2, size=0.3):
        plate()
    with mesh("angle-4.1-second-order.msh", 3, 4.1, order=2, binary=True):
        angle()
    with mesh("stack-2.2.msh", 3, 2.2):
        stack()
