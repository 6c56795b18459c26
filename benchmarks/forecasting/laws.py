"""`jp.discover` on laws that are known and on data that has none, and `fit` beside the simplest forecasts.

The parts `peer` and `series` need the extra `peers`. A finished case is kept, and not run again.
"""

import argparse
import itertools
import json
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxpde as jp
from benchmarks.forecasting import known_laws, series
from benchmarks.forecasting.known_laws import System
from experiments.cells import table
from experiments.results import write_result

Figures = dict[str, Any]

DOCS = Path(__file__).parents[2] / "docs"
DRAWS, PEER_DRAWS, LEVELS = 20, 2, (0, 0.05, 0.2, 0.5)
TITLES = {
    "burgers": "Burgers, with an unresolved shock",
    "kdv": "KdV",
    "kuramoto_sivashinsky": "Kuramoto-Sivashinsky",
    "allen_cahn": "Allen-Cahn",
    "wave": "A plucked string",
    "spiral": "Reaction and diffusion in a plane",
    "wake": "Vorticity of a cylinder's wake",
}
ON_A_LINE = list(TITLES)[:4]  # of first order in time, as PySINDy's weak form needs


def discovered(system: System) -> jp.Law:
    inputs = [name for name in system.fields if system.law and name not in system.law]
    return jp.discover(system.data(), inputs=inputs)


def scored(system: System) -> Figures:
    """The worst relative error of a coefficient, and each one's distance in standard errors."""
    began, law = time.process_time(), discovered(system)
    found: Figures = {"seconds": time.process_time() - began}
    if any(law.coefficients.get(field, {}).keys() != own.keys() for field, own in system.law.items()):
        return found
    truth = [(field, term, value) for field, own in system.law.items() for term, value in own.items()]
    return found | {
        "error": max(abs(law.coefficients[f][term] / value - 1) for f, term, value in truth),
        "scores": [
            (law.coefficients[f][term] - value) / law.standard_errors[f][term] for f, term, value in truth
        ],
    }


def known(system: System) -> Figures:
    return {"clean": scored(system), "noisy": [scored(system.noisy(0.05, seed)) for seed in range(DRAWS)]}


def lawless(kind: str) -> Figures:
    return {"false laws": sum(bool(discovered(known_laws.lawless(kind, seed))) for seed in range(10))}


def distance(found: dict[str, float], truth: dict[str, float]) -> float:
    """The mean relative error of the coefficients. A term that is missed or false counts as 1."""
    errors = [
        min(abs(found.get(term, 0) / truth[term] - 1), 1) if term in truth else 1 for term in {*found, *truth}
    ]
    return float(np.mean(errors))


def by_pysindy(system: System) -> Iterator[dict[str, float]]:
    """For each size of its test functions and each threshold, from those of our candidates that it has."""
    import pysindy

    t, x = system.grid.values()
    grid, values = np.stack(np.meshgrid(x, t, indexing="ij"), -1), system.fields["u"].T[..., None]
    names = {"1": "1", "u": "u", "u^2": "u**2", "u^3": "u**3", "uu_1": "u*u_x", "u^2u_1": "u**2*u_x"}
    names |= {"uu_11": "u*u_xx"} | {"u_" + "1" * order: "u_" + "x" * order for order in range(1, 5)}
    for shares in (40, 10), (20, 20), (8, 8):
        np.random.seed(0)
        library = pysindy.WeakPDELibrary(
            pysindy.PolynomialLibrary(3, include_bias=False),
            derivative_order=4,
            spatiotemporal_grid=grid,
            include_bias=True,
            K=400,
            H_xt=np.array([np.ptp(x), np.ptp(t)]) / shares,
            p=6,
        )
        arrays = pysindy.AxesArray(values, {"ax_spatial": [0], "ax_time": 1, "ax_coord": 2})
        columns, wanted = (
            np.asarray(library.fit_transform([arrays])[0]),
            library.convert_u_dot_integral(arrays),
        )
        columns = columns[:, [library.get_feature_names(["u"]).index(name) for name in names]]
        sizes = np.linalg.norm(columns, axis=0) / np.linalg.norm(wanted)
        scale = np.linalg.norm(wanted)
        for threshold in np.geomspace(1e-3, 0.7, 18):
            found = pysindy.STLSQ(threshold, alpha=1e-12).fit(
                columns / sizes / scale, np.asarray(wanted) / scale
            )
            yield {name: own for name, own in zip(names.values(), found.coef_[0] / sizes, strict=True) if own}


def peer(system: System) -> Figures:
    """PySINDy takes, at each level, the settings that come nearest to the truth."""
    found: Figures = {"ours": [], "PySINDy": []}
    for level in LEVELS:
        draws, truth = (
            [system.noisy(level, seed) for seed in range(PEER_DRAWS if level else 1)],
            system.law["u"],
        )
        found["ours"].append(
            np.mean([distance(discovered(own).coefficients.get("u", {}), truth) for own in draws])
        )
        theirs = [[distance(law, truth) for law in by_pysindy(own)] for own in draws]
        found["PySINDy"].append(np.mean(theirs, axis=0).min())
    return found


def forecast(make: Callable[[], series.Task], method: str) -> Figures:
    """Root mean square errors, over the data's standard deviation."""
    (training, histories, truth), task = (task := make()).parts(), task
    data = jp.Trajectories(training, "ntxy"[: training.ndim])
    model = jp.piano.fit(data, method=method, window=task.window, invariant=None, max_seconds=60)
    found = {"ours": model.forecast(histories[..., None], task.frames)[..., 0]} | series.simple_forecasts(
        task
    )
    errors = {
        name: np.sqrt(np.nanmean((own - truth) ** 2)) / np.nanstd(training) for name, own in found.items()
    }
    return {
        "method": model.report.method,
        "errors": {name: min(float(own), 1e9) for name, own in errors.items()},
    }


def cases(folder: Path, method: str) -> Iterator[tuple[str, Callable[[], Figures]]]:
    for (part, names), name in itertools.product({known: TITLES, peer: ON_A_LINE}.items(), TITLES):
        if name in names:
            yield (
                f"{part.__name__}-{name}",
                lambda part=part, name=name: part(known_laws.SYSTEMS[name](folder)),
            )
    for kind in known_laws.LAWLESS:
        yield f"lawless-{kind}", partial(lawless, kind)
    for name, make in series.tasks(folder, seed=0):
        yield f"series-{method}-{name}", partial(forecast, make, method)


def tables(results: dict[str, Figures]) -> dict[str, str]:
    def part(prefix: str) -> dict[str, Figures]:
        return {name.removeprefix(prefix): own for name, own in results.items() if name.startswith(prefix)}

    def share(error: float) -> str:
        return f"{100 * error:.2g}%" if error >= 1e-5 else "below 0.001%"

    rows = []
    for name, own in part("known-").items():
        right = [draw for draw in own["noisy"] if "error" in draw]
        errors, scores = (
            [draw["error"] for draw in right] or [np.nan],
            [z for draw in right for z in draw["scores"]],
        )
        rows.append(
            [
                TITLES[name],
                share(own["clean"]["error"]) if "error" in own["clean"] else "wrong terms",
                f"{len(right)} of {len(own['noisy'])}",
                f"{share(np.median(errors))}, {share(max(errors))}",
                f"{np.mean(np.abs(scores) < 2):.0%}",
                f"{max(draw['seconds'] for draw in [own['clean'], *own['noisy']]):.0f}",
            ]
        )
    header = ["Data", "Error, clean", "True terms at 5% noise", "Error there: median, worst"]
    found = {"known": table([*header, "Within two standard errors", "Seconds"], rows)}
    counts = part("lawless-")
    found["lawless"] = table(
        ["Data", *counts], [["False laws in 10", *(str(own["false laws"]) for own in counts.values())]]
    )
    rows, forecasts = [], part("series-")
    for name, own in forecasts.items():
        errors, best = own["errors"], min(list(own["errors"])[1:], key=own["errors"].get)
        if errors["ours"] > 1.1 * errors[best]:
            rows.append([name.partition("-")[2], f"{errors['ours']:.2g}", f"{errors[best]:.2g}", best])
    count = f"On {len(forecasts) - len(rows)} of {len(forecasts)} it is at most a tenth worse. The rest:"
    return found | {"series": f"{count}\n\n{table(['Data', 'Error', 'Least error', 'By'], rows)}"}


def draw(results: dict[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(ON_A_LINE), sharey=True), ON_A_LINE, strict=True):
        labels = {"ours": "jp.discover", "PySINDy": "PySINDy, best of 54 settings"}
        for who, errors in results[f"peer-{name}"].items():
            axes.semilogy(100 * np.array(LEVELS), np.maximum(errors, 1e-6), "o-", label=labels[who])
        axes.set(title=TITLES[name].partition(",")[0], xlabel="noise, %")
    figure.axes[0].set_ylabel("mean error of the coefficients")
    figure.axes[1].legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help="known, lawless, peer or series; or the start of a case's name"
    )
    parser.add_argument("--data", type=Path, default=os.environ.get("JAXPDE_REFERENCE_DATA"))
    parser.add_argument("--method", default="auto", help="of fit, for the series")
    parser.add_argument("--results", type=Path, default=Path("runs"), help="published: benchmarks/results")
    parser.add_argument("--docs", action="store_true", help="run nothing, and update docs/laws.md")
    given, results = parser.parse_args(), {}
    if given.data is None:
        parser.error("give the folder of reference data as --data")
    warnings.simplefilter("ignore")
    for name, measure in cases(given.data, given.method):
        path = given.results / "laws" / (re.sub(r"[^\w.-]+", "_", name) + ".json")
        if not (path.exists() or given.docs) and name.startswith(tuple(given.parts) or ""):
            began = time.monotonic()
            write_result(path, {"case": name}, measure(), time.monotonic() - began)
        if path.exists():
            results[name] = json.loads(path.read_text("utf-8"))["figures"]
    print(*(found := tables(results)).values(), sep="\n\n")
    if given.docs:
        page = (DOCS / "laws.md").read_text("utf-8")
        for name, text in found.items():
            page = re.sub(
                rf"(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{text}\n\n\2", page, flags=re.DOTALL
            )
        (DOCS / "laws.md").write_text(page, "utf-8")
        draw(results, DOCS / "figures" / "laws-noise.png")


if __name__ == "__main__":
    main()
