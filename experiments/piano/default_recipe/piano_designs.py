"""The default's parts, one change at a time, on E2's validation data with a short budget."""

from experiments.cells import Cell, Job, main, table
from experiments.piano.defaults import Fit
from experiments.piano.runs import VALIDATION

NAME = "piano_designs"
BRIEF = {"steps": 4000, "plain_first": False}
CHANGES = {
    "default": ("None", {}),
    "longer": ("6,000 updates in place of 4,000", {"steps": 6000}),
    "adam": ("Adam in place of SOAP", {"optimizer": "adam"}),
    # The staircase first drops at update 5,000, which this budget does not reach.
    "staircase": ("A constant rate in place of warm-up and cosine decay", {"schedule": "staircase"}),
    "absolute": ("An absolute loss", {"loss": "absolute"}),
    "single": ("Rollouts of one call", {"unroll": 1}),
    "unrolled": (
        "Rollouts of up to three calls, with a gradient through two",
        {"unroll": 3, "gradient_calls": 2},
    ),
    "fno": (
        "An FNO, whose first layer alone is conditioned",
        {"backbone": "fno", "optimizer": "soap", "loss": "relative"},
    ),
}


def fits(job: Job) -> dict[Fit, str]:
    """All are told the physics, so that no encoder's luck blurs the comparison."""
    if job.preset == "smoke":
        return {Fit(job, "e1"): "None"}
    return {
        Fit(job, "e2", f"brief-{key}", BRIEF | changes, told=True): title
        for key, (title, changes) in CHANGES.items()
    }


def cells(job: Job) -> list[Cell]:
    return [fit.cell(NAME, scored_on=VALIDATION) for fit in fits(job)]


def report(job: Job) -> str:
    lines = [
        [title, f"{100 * ours['training_l2']:.2f}", f"{ours['minutes']:.1f}"]
        for fit, title in fits(job).items()
        for ours in job.figures([f"{NAME}/{fit.name}"])
    ]
    return table(["Change", "Validation l2", "Minutes"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report)
