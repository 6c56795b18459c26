"""Water flows through a heated aluminium block, in section. How hot does the block get?"""

import jaxpde as jp

GAP, PEAK, INLET, POWER, RHO, MU, CAPACITY = 2e-3, 0.03, 293.15, 2e4, 998.0, 1e-3, 4.18e6  # SI


def heat(at, c):  # that the water carries along, beyond that of its supply
    return CAPACITY * at.u * (at.T - INLET)


def flow(at, c):
    du, dv, dT = (at.u * at.d(f, "x") + at.v * at.d(f, "y") for f in "uvT")
    momentum = RHO * du + at.p_x - MU * at.laplacian("u"), RHO * dv + at.p_y - MU * at.laplacian("v")
    return *momentum, at.u_x + at.v_y, CAPACITY * dT - c["k"] * at.laplacian("T")


problem = jp.Problem(
    domain=(block := jp.Box(x=(0, 0.04), y=(-0.004, 0.006))),
    regions={"aluminium": block, "water": jp.Box(x=(0, 0.04), y=(0, GAP))},
    fields=(*(jp.Field(name, on="water") for name in "uvp"), "T"),
    coefficients={"k": jp.ByRegion(aluminium=200.0, water=0.6)},
    residual={"water": flow, "aluminium": lambda at, c: at.laplacian("T")},
    conditions={
        "inlet": jp.Condition("x_min", lambda at, c: (at.u - PEAK * 4 * at.y * (GAP - at.y) / GAP**2, at.v)),
        "supply": jp.Condition("x_min", lambda at, c: c["k"] * at.T_n + heat(at, c), region="water"),
        "outlet": jp.Condition("x_max", lambda at, c: (MU * at.u_n - at.p, at.v)),
        "no slip": jp.Condition("aluminium", lambda at, c: (at.u, at.v)),
        "wall": jp.Interface("aluminium", "water", lambda at, c: (at.T, c["k"] * at.T_n)),
        "heater": jp.Condition("y_min", lambda at, c: c["k"] * at.T_n - POWER),
        "insulated": jp.Condition(["x_max", "y_max"], lambda at, c: at.T_n),
        "front": jp.Condition("x_min", lambda at, c: at.T_n, region="aluminium"),
    },
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-3)
    print(solution.report)
    print(f"Of the heater's 800 W/m, the water takes {solution.integral(heat, on='x_max'):.2f}.")
    solution.plot("cooled_block.png", {"u": lambda at, c: at.u, "T": lambda at, c: at.T})
