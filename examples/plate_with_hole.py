"""A steel plate of 200 by 100 mm with a 20 mm hole, pulled at 100 MPa. By symmetry, a quarter will do."""

import jaxpde as jp

quarter = jp.Box(x=(0, 0.1), y=(0, 0.05))  # m
hole = jp.Disk(center={"x": 0, "y": 0}, radius=0.01, name="hole")

problem = jp.equations.elasticity(
    quarter - hole,
    young=210e9,  # Pa
    poisson=0.3,
    displacements={"x_min": {"u": 0}, "y_min": {"v": 0}},
    tractions={"x_max": (100e6, 0)},  # Pa
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-6)
    highest, place = solution.peak(jp.equations.von_mises)
    print(solution.report)
    print(f"The stress peaks at {highest / 1e6:.2f} MPa, at x = {place['x']:.4f} and y = {place['y']:.4f} m.")
    solution.plot("plate_with_hole.png", jp.equations.von_mises)
