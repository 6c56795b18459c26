"""Simulate plate_probes.csv without a network: a harmonic series about the hole, fitted to the edges."""

from pathlib import Path

import numpy as np

CONDUCTIVITY, TRANSFER, PIPE, WATER, NOISE = 45.0, 250.0, 400.0, 293.0, 0.1
CENTER, RADIUS, CORNERS = 0.06 + 0.05j, 0.02, np.array([0, 0.2, 0.2 + 0.1j, 0.1j])
PROBES = 1e-3 * np.array(
    [15 + 20j, 20 + 85j, 60 + 90j, 100 + 50j, 110 + 10j, 140 + 80j, 170 + 30j, 195 + 60j]
)


def harmonics(z):
    """Functions that solve Laplace's equation outside the hole, at the points z = x + iy."""
    powers = [((z - 0.1 - 0.05j) / 0.11) ** n for n in range(1, 60)]
    poles = [(RADIUS / (z - CENTER)) ** n for n in range(1, 20)]
    series = np.column_stack(powers + poles)
    return np.column_stack([np.ones(len(z)), np.log(np.abs(z - CENTER)), series.real, series.imag])


def temperature(z):
    along, sides = (np.arange(300) + 0.5) / 300, np.roll(CORNERS, -1) - CORNERS
    rim = CENTER + RADIUS * np.exp(2j * np.pi * along)
    edge = (CORNERS[:, None] + sides[:, None] * along).ravel()
    outward = 1e-6 * np.repeat(-1j * sides / np.abs(sides), len(along))
    slopes = (harmonics(edge + outward) - harmonics(edge - outward)) / 2e-6
    matrix = np.vstack([harmonics(rim), harmonics(edge) + CONDUCTIVITY / TRANSFER * slopes])
    wanted = np.r_[np.full(len(rim), PIPE), np.full(len(edge), WATER)]
    return harmonics(z) @ np.linalg.lstsq(matrix, wanted)[0]


if __name__ == "__main__":
    readings = temperature(PROBES) + NOISE * np.random.default_rng(0).normal(size=len(PROBES))
    rows = [f"{z.real:.3f},{z.imag:.3f},{value:.2f}\n" for z, value in zip(PROBES, readings, strict=True)]
    Path(__file__).with_suffix(".csv").write_text("x (m),y (m),T (K)\n" + "".join(rows), encoding="utf-8")
