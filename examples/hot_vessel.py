"""The thermal stress in a steel body of revolution that is warmed by r + z: NAFEMS LE11."""

import jaxpde as jp

ORIGIN, BORE, SHOULDER = {"r": 0, "z": 0}, 0.5**0.5, 1.47**0.5  # m

neck = jp.Polygon(
    {"r": [BORE, SHOULDER, 1, 1, BORE], "z": [0.7, 0.7, 1.39, 1.79, 1.79]},
    name=["skin", "skin", "skin", "top", "skin"],
)
foot = jp.Polygon({"r": [BORE, 1.5, 1.5, BORE], "z": [0, 0, 0.7, 0.7]}, name=["base", "skin", "skin", "skin"])
bowl = foot - (jp.Box(r=(0, 2), z=(-1, 1), name="skin") - jp.Disk(ORIGIN, 1.4, name="skin"))

problem = jp.equations.elasticity(
    (bowl | neck) - jp.Disk(ORIGIN, 1.0, name="skin"),
    young=210e9,
    poisson=0.3,
    displacements={"base": {"w": 0}, "top": {"w": 0}},
    expansion=2.3e-4,
    temperature=lambda at, c: at.r + at.z,
)


def axial_stress(at, c):
    return jp.equations.stress(at, c)[2, 2]


if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-7)
    print(solution.report)
    print(f"At the inside of the base it is {solution.evaluate(axial_stress, r=1, z=0) / 1e6:.1f} MPa.")
    solution.plot("hot_vessel.png", axial_stress)
