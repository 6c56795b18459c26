"""Figures that compare PINN fits. Each is drawn on `figure`, or on a new one, which it returns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxpde.plot.canvas import literal, new_figure
from jaxpde.validation import check_mapping

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

History = Mapping[str, ArrayLike]
_RUNS = '{"a label": solution.history}'


def landscapes(found: Sequence[Any], *, figure: "Figure | SubFigure | None" = None) -> "Figure | SubFigure":
    """A map of each result of `jp.pinn.diagnostics.landscape`, side by side."""
    _check_some("landscapes", found)
    figure = figure or new_figure(4 * len(found), 3.3)
    for axes, one in zip(figure.subplots(1, len(found), squeeze=False)[0], found, strict=True):
        levels = np.log10(np.maximum(one.loss.T, np.finfo(float).tiny))
        figure.colorbar(axes.contourf(one.offsets, one.offsets, levels, 20), ax=axes, format="%.1f")
        first, second = (f"eigenvector {n} (curvature {v:.3g})" for n, v in enumerate(one.eigenvalues, 1))
        axes.set(title=f"log10 of the {one.part} loss", xlabel=first, ylabel=second)
    return figure


def loss_curves(
    runs: Mapping[str, History | Sequence[History]],
    terms: Sequence[str] = ("loss",),
    *,
    figure: "Figure | SubFigure | None" = None,
) -> "Figure | SubFigure":
    """A panel for each term of `solution.history`, and a colour for each label in `runs`.

    A label may list several histories, which are drawn faintly, under their geometric mean if they are
    equally long. A history that holds "step" is drawn against it.
    """
    terms = [terms] if isinstance(terms, str) else terms
    check_mapping("runs", runs, _RUNS)
    _check_some("runs", runs)
    _check_some("terms", terms)
    figure = figure or new_figure(1 + 3.5 * len(terms), 3.3)
    row = figure.subplots(1, len(terms), squeeze=False)[0]
    for number, (label, given) in enumerate(runs.items()):
        histories = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]
        for history in histories:
            check_mapping(f"A history of {label!r}", history, _RUNS)
        _check_some(f"histories of {label!r}", histories)
        for axes, term in zip(row, terms, strict=True):
            if lacking := [list(history) for history in histories if term not in history]:
                raise ValueError(f"A history of {label!r} has no {term!r}, only {', '.join(lacking[0])}.")
            curves = [np.asarray(history[term], float) for history in histories]
            steps = [h.get("step", 1 + np.arange(len(c))) for h, c in zip(histories, curves, strict=True)]
            for own, curve in zip(steps, curves, strict=True):
                axes.semilogy(own, curve, color=f"C{number}", linewidth=0.7, alpha=0.5)
            mean = np.prod(curves, axis=0) ** (1 / len(curves)) if len(set(map(len, curves))) == 1 else []
            axes.semilogy(np.asarray(steps[0])[: len(mean)], mean, color=f"C{number}", label=literal(label))
            axes.set(title=literal(term), xlabel="step")
    row[0].legend(frameon=False, fontsize="small")
    return figure


def spectra(
    amplitudes: Mapping[str, ArrayLike], *, figure: "Figure | SubFigure | None" = None
) -> "Figure | SubFigure":
    """A curve for each labelled result of `jp.metrics.error_spectrum`."""
    check_mapping("amplitudes", amplitudes, '{"a label": spectrum}')
    _check_some("spectra", amplitudes)
    figure = figure or new_figure(5.5, 3.6)
    axes = figure.subplots()
    for label, values in amplitudes.items():
        axes.semilogy(values, label=literal(label))
    axes.set(xlabel="cycles across the domain", ylabel="amplitude of the absolute error")
    axes.legend(frameon=False, fontsize="small")
    return figure


def box_plots(
    errors: Mapping[str, Mapping[str, ArrayLike]], *, figure: "Figure | SubFigure | None" = None
) -> "Figure | SubFigure":
    """`errors[method][task]` has one value for each seed. Tasks run along the axis, in a colour a method."""
    example = '{"a method": {"a task": errors}}'
    check_mapping("errors", errors, example)
    for method, by_task in errors.items():
        check_mapping(f"errors[{method!r}]", by_task, example)
    tasks = list(dict.fromkeys(task for by_task in errors.values() for task in by_task))
    _check_some("errors", tasks)
    figure = figure or new_figure(3 + 0.4 * len(tasks) * len(errors), 3.6)
    axes, width = figure.subplots(), 0.8 / len(errors)
    for number, (method, by_task) in enumerate(errors.items()):
        style: dict = {"color": f"C{number}"}
        axes.plot([], [], "o", label=literal(method), **style)
        for task, given in by_task.items():
            values, place = np.ravel(given), tasks.index(task) + (number + 0.5) * width - 0.4
            axes.boxplot([values], positions=[place], widths=0.8 * width, boxprops=style, medianprops=style)
            axes.plot(np.full(len(values), place), values, ".", **style)
    axes.set(yscale="log", ylabel="error", xlim=(-0.5, len(tasks) - 0.5))
    axes.set_xticks(range(len(tasks)), map(literal, tasks))
    axes.legend(frameon=False, fontsize="small")
    return figure


def _check_some(what: str, given: Mapping | Sequence) -> None:
    if not len(given):
        raise ValueError(f"There are no {what} to draw.")
