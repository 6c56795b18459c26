"""The default recipe on E1 to E4, beside the paper's best and, at equal time, its recipe."""

from experiments.cells import Cell, Job, main, table
from experiments.piano import published
from experiments.piano.defaults import Fit
from experiments.piano.presets import PRESETS

NAME = "piano_default"
# What the published batches and sizes get through in the default's time.
EQUAL_TIME = {"steps": 1000, "encoder_steps": 400}


def fits(job: Job) -> dict[Fit, str]:
    rows = [(Fit(job, name), "Default") for name in ("e1", "e2", "e3", "e4")]
    rows.insert(
        2, (Fit(job, "e2", "told", {"plain_first": False}, told=True), "Default, given the diffusivity")
    )
    rows.append((Fit(job, "e4", "paper", EQUAL_TIME, paper=True), "Paper recipe, cut to 1,000 updates"))
    return {fit: title for fit, title in rows if fit.data_set in PRESETS[job.preset]}


def cells(job: Job) -> list[Cell]:
    return [fit.cell(NAME) for fit in fits(job)]


def report(job: Job) -> str:
    lines = []
    for fit, title in fits(job).items():
        best = min(errors[0] for errors in published.FORECASTS[fit.data_set].values())
        for ours in job.figures([f"{NAME}/{fit.name}"]):
            plain = f" ({100 * ours['plain_error']:.2f})" if ours["plain_error"] else ""
            errors = f"{100 * ours['training_l2']:.3f}", f"{best:.3f}", f"{100 * ours['future_l2']:.3f}"
            validation = f"{100 * ours['validation_error']:.2f}{plain}"
            lines.append([fit.data_set.upper(), title, *errors, validation, f"{ours['minutes']:.1f}"])
    errors = "Test l2", "Paper's best", "Future l2", "Validation (plain backbone)"
    return table(["Data", "Recipe", *errors, "Minutes"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
