"""Windows and rules that follow a quantity's switches, such as the edge of a small `jnp.where`."""

import warnings
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from jaxpde.geometry.quadrature.gauss import gauss
from jaxpde.solution.ansatz import Nodes
from jaxpde.solution.quantities import Quantity
from jaxpde.solution.sites.site import Site, SiteRule, Windows, lattice

# Where a window is probed along each axis. The close pairs show which way a level slopes at the ends.
_PROBES = np.array([0, 1e-3, 0.5, 1 - 1e-3, 1])
_MOST_HALVINGS, _MOST_NEW_WINDOWS = 30, 20_000
# Where a switch crosses the domain's edge no rule follows both, so windows are halved while they are so few.
_FEW_CUT_WINDOWS = 64
# A line is taken for level if it varies by less than this share of what its window does.
_LEVEL = 1e-2
# A ramp such as exp or tanh has done its changing within this of zero, and Gauss rules follow so much change.
_RAMP = 40.0
# A flip is found to about 1e-9 of a window, and so this far from it is safely to one side.
_BISECTIONS, _BESIDE = 12, 1e-7


class Switches:
    """The levels of a quantity on a site: those of its switches, and then those of its ramps."""

    def __init__(self, quantity: Quantity, site: Site) -> None:
        recording, self.site = quantity.formula.recording, site
        switches, ramps = recording.switches, recording.watched("ramps")
        self._repeats = np.array([own.repeats for own in switches], bool)
        self._jumps = np.array([own.jumps for own in switches], bool)

        def levels(at: object, c: object) -> tuple:
            return *recording.levels(at, c), *recording.levels(at, c, "ramps")  # type: ignore[arg-type]

        self._levels = None
        if switches or ramps:
            self._levels = Quantity(levels, quantity.scope, quantity.ansatz, quantity.formula.on_edge)

    def refined(self, windows: Windows) -> tuple[Windows, Bool[np.ndarray, " n"]]:
        """Halved until no patch can hide between the probes; and which of them a switch splits."""
        if self._levels is None or not self.site.dimension:
            return windows, np.zeros(windows.size, bool)
        done: list[Windows] = []
        split, most = [], 2 * windows.size + _MOST_NEW_WINDOWS
        for rounds_left in reversed(range(_MOST_HALVINGS)):
            windows, filled = self.site.narrowed(windows)
            if not windows.size:
                break
            probed = [self._probe(windows.take(batch)) for batch in windows.batches(len(_PROBES))]
            flips, hiding, rough = map(np.concatenate, zip(*probed, strict=True))
            cut = flips[:, self._jumps].any(axis=1) & ~filled
            along = hiding | rough | (cut & (cut.sum() <= _FEW_CUT_WINDOWS))[:, None]
            count = sum(own.size for own in done) + (2 ** along.sum(axis=1)).sum()
            if count > most and hiding.any():
                warnings.warn(
                    "A switch of the quantity, such as a jnp.where, has finer parts than could be followed, "
                    "so some may have been missed. Give those parts a region.",
                    stacklevel=7,
                )
            going = along.any(axis=1) & (count <= most and rounds_left > 0)
            done.append(windows.take(~going))
            split.append((flips.any(axis=1) & filled)[~going])
            windows = windows.take(going).halved(along[going])
        return Windows.joined([*done, windows]), np.concatenate([*split, np.zeros(0, bool)])

    def rule(self, windows: Windows, split: Bool[np.ndarray, " n"], order: int) -> SiteRule:
        parts = [self.site.rule(windows.take(~split), order).among(np.flatnonzero(~split))]
        if split.any():
            parts.append(self._split_rule(windows.take(split), order).among(np.flatnonzero(split)))
        return SiteRule.joined(parts)

    def is_seldom_met(self, nodes: Nodes, least: int) -> bool:
        """Whether a jump comes near the nodes, and has fewer than `least` of them on one side."""
        if not self._jumps.any():
            return False
        levels = self._at(nodes)[:, np.flatnonzero(self._jumps & ~self._repeats)]
        fewer = np.minimum((levels > 0).sum(axis=0), (levels <= 0).sum(axis=0))
        return bool(((fewer < least) & (np.abs(levels).min(axis=0) < levels.std(axis=0))).any())

    def _at(self, nodes: Nodes) -> np.ndarray:
        assert self._levels
        return self._levels.from_reads(self._levels.reads_at(nodes), nodes)

    def _within(self, windows: Windows, which: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if not len(which):
            return np.zeros((0, len(self._jumps)))
        return self._at(self.site.nodes(windows.charts[which], windows.place(which, shares)))

    def _on_lattice(self, windows: Windows, steps: np.ndarray) -> np.ndarray:
        shares = lattice(steps, self.site.dimension)
        which, own = np.divmod(np.arange(windows.size * len(shares)), len(shares))
        levels = np.nan_to_num(self._within(windows, which, shares[own]), posinf=1e300, neginf=-1e300)
        return levels.reshape(windows.size, *[len(steps)] * self.site.dimension, -1)

    def _sides(self, levels: np.ndarray) -> np.ndarray:
        return np.where(self._repeats, np.floor(levels), levels > 0)

    def _probe(self, windows: Windows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which switches flip in each window, along which axes a jump may hide, and along which else may."""
        dimension, count = self.site.dimension, len(self._jumps)
        levels = self._on_lattice(windows, _PROBES)
        flat = levels.reshape(windows.size, -1, levels.shape[-1])[..., :count]
        passes = np.ptp(self._sides(flat), axis=1)
        dips, steep, varying = [], [], []
        for axis in range(dimension):
            lines = np.moveaxis(levels, 1 + axis, 0).reshape(len(_PROBES), windows.size, -1, levels.shape[-1])
            switches, ramps = np.split(lines, [count], axis=-1)
            varies = np.ptp(switches, axis=0) > _LEVEL * np.ptp(flat, axis=1, keepdims=True)
            hidden = varies & _turns_near_zero(
                switches - np.round(switches) * self._repeats, self._sides(switches)
            )
            # A thin sheet is found by the kink or the jump that makes it, so it need not be closed in on.
            which, own = np.nonzero(hidden.any(axis=2) & passes.any(axis=1, keepdims=True))
            others = lattice(_PROBES, dimension - 1)[own]
            line, switch, _ = self._roots(
                windows, which, np.insert(others, axis, 0, axis=1), np.full(len(own), axis)
            )
            sheet = hidden[which[line], own[line], switch]
            passes[which[line][sheet], switch[sheet]], hidden[which[line], own[line], switch] = 2, False
            dips.append(
                (hidden | (np.abs(np.diff(self._sides(switches), axis=0)) > 1).any(axis=0)).any(axis=1)
            )
            varying.append(np.ptp(switches, axis=0).max(axis=1) > 1e-9 * np.ptp(flat, axis=1))
            near = (ramps.min(axis=0) < _RAMP) & (ramps.max(axis=0) > -_RAMP) | _turns_near_zero(
                ramps, ramps > 0
            )
            steep.append((near & (np.ptp(ramps, axis=0) > _RAMP)).any(axis=(1, 2)))
        # More jumps than dimensions can enclose a patch that no edge meets, unless each is along an axis.
        alike = np.isclose(np.abs(flat[:, ::3, :, None]), np.abs(flat[:, ::3, None]), 1e-12, 0).all(axis=1)
        jumps = passes * self._jumps * ~np.tril(alike & self._jumps, -1).any(axis=2)
        crowded = (jumps.sum(axis=1) > dimension) & (jumps * (np.sum(varying, axis=0) > 1)).any(axis=1)
        by_axis = np.stack(dips, axis=1)
        hiding = by_axis[..., self._jumps].any(axis=2) | crowded[:, None]
        return passes > 0, hiding, by_axis.any(axis=2) | np.column_stack(steep)

    def _split_rule(self, windows: Windows, order: int) -> SiteRule:
        """Axis by axis, Gauss rules between the places where a level passes an edge of what is left.

        The axis along which the levels change most comes last, so that each line meets them squarely.
        """
        dimension, count, (points, gauss_weights) = self.site.dimension, len(self._jumps), gauss(order)
        levels = self._on_lattice(windows, _PROBES[::2])[..., :count]
        within = tuple(range(1, 1 + dimension))
        flips = np.ptp(self._sides(levels), axis=within, keepdims=True) > 0
        scaled = flips * levels / (np.ptp(levels, axis=within, keepdims=True) + 1e-300)
        changes = [
            np.abs(np.diff(scaled, axis=axis)).reshape(windows.size, -1).sum(axis=1) for axis in within
        ]
        turns = np.argsort(np.argsort(np.column_stack(changes), axis=1), axis=1)
        which, chosen, weights = np.arange(windows.size), np.zeros((windows.size, 0)), np.ones(windows.size)
        for axis in range(dimension):
            corners = lattice(np.array([0.0, 1.0]), dimension - axis - 1)
            rows, own = np.divmod(np.arange(len(which) * len(corners)), len(corners))

            starts = np.column_stack([chosen[rows], 0 * rows, corners[own]])
            starts = np.take_along_axis(starts, turns[which[rows]], axis=1)
            lines, _, roots = self._roots(
                windows, which[rows], starts, (turns[which[rows]] == axis).argmax(axis=1)
            )
            every = np.arange(len(which))
            rows, breaks = np.r_[rows[lines], every, every], np.r_[roots, 0.0 * every, 0.0 * every + 1]
            rows, breaks = (column[np.lexsort([breaks, rows])] for column in (rows, breaks))
            starts = np.flatnonzero(np.diff(breaks) > 1e-13)
            lengths, rows = np.diff(breaks)[starts, None], np.repeat(rows[starts], order)
            chosen = np.column_stack([chosen[rows], (breaks[starts, None] + lengths * points).ravel()])
            which, weights = which[rows], weights[rows] * (lengths * gauss_weights).ravel()
        return self.site.weighed(windows, which, np.take_along_axis(chosen, turns[which], axis=1), weights)

    def _roots(
        self, windows: Windows, which: np.ndarray, starts: Float[np.ndarray, "lines m"], axes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The line, the switch and the place of each flip, on lines that cross windows along these axes.

        A level is smooth only between the flips of the others, so a second search looks beside those.
        """

        def levels(lines: np.ndarray, along: np.ndarray) -> np.ndarray:
            shares = starts[lines] + along[:, None] * np.eye(starts.shape[1])[axes[lines]]
            return np.nan_to_num(self._within(windows, which[lines], shares)[:, : len(self._jumps)])

        steps = np.linspace(0, 1, 5)
        lines, along = np.repeat(np.arange(len(which)), len(steps)), np.tile(steps, len(which))
        first = self._flips(levels, lines, along)
        if len(self._jumps) == 1:
            return first
        again = np.isin(lines, first[0])
        along = np.r_[along[again], first[2] - _BESIDE, first[2] + _BESIDE].clip(0, 1)
        second = self._flips(levels, np.r_[lines[again], first[0], first[0]], along)
        lines, switches, places = map(np.concatenate, zip(first, second, strict=True))
        return lines, switches, places

    def _flips(
        self, levels: Callable[[np.ndarray, np.ndarray], np.ndarray], lines: np.ndarray, along: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Between neighbouring points of the lines: by bisection, and last by a secant."""
        lines, along = (column[np.lexsort([along, lines])] for column in (lines, along))
        sides = self._sides(table := levels(lines, along))
        apart = (np.diff(lines) == 0) & (np.diff(along) > 3 * _BESIDE)
        first, own = np.nonzero(np.diff(sides, axis=0) * apart[:, None])
        passed = np.maximum(sides[first, own], sides[first + 1, own]) * self._repeats[own]
        lines, low, high = lines[first], along[first], along[first + 1]
        at_low, at_high = table[first, own] - passed, table[first + 1, own] - passed
        going = np.arange(len(lines))
        for _ in range(_BISECTIONS):
            middle, mean = (low + high)[going] / 2, (at_low + at_high)[going] / 2
            found = levels(lines[going], middle)[np.arange(len(going)), own[going]] - passed[going]
            is_low = (found > 0) == (at_low > at_high)[going]
            low[going[is_low]], at_low[going[is_low]] = middle[is_low], found[is_low]
            high[going[~is_low]], at_high[going[~is_low]] = middle[~is_low], found[~is_low]
            # Once a level is straight, the secant is exact.
            going = going[np.abs(found - mean) > 1e-10 * np.abs(at_high - at_low)[going]]
        return lines, own, low + (high - low) * (at_low / (at_low - at_high + 1e-300)).clip(0, 1)


def _turns_near_zero(levels: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Whether a line, along the first axis, makes for zero and turns back so near that it may have passed."""
    before, middle, after = np.abs(levels[:-2]), np.abs(levels[1:-1]), np.abs(levels[2:])
    same = (sides[:-2] == sides[1:-1]) & (sides[1:-1] == sides[2:])
    return (same & (middle < before) & (middle <= after) & (middle < np.ptp(levels, axis=0))).any(axis=0)
