"""Domains from mesh files and Shapely outlines. The shape and the names are kept, not the elements."""

from jaxpde.geometry.meshes.reading import read_domain

__all__ = ["read_domain"]
