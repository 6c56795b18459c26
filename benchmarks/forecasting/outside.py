"""Two of APEBench's scenarios: `fit` beside its five baseline networks, each trained for the same time.

`--python` is that of an environment with apebench installed.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import jaxpde as jp
from benchmarks.solving import running
from benchmarks.solving.running import Figures, digits
from experiments.cells import table

DRIVER = Path(__file__).with_name("baselines.py")
WINDOW, LEADS, SECONDS = 4, 100, 60
TITLES = {"ks": "Kuramoto-Sivashinsky, 160 points", "burgers": "Burgers, 64 x 64"}
OURS = {"default": None, "network": jp.piano.Recipe(equation=False)}
# The sizes of APEBench's paper: about 30,000 weights in 1-D, and 60,000 in 2-D.
NETWORKS = {
    "ks": ["Conv;34;10;relu", "UNet;12;2;relu", "Res;26;8;relu", "FNO;12;18;4;gelu", "Dil;2;32;2;relu"],
    "burgers": ["Conv;26;11;relu", "UNet;10;2;relu", "Res;26;5;relu", "FNO;10;6;4;gelu", "Dil;2;26;2;relu"],
}
ENTRIES = {
    name: {**OURS, **{own.split(";")[0]: own for own in configs}} for name, configs in NETWORKS.items()
}
CASES = [f"{name}-{entry}" for name, entries in ENTRIES.items() for entry in entries]


def measure(case: str, options: Mapping[str, Any]) -> Iterator[Figures]:
    """APEBench's score: the geometric mean, over 100 leads, of the mean normalised RMSE."""
    name, entry = case.split("-")
    with tempfile.TemporaryDirectory() as folder:
        command = [options["python"], str(DRIVER), name, folder]
        subprocess.run(command, check=True)
        training, test = (
            np.moveaxis(np.load(Path(folder, f"{part}.npy")), 2, -1) for part in ("train", "test")
        )
        if entry in OURS:
            data = jp.Trajectories(training, "ntxy"[: training.ndim - 1] + "c")
            model = jp.piano.fit(data, window=WINDOW, invariant=None, recipe=OURS[entry], max_seconds=SECONDS)
            with warnings.catch_warnings(action="ignore"):
                forecast, figures = model.forecast(test[:, :WINDOW], LEADS), {"method": model.report.method}
        else:
            more = [str(own) for own in (ENTRIES[name][entry], SECONDS, WINDOW - 1)]
            figures = json.loads(subprocess.run([*command, *more], check=True, stdout=subprocess.PIPE).stdout)
            forecast = np.moveaxis(np.load(Path(folder, "forecast.npy")), 2, -1)
    errors = jp.metrics.relative_l2(
        forecast, test[:, WINDOW:][:, :LEADS], axis=tuple(range(2, test.ndim - 1))
    )
    yield figures | {"score": float(np.exp(np.log(errors.mean(axis=(0, 2))).mean()))}


def report(results: Mapping[str, Figures]) -> str:
    def cell(own: Figures) -> str:
        score = own.get("failure") or digits(own["score"]) or "blew up"
        note = own.get("method") or ("updates" in own and f"{own['updates']:,} updates")
        return f"{score} ({note})" if note else score

    rows = [
        [
            title,
            *(cell(results[key]) if (key := f"{name}-{entry}") in results else "" for entry in ENTRIES[name]),
        ]
        for name, title in TITLES.items()
    ]
    return table(["Scenario", "`fit`", "`fit`, `equation=False`", *list(ENTRIES["ks"])[len(OURS) :]], rows)


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    parser.add_argument("--python", default=sys.executable)
    running.main("benchmarks.forecasting.outside", CASES, report, parser)
