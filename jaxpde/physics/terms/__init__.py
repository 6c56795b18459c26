"""A problem as a list of terms, each a few residuals at one point that ought to vanish."""

from jaxpde.physics.terms.kinds import EQUATION, OBSERVATIONS, Boundary, Equation, Readings, Seam, Term

__all__ = ["EQUATION", "OBSERVATIONS", "Boundary", "Equation", "Readings", "Seam", "Term"]
