"""A steel block that nothing holds. Six of its modes are rigid motions, at zero, and the next ones ring."""

import jaxpde as jp

block = jp.Box(x=(0, 0.1), y=(0, 0.04), z=(0, 0.02))  # m
problem = jp.equations.vibration(block, young=210e9, poisson=0.3, density=7850)

if __name__ == "__main__":
    modes = jp.modes(problem, count=12)
    print(*(f"{mode.coefficients['frequency']:.1f} Hz" for mode in modes), sep="\n")
    modes[7].plot("free_block.png", {"stress": jp.equations.von_mises})
