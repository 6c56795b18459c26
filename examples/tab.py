"""At what frequencies does a steel tab with a hole ring, and how does it move?"""

import jaxpde as jp

tab = jp.Box(x=(0, 0.1), y=(0, 0.02)) - jp.Disk({"x": 0.07, "y": 0.01}, 0.004, name="hole")  # m
problem = jp.equations.vibration(tab, young=210e9, poisson=0.3, density=7850, clamped="x_min")

if __name__ == "__main__":
    modes = jp.modes(problem, count=6, tolerance=1e-4)
    print(*(f"{mode.coefficients['frequency']:.1f} Hz" for mode in modes), sep="\n")
    modes[1].plot("tab.png", {"stress": jp.equations.von_mises})
    modes[1].animate("tab.gif")
