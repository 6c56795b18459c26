"""Make again the stored references of the targets, each at two resolutions to measure its own error."""

import argparse
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from benchmarks.solving.scoring import Sample

SAMPLES = Path(__file__).parent / "samples"
Maker = Callable[[bool], Sample]


class Line:
    """Spectral elements between `knots`, with a diagonal mass."""

    def __init__(self, knots: np.ndarray, degree: int) -> None:
        highest = legendre.Legendre.basis(degree)
        unit = np.r_[-1, highest.deriv().roots(), 1]
        self.knots, self.degree, self.half = knots, degree, np.diff(knots) / 2
        self.to_modes = np.linalg.inv(legendre.legvander(unit, degree))
        self.slopes = legendre.legval(unit, legendre.legder(self.to_modes)).T
        self.weights = 2 / (degree * (degree + 1) * highest(unit) ** 2)
        self.index = degree * np.arange(len(self.half))[:, None] + np.arange(degree + 1)
        self.nodes = np.empty(self.index.max() + 1)
        self.nodes[self.index] = knots[:-1, None] + self.half[:, None] * (unit + 1)

    def mass(self, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """The diagonal. Here and in `stiffness`, `factors` has one number for each element."""
        return np.bincount(self.index.ravel(), np.outer(factors * self.half, self.weights).ravel())

    def stiffness(self, factors: np.ndarray | float = 1.0) -> sparse.csr_array:
        blocks = (factors / self.half)[:, None, None] * ((self.slopes.T * self.weights) @ self.slopes)
        rows, columns = np.broadcast_arrays(self.index[:, :, None], self.index[:, None, :])
        return sparse.csr_array((blocks.ravel(), (rows.ravel(), columns.ravel())))

    def at(self, x: np.ndarray) -> np.ndarray:
        """The matrix from values at the nodes to those at `x`."""
        element = np.clip(np.searchsorted(self.knots, x) - 1, 0, len(self.half) - 1)
        unit = (x - self.knots[element]) / self.half[element] - 1
        matrix = np.zeros((len(x), len(self.nodes)))
        np.put_along_axis(
            matrix, self.index[element], legendre.legvander(unit, self.degree) @ self.to_modes, 1
        )
        return matrix


def allen_cahn(fine: bool) -> Sample:
    """The solution is even, so half the period has insulated ends. Elements shrink to the start's kink."""
    from scipy.integrate import solve_ivp

    line = Line(np.r_[np.linspace(0, 0.98, 50), 1 - 0.02 / 2 ** np.arange(1, 5), 1], 20 if fine else 16)
    diffusion = sparse.diags_array(-1e-4 / line.mass()) @ line.stiffness()
    x, t = (np.arange(480) + 0.382) / 240 - 1, np.arange(1, 65) / 64
    path = solve_ivp(
        lambda t, u: diffusion @ u + 5 * u * (1 - u * u),
        (0, 1),
        line.nodes**2 * np.cos(np.pi * line.nodes),
        "Radau",
        t,
        jac=lambda t, u: (diffusion + sparse.diags_array(5 - 15 * u * u)).tocsc(),
        rtol=1e-12 if fine else 1e-11,
        atol=1e-14 if fine else 1e-13,
    )
    return Sample({"x": x[:, None], "t": t}, {"u": line.at(np.abs(x)) @ path.y})


def main(description: str | None, makers: Mapping[str, Maker], folder: Path) -> None:
    """A sample's error is its distance from the coarser one, which overstates it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(makers)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(makers):
        parser.error(f"there is no reference {unknown.pop()!r}; choose from {', '.join(makers)}")
    for name in names or makers:
        began, coarse, fine = time.process_time(), makers[name](False), makers[name](True)
        error = fine.distance(coarse.values)
        replace(fine, error=error).save(folder / f"{name}.npz")
        print(f"{name}: own error {error:.1e}, in {time.process_time() - began:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main(__doc__, {"allen_cahn": allen_cahn}, SAMPLES)
