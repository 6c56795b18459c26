"""The default recipe on hourly ERA5 temperature, with the last week held out."""

import time
from functools import partial

from experiments.piano_weather import FILE, TRAINING_HOURS

import jaxpde as jp
from experiments.cells import Cell, Figures, Job, main, table
from experiments.piano.defaults import SMOKE

NAME = "piano_era5"
DAY, LEADS = 24, (1, 2, 3, 4, 5, 6, 12, 24)
ROWS = {"rmse": "Model", "persistence_rmse": "Persistence", "periodic_rmse": "Same hour of the day before"}


def measure(job: Job) -> Figures:
    data, began = jp.read_trajectories(job.reference_data / FILE), time.process_time()
    smoke = job.preset == "smoke"
    data = jp.Trajectories(data.values[:, :, :3, :4], "n t x y c") if smoke else data
    model = jp.piano.fit(
        data[:, :TRAINING_HOURS],
        method="network",
        window=DAY,
        invariant=None if smoke else "temporal",
        recipe=jp.piano.Recipe(**(SMOKE if smoke else {})),
        checkpoint_dir=job.checkpoints(NAME),
        progress=True,
    )
    minutes = (time.process_time() - began) / 60
    errors = model.evaluate(data[:, TRAINING_HOURS - DAY :], DAY, period=DAY)
    return {name: errors[name].round(5).tolist() for name in (*ROWS, "skill")} | {"minutes": minutes}


def cells(job: Job) -> list[Cell]:
    return [Cell(f"{NAME}/uk", {"window": DAY, "hours": TRAINING_HOURS, "seed": 0}, partial(measure, job))]


def report(job: Job) -> str:
    for ours in job.figures([f"{NAME}/uk"]):
        lines = [[title, *(f"{ours[key][lead - 1]:.3f}" for lead in LEADS)] for key, title in ROWS.items()]
        lines.append(["Skill against persistence", *(f"{ours['skill'][lead - 1]:.0%}" for lead in LEADS)])
        errors = table(["RMSE in kelvin, hours ahead", *map(str, LEADS)], lines)
        return f"{errors}\n\nTraining takes {ours['minutes']:.1f} minutes."
    return ""


if __name__ == "__main__":
    main(__doc__, cells, report)
