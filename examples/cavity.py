"""A system: steady flow in a square cavity under a sliding lid, at a Reynolds number of 100."""

import jaxpde as jp


def navier_stokes(at, c):
    return (
        at.u * at.u_x + at.v * at.u_y + at.p_x - at.laplacian("u") / c["Re"],
        at.u * at.v_x + at.v * at.v_y + at.p_y - at.laplacian("v") / c["Re"],
        at.u_x + at.v_y,
    )


problem = jp.Problem(
    domain=jp.Box(x=(0, 1), y=(0, 1)),
    fields=("u", "v", "p"),
    coefficients={"Re": 100},
    residual=navier_stokes,
    conditions={
        "lid": jp.Condition("y_max", lambda at, c: (at.u - 1, at.v)),
        "walls": jp.Condition(["x_min", "x_max", "y_min"], lambda at, c: (at.u, at.v)),
    },
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-3)
    print(solution.report)
    print(f"u at the centre: {solution(x=0.5, y=0.5)['u']:.4f}")
