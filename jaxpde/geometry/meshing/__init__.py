"""From a domain to its first, coarse mesh."""

from jaxpde.geometry.meshing.meshing import mesh_of, why_no_mesh

__all__ = ["mesh_of", "why_no_mesh"]
