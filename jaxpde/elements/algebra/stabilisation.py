"""Terms that keep coarse cells from ringing, and vanish as the mesh comes to hold the solution."""

import math
from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.elements.algebra.spaces import moments, shapes
from jaxpde.geometry.mesh import simplex


def stabilisation(
    slopes: Any, degree: int, pressures: tuple[int, ...]
) -> Float[np.ndarray, "cells nodes nodes m"]:
    """A matrix for each cell and field, from the interior's slopes (m, 1+d, m, 1+d, cells), summed over it.

    Where transport outweighs diffusion across a cell, the highest modes of the derivative along the wind are
    damped. At degree one, where a pressure cannot be a degree lower, its slopes within a cell are damped.
    """
    dimension, own = slopes.shape[1] - 1, np.einsum("mambc->cmab", slopes)
    winds, diffusion = own[..., 0, 1:] - own[..., 1:, 0], own[..., 1:, 1:]
    rates = np.abs(winds).sum(axis=-1) + np.abs(winds.sum(axis=-1))
    spreading = np.einsum("cma,cmab,cmb->cm", winds, diffusion, winds)
    inverse_peclet = 8 * degree * spreading / (rates**3 + 1e-300)
    strengths = (1 - inverse_peclet).clip(0) / (degree * rates + 1e-300)
    factors = strengths[..., None, None] * winds[..., None] * winds[..., None, :]
    found = np.einsum("cmab,aibj->cijm", factors, _highest_modes(dimension, degree), optimize=True)
    mass = moments(dimension, 1)[0, :, 0] - (dimension + 1.0) ** -2
    for pressure in pressures if degree == 1 else ():
        coupling = np.einsum("mac,mac->cm", slopes[pressure, 0, :, 1:], slopes[:, 1:, pressure, 0])
        stiffness = np.einsum("cmaa->cm", diffusion) / dimension + rates / 4
        size = np.sum(coupling / np.where(stiffness > 0, stiffness, np.inf), axis=1) / dimension
        found[..., pressure] = -size[:, None, None] * mass
    return found


@cache
def _highest_modes(dimension: int, degree: int) -> Float[np.ndarray, "d nodes d nodes"]:
    """The mean products of the shape functions' derivatives, less the parts of those of a lower degree."""
    points, weights = simplex.quadrature(dimension, 2 * degree)
    roots = np.sqrt(weights * math.factorial(dimension))[:, None]
    slopes = roots * shapes(points, degree)[1:]
    if degree > 1:
        lower = np.linalg.qr(roots * simplex.bernstein(points, degree - 2))[0]
        slopes -= lower @ (lower.T @ slopes)
    return np.einsum("aqi,bqj->aibj", slopes, slopes)
