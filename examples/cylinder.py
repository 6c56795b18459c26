"""Steady flow past a cylinder in a channel at a Reynolds number of 20: Schäfer and Turek's benchmark."""

import jaxpde as jp

HEIGHT, DIAMETER, SPEED, DENSITY = 0.41, 0.1, 0.2, 1.0  # m, m, m/s on average, kg/m3

channel = jp.Box(x=(0, 2.2), y=(0, HEIGHT))
cylinder = jp.Disk(center={"x": 0.2, "y": 0.2}, radius=DIAMETER / 2, name="cylinder")

problem = jp.equations.steady_flow(
    channel - cylinder,
    viscosity=1e-3,  # Pa s
    density=DENSITY,
    inlets={"x_min": lambda at, c: (6 * SPEED * at.y * (HEIGHT - at.y) / HEIGHT**2, 0)},
    outlets="x_max",
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-4)
    forces = solution.integral(jp.equations.fluid_force, on="cylinder")  # N/m
    drag, lift = (2 * force / (DENSITY * SPEED**2 * DIAMETER) for force in forces)
    print(solution.report)
    print(f"The drag coefficient is {drag:.4f}, and the lift coefficient {lift:.4f}.")
    solution.plot("cylinder.png")
