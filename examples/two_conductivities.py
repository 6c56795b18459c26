"""The conductivities of a plaster and a foam, from two slabs and a pipe. The readings are simulated."""

from pathlib import Path

import pandas as pd

import jaxpde as jp

COLD = 293.15  # K
k = jp.ByRegion(plaster=jp.Unknown(1.0, positive=True), foam=jp.Unknown(0.1, positive=True))  # W/(m K)


def rig(whole, plaster, heated, cooled, flux):  # m, W/m2
    regions = {"foam": whole, "plaster": plaster}
    return jp.equations.conduction(
        whole, k, regions=regions, fluxes={heated: flux}, temperatures={cooled: COLD}
    )


def disk(radius, name):
    return jp.Disk(center={"x": 0, "y": 0}, radius=radius, name=name)


rigs = {
    "thick": rig(jp.Box(x=(0, 0.05)), jp.Box(x=(0, 0.04)), "x_min", "x_max", 100.0),
    "thin": rig(jp.Box(x=(0, 0.03)), jp.Box(x=(0.02, 0.03)), "x_min", "x_max", 60.0),
    "pipe": rig(disk(0.05, "skin") - disk(0.01, "bore"), disk(0.04, "joint"), "bore", "skin", 400.0),
}


def fit(readings):
    runs = [rigs[name].with_observations(rows, {"T": "error"}) for name, rows in readings.groupby("rig")]
    return jp.solve(runs, progress=False)[0]


if __name__ == "__main__":
    solution = fit(pd.read_csv(Path(__file__).with_suffix(".csv")))
    for name, value in solution.coefficients["k"].items():
        print(f"{name}: {value:.5f} +/- {solution.standard_errors['k'][name]:.5f} W/(m K)")
    solution.plot("two_conductivities.png")
