"""Find a plate's conductivity from eight thermocouples. A pipe heats its hole; water cools its edges."""

from pathlib import Path

import jaxpde as jp

plate = jp.Box(x=(0, 0.2), y=(0, 0.1), name="edges")  # m
hole = jp.Disk(center={"x": 0.06, "y": 0.05}, radius=0.02, name="hole")

problem = jp.Problem(
    domain=plate - hole,
    fields=("T",),  # K
    coefficients={"k": jp.Unknown(10.0, positive=True), "h": 250.0},  # W/(m K), W/(m2 K)
    residual=lambda at, c: at.laplacian("T"),
    conditions={
        "pipe": jp.Condition("hole", lambda at, c: at.T - 400),
        "cooling": jp.Condition("edges", lambda at, c: c["k"] * at.T_n + c["h"] * (at.T - 293)),
    },
    observations=jp.read_observations(Path(__file__).with_name("plate_probes.csv")),
)

if __name__ == "__main__":
    solution = jp.solve(problem)
    print(solution.report)
    print(f"k = {solution.coefficients['k']:.2f} +/- {solution.standard_errors['k']:.2f} W/(m K)")
