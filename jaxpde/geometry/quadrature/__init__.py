"""Gauss rules on the part of an axis-aligned box that lies in a domain, and on the boundaries within it.

A domain is first split into factors, such as a plate and a range of time. In two coordinates, the shapes'
edges are cut where they meet to give one outline. Within a box that bounds a few cells, and each gets lines
of Gauss points from its floor to its roof. In three, a plane sweeps through the box and a line through the
plane, and both stop wherever surfaces meet or turn away, so that a thin feature is not stepped over.
"""

from jaxpde.geometry.quadrature.factors import has_rules, supports, without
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
    "has_rules",
    "is_full",
    "supports",
    "volume_rule",
    "without",
]
