"""Fourth order, in SI units: a steel cantilever, 3 m long, under an even load."""

import jaxpde as jp

problem = jp.Problem(
    domain=jp.Box(x=(0, 3)),  # m
    fields=("w",),  # m
    coefficients={"EI": 1.6e6, "q": -5e3},  # N m2, N/m
    residual=lambda at, c: c["EI"] * at.w_xxxx - c["q"],
    conditions={
        "clamped": jp.Condition("x_min", lambda at, c: (at.w, at.w_x)),
        "free": jp.Condition("x_max", lambda at, c: (at.w_xx, at.w_xxx)),
    },
)

if __name__ == "__main__":
    solution = jp.solve(problem)
    print(solution.report)
    print(f"Tip deflection: {solution(x=3)['w']:.8f} m. Theory: {-5e3 * 3**4 / (8 * 1.6e6):.8f} m.")
