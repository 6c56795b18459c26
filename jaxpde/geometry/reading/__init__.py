"""Domains from CAD files, mesh files and Shapely outlines."""

from jaxpde.geometry.reading.reading import read_domain

__all__ = ["read_domain"]
