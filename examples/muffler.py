"""What does an expansion chamber let through? Its transmission loss at 200 frequencies, from one solve."""

import matplotlib.pyplot as plt
import numpy as np

import jaxpde as jp

SOUND, PIPE, RADIUS, LENGTH = 343.0, 0.0243, 0.0766, 0.54  # m/s, m, m, m
FREQUENCIES = np.linspace(20, 3200, 200)  # Hz

pipe = jp.Box(z=(-0.1, LENGTH + 0.1), r=(0, PIPE))
chamber = jp.Box(z=(0, LENGTH), r=(0, RADIUS), name="shell")


def k(c):
    return 2 * np.pi * c["f"] / SOUND


problem = jp.Problem(
    domain=pipe | chamber,
    fields=jp.Field("p", complex=True),
    coefficients={"f": jp.Range(FREQUENCIES[0], FREQUENCIES[-1])},
    residual=lambda at, c: at.r * (at.p_rr + at.p_zz + k(c) ** 2 * at.p) + at.p_r,
    conditions={  # A wave of 1 Pa comes in, and any plane wave leaves by either end.
        "inlet": jp.Condition("z_min", lambda at, c: at.p_n + 1j * k(c) * (at.p - 2)),
        "outlet": jp.Condition("z_max", lambda at, c: at.p_n + 1j * k(c) * at.p),
        "walls and axis": jp.Condition(["r_min", "r_max", "shell"], lambda at, c: at.p_n),
    },
)

if __name__ == "__main__":
    sweep = jp.solve(problem, tolerance=1e-3)
    loss = -20 * np.log10(abs(sweep(z=LENGTH + 0.1, r=0, f=FREQUENCIES)["p"]))
    print(sweep.report)
    print(f"The loss is highest at {FREQUENCIES[loss.argmax()]:.0f} Hz: {loss.max():.2f} dB.")
    plt.figure(figsize=(7, 3.5), layout="constrained")
    plt.plot(FREQUENCIES, loss)
    plt.gca().set(xlabel="frequency (Hz)", ylabel="transmission loss (dB)")
    plt.savefig("muffler.png", dpi=110)
