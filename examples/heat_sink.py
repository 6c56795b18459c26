"""A chip under a finned sink, in section: how hot does it get, and how much heat leaves by the fins?"""

import jaxpde as jp

AIR, FILM = 293.15, 50.0  # K, W/(m2 K)

chip = jp.Box(x=(-0.005, 0.005), y=(-0.002, 0), name="case")  # m
sink = jp.Box(x=(-0.02, 0.02), y=(0, 0.004), name="base")
for middle in -0.016, -0.008, 0, 0.008, 0.016:
    sink |= jp.Box(x=(middle - 0.001, middle + 0.001), y=(0.004, 0.024), name="fins")

problem = jp.equations.conduction(
    chip | sink,
    regions={"chip": chip, "sink": sink},
    conductivity=jp.ByRegion(chip=1.5, sink=300.0),  # W/(m K)
    source=jp.ByRegion(chip=1e7, sink=0.0),  # W/m3
    convection=dict.fromkeys(["case", "base", "fins"], (FILM, AIR)),
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-6)
    hottest, place = solution.peak(lambda at, c: at.T)
    flow = solution.integral(lambda at, c: FILM * (at.T - AIR), on="fins")
    print(solution.report)
    print(f"The chip rises {hottest - AIR:.3f} K, at y = {1e3 * place['y']:.2f} mm.")
    print(f"The fins give off {flow:.2f} W for each metre of depth.")
    solution.plot("heat_sink.png")
