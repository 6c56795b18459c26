"""Gauss rules on the part of an axis-aligned box that lies in a domain, and on the boundaries within it."""

from jaxpde.geometry.quadrature.factors import supports, without
from jaxpde.geometry.quadrature.gauss import Rule
from jaxpde.geometry.quadrature.rules import (
    Corner,
    boundary_rules,
    corners,
    extent,
    flats,
    is_full,
    volume_rule,
)

__all__ = [
    "Corner",
    "Rule",
    "boundary_rules",
    "corners",
    "extent",
    "flats",
    "is_full",
    "supports",
    "volume_rule",
    "without",
]
