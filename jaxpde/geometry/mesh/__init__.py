"""Meshes of curved simplices: their shape, their refinement, and the cell that holds a point."""

from jaxpde.geometry.mesh.mesh import INSIDE, Facets, Mesh

__all__ = ["INSIDE", "Facets", "Mesh"]
