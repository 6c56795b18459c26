"""What LeIn-PINN leaves unstated, one change at a time, on a convection speed outside its tables."""

from dataclasses import replace

import optax

from experiments.cells import Cell, Job, main, table
from experiments.lein.families import CONVECTION, SCALED_CONVECTION
from experiments.lein.fits import Fit, cells_of, finished, over

INNER_ADAM = {"inner_direction": optax.scale_by_adam(eps_root=1e-12)}


def rows(job: Job) -> dict[str, list[Fit]]:
    lein = Fit(job, CONVECTION, CONVECTION.validation, "lein", "tuning")
    xavier = replace(lein, method="dynamic")
    decay = optax.adam(optax.cosine_decay_schedule(5e-3, lein.recipe.meta_steps))

    def variant(name: str, code: dict | None = None, **changes: object) -> Fit:
        return replace(lein, variant=name, changes=changes, code=code or {})

    repeated = {
        "Xavier start": xavier,
        "Learned start, as in the tables": lein,
        "Without GLO": replace(lein, method="ungated"),
        "No inner step: plain training on all tasks": variant("joint", inner_steps=0),
        "Xavier start, learning rate 0.015": replace(
            xavier, variant="faster", changes={"learning_rate": 0.015}
        ),
    }
    once = {
        "Inner rate 0.01": variant("inner0.01", inner_rate=0.01),
        "Inner rate 0.1": variant("inner0.1", inner_rate=0.1),
        "Three inner steps, first order": variant("three", inner_steps=3, inner_rate=0.01, first_order=True),
        "Inner Adam at 0.005, first order": variant("adam", INNER_ADAM, inner_rate=5e-3, first_order=True),
        "Outer rate 0.001": variant("outer0.001", outer_rate=1e-3),
        "Outer rate decaying along a cosine": variant("decay", {"outer_optimizer": decay}),
        "Outer plain descent at 0.005, as the paper writes": variant(
            "sgd", {"outer_optimizer": optax.sgd(5e-3)}
        ),
        "Inputs scaled to [-1, 1]": replace(lein, family=SCALED_CONVECTION),
        "Xavier start, inputs scaled": replace(xavier, family=SCALED_CONVECTION),
    }
    seeds = {"smoke": (1, 1), "cpu": (3, 1), "paper": (5, 5)}[job.preset]
    return {
        title: over(fit, "seed", range(count))
        for fits, count in zip((repeated, once), seeds, strict=True)
        for title, fit in fits.items()
    }


def cells(job: Job) -> list[Cell]:
    return cells_of(fit for fits in rows(job).values() for fit in fits)


def report(job: Job) -> str:
    lines = [
        [title, ", ".join(f"{f['mae']:.4f}" for f in finished(fits)) or "-"]
        for title, fits in rows(job).items()
    ]
    return table([f"Convection, beta = {CONVECTION.validation}", "Each seed"], lines)


if __name__ == "__main__":
    main(__doc__, cells, report, one_per_core=True)
