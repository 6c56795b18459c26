"""Ten modes of a steel bracket, clamped at its top. Pass a STEP file in millimetres, or take this L."""

import sys

import jaxpde as jp


def vibration(path=None):
    if path:
        part = jp.read_domain(path, scale=0.001)
    else:
        foot = jp.Box(x=(0, 0.05), y=(0, 0.03), z=(0, 0.005), name="foot")
        part = foot | jp.Box(x=(0, 0.005), y=(0, 0.03), z=(0, 0.04), name="leg")
    part = part.named(clamp=lambda at: at.z > part.bounds["z"][1] - 1e-4)
    return jp.equations.vibration(part, young=210e9, poisson=0.3, density=7850, clamped="clamp")


if __name__ == "__main__":
    modes = jp.modes(vibration(*sys.argv[1:]), count=10, tolerance=1e-2)
    print(*(f"{mode.coefficients['frequency']:.0f} Hz" for mode in modes), sep="\n")
    modes[1].plot("bracket_modes.png", {"stress": jp.equations.von_mises})
