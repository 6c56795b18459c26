"""The lowest mode of an L-shaped drum. Its eigenvalue is an unknown, and an integral fixes its size."""

import math

import jaxpde as jp

TENSION, DENSITY = 3000.0, 0.26  # N/m, kg/m2

problem = jp.Problem(
    domain=jp.Polygon({"x": [0, 1, 1, -1, -1, 0], "y": [0, 0, 1, 1, -1, -1]}, name="rim"),  # m
    fields=("w",),
    coefficients={"eigenvalue": jp.Unknown(8.0, positive=True)},  # 1/m2
    residual=lambda at, c: at.laplacian("w") + c["eigenvalue"] * at.w,
    conditions={
        "rim": jp.Condition("rim", lambda at, c: at.w),
        "size": jp.Integral(lambda at, c: at.w, equals=1e-3),  # m3
    },
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-6)
    eigenvalue = solution.coefficients["eigenvalue"]
    pitch = math.sqrt(eigenvalue * TENSION / DENSITY) / (2 * math.pi)
    print(solution.report)
    print(f"The eigenvalue is {eigenvalue:.6f} per square metre, and the pitch {pitch:.3f} Hz.")
    solution.plot("drum.png")
