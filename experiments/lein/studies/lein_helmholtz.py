"""Helmholtz (6, 6) at the paper's settings, from a learned start and from a Xavier start."""

import argparse
import time
from pathlib import Path

import numpy as np

import jaxpde as jp
from experiments.results import RESULTS, write_result

TASKS = [{"a1": 1, "a2": a2} for a2 in range(1, 6)]
PRESETS: dict[str, dict] = {
    "paper": {"weights": {"residual": 0.01}},  # as for the start that is shipped
    "smoke": {"steps": 20, "meta_steps": 6, "hidden": (8, 8), "points": 32, "boundary_points": 32},
}


def mean_absolute_error(solution: jp.pinn.Solution) -> float:
    x, y = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(-1, 1, 256))
    return float(np.abs(solution(x=x, y=y)["u"] - jp.equations.helmholtz_solution(x, y, 6, 6)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="paper")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where checkpoints go")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--save-start", type=Path, help="save the learned start here, and stop")
    arguments = parser.parse_args()

    name = f"lein_helmholtz/{arguments.preset}-seed{arguments.seed}"
    problem = jp.equations.helmholtz(a1=6, a2=6)
    common = {"recipe": jp.pinn.Recipe.paper(**PRESETS[arguments.preset]), "seed": arguments.seed}
    began = time.monotonic()
    start = jp.pinn.learn_init(problem, TASKS, checkpoint_dir=arguments.runs / name / "start", **common)
    if arguments.save_start:
        start.save(arguments.save_start)
        return

    figures = {}
    for label, init in ("learned", start), ("xavier", None):
        solution = jp.pinn.solve(problem, init=init, checkpoint_dir=arguments.runs / name / label, **common)
        figures[label] = {"mae": mean_absolute_error(solution), "converged": solution.report.converged}
        print(f"{label} start: MAE {figures[label]['mae']:.4f}\n{solution.report}")
    settings = {"preset": arguments.preset, "seed": arguments.seed, "tasks": TASKS}
    write_result(arguments.results / f"{name}.json", settings, figures, time.monotonic() - began)


if __name__ == "__main__":
    main()
