"""Table rows of our errors beside the paper's."""

from collections.abc import Sequence

import numpy as np

from experiments.lein.fits import Fit, finished, over


def seeds(fit: Fit) -> list[Fit]:
    """Five under the preset of the paper. Otherwise one, or three for LeIn-PINN at its full budget."""
    headline = (fit.job.preset, fit.method, fit.budget) == ("cpu", "lein", "full")
    return over(fit, "seed", range(5 if fit.job.preset == "paper" else 3 if headline else 1))


def mean_error(fit: Fit, score: str = "mae") -> float:
    """Over the finished seeds. NaN if there are none."""
    found = [figures[score] for figures in finished(seeds(fit))]
    return float(np.mean(found)) if found else np.nan


def beside(ours: float, theirs: float = np.nan) -> str:
    """The paper's figure goes in brackets, and a fit that has not been run is a dash."""
    shown = "-" if np.isnan(ours) else f"{ours:.0e}" if 0 < ours < 1e-4 else f"{ours:.4f}"
    return shown if np.isnan(theirs) else f"{shown} ({theirs:.4f})"


def error_row(title: str, fits: Sequence[Fit], published: Sequence[float] | None) -> list[str]:
    """Each case, then their mean."""
    ours, theirs = [mean_error(fit) for fit in fits], published or [np.nan] * len(fits)
    return [title, *map(beside, [*ours, np.mean(ours)], [*theirs, np.mean(theirs)])]
