"""A concrete wall under a heating mat whose power was logged each minute. The log is simulated."""

from pathlib import Path

import jaxpde as jp

AIR = 283.15  # K

power = jp.Table.read(Path(__file__).with_suffix(".csv"), "power", t="time")  # W/m2, over s

problem = jp.equations.conduction(
    jp.Box(x=(0, 0.2), t=(0, 999 * 60)),  # m, s
    conductivity=1.4,  # W/(m K)
    capacity=2300 * 880,  # J/(m3 K)
    initial=AIR,
    fluxes={"x_min": power},
    convection={"x_max": (10.0, AIR)},  # W/(m2 K)
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-6)
    hottest, place = solution.peak(lambda at, c: at.T)
    print(solution.report)
    print(f"The wall rises at most {hottest - AIR:.3f} K, after {place['t'] / 3600:.2f} hours.")
    solution.plot("logged_wall.png")
