"""Where to put the lines of a rule in the unit cube, so that between two breaks all is smooth."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxpde.geometry.primitives.outline import ragged
from jaxpde.geometry.quadrature.gauss import Orders, gauss, rooted
from jaxpde.geometry.quadrature.scene import Scene

# Turns a pair of whole numbers into an angle that no other pair has.
_MIX = np.sqrt([2.0, 3.0])


class Runs(NamedTuple):
    """Stretches of lines, and at each end a number for the surface there: twice its row, plus its branch."""

    line: np.ndarray
    start: np.ndarray
    end: np.ndarray
    surfaces: np.ndarray


Probe = Callable[[np.ndarray, np.ndarray], Runs]


class Bands(NamedTuple):
    """Ranges of y in slices, or of z, within which the picture is the same.

    `mass` is how much lies across the band, and `low` and `high` bound it. Equal `signature` means equal
    picture. `marks` says which round surfaces (in a slice) or curves (along z) bear on the band.
    """

    group: np.ndarray
    start: np.ndarray
    end: np.ndarray
    mass: np.ndarray
    low: np.ndarray
    high: np.ndarray
    signature: np.ndarray
    marks: np.ndarray

    def merged(self) -> tuple["Bands", np.ndarray, np.ndarray]:
        """Alike neighbours as one band, and no empty ones; also the first and last old band of each."""
        fresh = np.ones(len(self.group), bool)
        fresh[1:] = (self.group[1:] != self.group[:-1]) | (self.signature[1:] != self.signature[:-1])
        first = np.flatnonzero(fresh)
        last = np.append(first[1:], len(fresh)) - 1
        width = self.end - self.start
        mass = np.add.reduceat(self.mass * width, first) / np.add.reduceat(width, first)
        low, high = np.minimum.reduceat(self.low, first), np.maximum.reduceat(self.high, first)
        marks = np.logical_or.reduceat(self.marks, first)
        bands = (
            self.group[first],
            self.start[first],
            self.end[last],
            mass,
            low,
            high,
            self.signature[first],
            marks,
        )
        return Bands(*(column[mass > 0] for column in bands)), first[mass > 0], last[mass > 0]

    def counts(self, order: int) -> np.ndarray:
        """Fewer points for a band that shares the work of fixing a polynomial with others that cover it."""
        first = np.searchsorted(self.group, self.group)
        own, rank = ragged(np.searchsorted(self.group, self.group, "right") - first)
        other = first[own] + rank
        overlap = np.minimum(self.high[own], self.high[other]) - np.maximum(self.low[own], self.low[other])
        cover = (overlap.clip(0) / (self.high - self.low)[own]).min(axis=1)
        cover = np.minimum(cover, self.mass[other] / self.mass[own])
        width = self.end - self.start
        share = width / np.bincount(own, width[other] * cover, len(width))
        return np.minimum(order, np.ceil(order * np.sqrt(share) + np.where(share > 1e-4, 1, 0))).astype(int)


class Sweep:
    def __init__(self, scene: Scene, probe: Probe) -> None:
        self.scene, self.probe = scene, probe
        self.stops, self.roots, self.root_curves = scene.heights()

    @cached_property
    def layers(self) -> Bands:
        """The ranges of z that are not empty."""
        _, start, end, _, _ = _between(self.stops[None], self.scene.slack[2])
        stops, curve_of = self.scene.stops((start + end) / 2)
        strips, curves = self.strips((start + end) / 2, stops)
        low, high = np.ones((len(start), 2)), np.zeros((len(start), 2))
        np.minimum.at(low, strips.group, np.column_stack([strips.low, strips.start]))
        np.maximum.at(high, strips.group, np.column_stack([strips.high, strips.end]))
        mass = np.bincount(strips.group, strips.mass * (strips.end - strips.start), len(start))
        signature = np.bincount(strips.group, np.sin(strips.signature + curves @ _MIX), len(start))
        marks = np.zeros((len(start), len(self.scene.first) + 1), bool)
        marks[strips.group[:, None], np.where(curves < 0, -1, curve_of[curves])] = True
        layer, column = np.nonzero(np.abs(stops - 0.5) >= 0.5 - self.scene.margin[1])
        marks[layer, curve_of[column]] = True
        # Where surfaces touch, the picture may be the same on both sides of a kink.
        touches = marks[:, self.root_curves] & (np.abs(self.roots - start[:, None]) < 1e-6)
        signature = signature + np.cumsum(touches.any(axis=1))
        return Bands(np.zeros(len(start), int), start, end, mass, low, high, signature, marks).merged()[0]

    def lines(self, order: Orders, folds: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The y, z and weight of each line. Branch points are resolved to about exp(-folds)."""
        layers, slack = self.layers, self.scene.slack
        if not len(layers.start):
            return np.empty(0), np.empty(0), np.empty(0)
        roots = np.where(layers.marks[:, self.root_curves], self.roots, np.nan)
        _, z, weights = _stations(layers, order[2], roots, slack[2], folds)
        strips, _ = self.strips(z, self.scene.stops(z)[0])
        rounds = self.scene.surfaces[self.scene.rounds]
        with np.errstate(all="ignore"):
            rest = rounds.radius**2 - rounds.squares[:, 2] * (z[strips.group, None] - rounds.point[:, 2]) ** 2
            half = np.where(
                strips.marks & (rounds.squares[:, 1] > 0), np.sqrt(rest / rounds.squares[:, 1]), np.nan
            )
        roots = np.hstack([rounds.point[:, 1] - half, rounds.point[:, 1] + half])
        strip, y, across = _stations(strips, order[1], roots, slack[1], folds)
        return y, z[strips.group[strip]], across * weights[strips.group[strip]]

    def strips(self, z: np.ndarray, stops: np.ndarray) -> tuple[Bands, np.ndarray]:
        """The bands of each slice, and the columns of `Scene.stops` that bound each: -1 for the cube."""
        group, start, end, before, after = _between(stops, self.scene.slack[1])
        runs = self.probe((start + end) / 2, z[group])
        low, high = np.ones((len(group), 1)), np.zeros((len(group), 1))
        np.minimum.at(low[:, 0], runs.line, runs.start)
        np.maximum.at(high[:, 0], runs.line, runs.end)
        mass = np.bincount(runs.line, runs.end - runs.start, len(group))
        signature = np.bincount(runs.line, 2 + np.sin(runs.surfaces @ _MIX), len(group))
        marks = np.zeros((len(group), len(self.scene.surfaces) + 1), bool)
        marks[runs.line[:, None], runs.surfaces // 2] = True
        strips = Bands(group, start, end, mass, low, high, signature, marks[:, self.scene.rounds])
        strips, first, last = strips.merged()
        return strips, np.column_stack([before[first], after[last]])


def _between(stops: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
    """The ranges into which each row's stops cut (0, 1): the row, start, end, and the two stops' columns."""
    table = np.ones((len(stops), stops.shape[1] + 2))
    table[:, 0] = 0
    table[:, 2:] = np.where((stops > slack) & (stops < 1 - slack), stops, np.nan)
    columns = np.argsort(table, axis=1, kind="stable")
    table, columns = np.sort(table, axis=1), (columns - 2).clip(-1)
    row, at = np.nonzero(np.diff(table, axis=1) > slack)
    return row, table[row, at], table[row, at + 1], columns[row, at], columns[row, at + 1]


def _stations(
    bands: Bands, order: int, roots: np.ndarray, slack: float, folds: float
) -> tuple[np.ndarray, ...]:
    """Gauss points on each band: the band, the position and the weight of each."""
    counts, width = bands.counts(order), bands.end - bands.start
    folds = min(max(folds, 1.25 * order), 2.5 * order)
    reach = (np.abs(roots - bands.start[:, None]) + np.abs(roots - bands.end[:, None])) / width[:, None]
    near = (reach < np.cosh(folds / (2 * counts))[:, None]).any(axis=1) & (width > 1e-12)
    found = [(np.empty(0, int), np.empty(0), np.empty(0))]
    for count in np.unique(counts[~near]).tolist():
        plain = np.flatnonzero(~near & (counts == count))
        shares, weights = gauss(count)
        positions = bands.start[plain, None] + width[plain, None] * shares
        found.append((np.repeat(plain, count), positions.ravel(), np.outer(width[plain], weights).ravel()))
    for band in np.flatnonzero(near).tolist():
        own = {root for root in roots[band].tolist() if math.isfinite(root)}
        start, end = float(bands.start[band]), float(bands.end[band])
        positions, weights = rooted(
            start, end, int(counts[band]), own, 4 * slack + 1e-9 * (end - start), folds
        )
        found.append((np.full(len(positions), band), positions, weights))
    return tuple(map(np.concatenate, zip(*found, strict=True)))
