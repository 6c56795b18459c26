"""A steel bracket from a Gmsh file, clamped at its top and loaded at its tip, written out for ParaView."""

from pathlib import Path

import jaxpde as jp

problem = jp.equations.elasticity(
    jp.read_domain(Path(__file__).with_suffix(".msh")),  # m; the boundaries have the file's names
    young=210e9,  # Pa
    poisson=0.3,
    displacements={"clamp": {"u": 0, "v": 0}},
    tractions={"load": (0, -5e6)},  # Pa
)

if __name__ == "__main__":
    solution = jp.solve(problem, tolerance=1e-4)
    sag = -solution(x=0.08, y=0.01)["v"]
    # At the clamp's two corners the stress of this model is infinite, so ask at the fillet.
    highest, place = solution.peak(jp.equations.von_mises, on="fillet")
    print(solution.report)
    print(f"The tip sags {1e3 * sag:.4f} mm, and the fillet's stress peaks at {highest / 1e6:.1f} MPa.")
    solution.export("bracket.vtu", quantities=jp.equations.von_mises)
    solution.plot("bracket.png", jp.equations.von_mises)
