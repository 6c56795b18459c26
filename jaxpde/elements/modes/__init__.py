"""Elements for `jp.modes`."""

from jaxpde.elements.modes.beams import as_second_order, without_curvatures
from jaxpde.elements.modes.scheme import ElementModes, why_no_modes

__all__ = ["ElementModes", "as_second_order", "why_no_modes", "without_curvatures"]
