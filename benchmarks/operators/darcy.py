"""neuraloperator's small Darcy set: `learn_operator` beside three settings of that library's FNO.

All train at 16 x 16 on the same samples, and the same held-out sixth picks their weights. Compare with the
FNO whose validation error is least. It needs the extra `peers`, and files/darcy_*.pt in the reference data.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import jaxpde as jp
from benchmarks import operators
from benchmarks.operators import relative_l2, share
from benchmarks.solving import running
from benchmarks.solving.running import Figures
from experiments.cells import table
from jaxpde.piano.data.splitting import held_out

# The first follows the library's example for this set. The others take more updates in the same time.
FNOS = {
    "fno-example": {"modes": 16, "width": 32, "batch": 32, "rate": 8e-3, "h1": True, "padding": None},
    "fno-small": {"modes": 12, "width": 24, "batch": 16, "rate": 8e-3, "h1": False, "padding": None},
    "fno-padded": {"modes": 12, "width": 24, "batch": 16, "rate": 8e-3, "h1": True, "padding": 0.25},
}
CASES = ["jaxpde", *FNOS]


def read(name: str) -> tuple[np.ndarray, ...]:
    import torch

    both = torch.load(
        Path(os.environ["JAXPDE_REFERENCE_DATA"], "files", f"darcy_{name}.pt"), weights_only=True
    )
    return tuple(both[key].numpy().astype(np.float32)[..., None] for key in "xy")


def measure(case: str, options: Mapping[str, Any]) -> Iterator[Figures]:
    given, wanted = read("train_16")
    if case in FNOS:
        operator, figures = train_fno(given, wanted, options["max_seconds"], **FNOS[case])
    else:
        learn = jp.learn_operator  # imported off the clock, as the peer is
        with operators.on_processor_time():
            clock, operator = running.Clock(), learn(given, wanted, max_seconds=options["max_seconds"])
        figures = clock.read() | {"updates": operator.report.steps}
    held = held_out(len(given))
    yield figures | {"validation": relative_l2(operator(given[held]), wanted[held])}
    for side in 16, 32:
        given, wanted = read(f"test_{side}")
        try:
            yield {f"error {side}": relative_l2(operator(given), wanted)}
        except ValueError:
            yield {f"error {side}": "refused"}
            continue
        if case not in FNOS:
            yield {f"covered {side}": operators.covered(operator.interval(given), wanted)}


def train_fno(given: np.ndarray, wanted: np.ndarray, seconds: float, **own: Any) -> tuple[Callable, Figures]:
    import torch
    from neuralop import H1Loss, LpLoss
    from neuralop.models import FNO

    torch.manual_seed(0)
    held, clock = held_out(len(given)), running.Clock()
    (x_mean, x_size), (y_mean, y_size) = (
        (float(a[~held].mean()), float(a[~held].std())) for a in (given, wanted)
    )
    x, y = (torch.from_numpy(np.moveaxis(a[~held], -1, 1)) for a in (given, wanted))
    model = FNO((own["modes"],) * 2, 1, 1, own["width"], domain_padding=own["padding"])
    loss = H1Loss(d=2, periodic_in_x=False, periodic_in_y=False) if own["h1"] else LpLoss(d=2, p=2)

    def forward(network: Any, inputs: Any) -> Any:
        return network((inputs - x_mean) / x_size) * y_size + y_mean

    def answers(network: Any, inputs: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return np.moveaxis(forward(network, torch.from_numpy(np.moveaxis(inputs, -1, 1))).numpy(), 1, -1)

    def of_a_batch(updates: int) -> Any:
        rows = torch.randint(len(x), (own["batch"],))
        return loss(forward(model, x[rows]), y[rows])

    def error(network: Any) -> float:
        return relative_l2(answers(network, given[held]), wanted[held])

    best, updates = operators.trained_in_torch(model, of_a_batch, error, own["rate"], seconds, clock)
    return lambda inputs: answers(best, inputs), clock.read() | {"updates": updates}


def report(results: Mapping[str, Figures]) -> str:
    rows = [
        [
            case,
            *(share(own.get(key, own.get("failure"))) for key in ("validation", "error 16", "error 32")),
            f"{own.get('updates', 0):,}",
            f"{own.get('cpu seconds', 0):.0f}",
        ]
        for case, own in results.items()
    ]
    return table(["Case", "Validation", "Test, 16²", "Test, 32²", "Updates", "CPU seconds"], rows)


if __name__ == "__main__":
    running.main("benchmarks.operators.darcy", CASES, report, operators.arguments(__doc__, CASES, 600))
