"""The six lowest frequencies of a tapered steel membrane, clamped at its root: NAFEMS FV32."""

import jaxpde as jp

corners = {"x": [0, 10, 10, 0], "y": [-2.5, -0.5, 0.5, 2.5]}  # m
membrane = jp.Polygon(corners, name=["free", "free", "free", "root"])
problem = jp.equations.vibration(membrane, young=200e9, poisson=0.3, density=8000, clamped="root")

if __name__ == "__main__":
    modes = jp.modes(problem, count=6, tolerance=1e-4)
    for mode in modes:
        print(f"{mode.coefficients['frequency']:.2f} Hz, to {mode.report.error['frequency']:.0e}")
    modes[3].plot("tapered_membrane.png")
