"""The first twelve modes of a round drum. Those with a still diameter come in pairs."""

import jaxpde as jp

problem = jp.Problem(
    domain=jp.Disk({"x": 0, "y": 0}, 1.0, name="rim"),
    fields="w",
    coefficients={"k": jp.Unknown(1.0)},  # the wavenumber; its guess does not matter
    residual=lambda at, c: at.laplacian("w") + c["k"] ** 2 * at.w,
    conditions={"rim": jp.Condition("rim", lambda at, c: at.w)},
)

if __name__ == "__main__":
    modes = jp.modes(problem, count=12)
    print(*(f"{mode.coefficients['k']:.6f}" for mode in modes))
    modes[8].plot("round_drum.png")
