"""A problem as a list of terms, each a few residuals at one point that ought to vanish."""

from jaxpde.physics.terms.kinds import Boundary, Equation, Joint, Pin, Readings, Seam, Total
from jaxpde.physics.terms.term import EQUATION, OBSERVATIONS, Term, share_points

__all__ = [
    "EQUATION",
    "OBSERVATIONS",
    "Boundary",
    "Equation",
    "Joint",
    "Pin",
    "Readings",
    "Seam",
    "Term",
    "Total",
    "share_points",
]
