"""A design: the shape of a cooling fin that sheds the most heat for its metal, by optax through a family."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxpde as jp

nodes, weights = np.polynomial.legendre.leggauss(12)
nodes, weights = (nodes + 1) / 2, weights / 2
LOW, HIGH = np.array([-1.0, 0.0]), np.array([2.0, 4.0])


def thickness(x, taper, bend):
    """Its mean is one, so that every design has the same metal."""
    return jnp.exp(-taper * x - bend * x**2) / (weights @ jnp.exp(-taper * nodes - bend * nodes**2))


problem = jp.Problem(
    domain=jp.Box(x=(0, 1)),
    fields=("T",),
    coefficients={"taper": jp.Range(LOW[0], HIGH[0]), "bend": jp.Range(LOW[1], HIGH[1])},
    residual=lambda at, c: at.d(thickness(at.x, c["taper"], c["bend"]) * at.T_x, "x") - 2 * at.T,
    conditions={
        "base": jp.Condition("x_min", lambda at, c: at.T - 1),
        "tip": jp.Condition("x_max", lambda at, c: at.T_x),
    },
)

if __name__ == "__main__":
    family = jp.solve(problem, tolerance=1e-4)
    print(family.report)

    def heat(design):
        return 2 * weights @ family.function(x=nodes, taper=design[0], bend=design[1])["T"]

    def step(carried, _):
        design, state = carried
        updates, state = optimizer.update(-jax.grad(heat)(design), state)
        return (optax.projections.projection_box(design + updates, LOW, HIGH), state), design

    optimizer, even = optax.adam(0.1), jnp.zeros(2)
    _, path = jax.lax.scan(step, (even, optimizer.init(even)), length=300)
    taper, bend = np.array(path[-1], float)
    print(f"taper = {taper:.2f} and bend = {bend:.2f} shed {heat(path[-1]) / heat(even) - 1:.1%} more heat.")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    designs, x = np.stack(np.meshgrid(*np.linspace(LOW, HIGH, 60).T)), np.linspace(0, 1, 101)
    heats = 2 * family(x=nodes, taper=designs[0, ..., None], bend=designs[1, ..., None])["T"] @ weights
    figure.colorbar(left.contourf(*designs, heats, 24), label="heat shed")
    left.plot(*path.T, "w-", *path[-1], "r*")
    left.set(xlabel="taper", ylabel="bend", title="Adam's path through the designs")
    right.plot(x, thickness(x, 0, 0), "--", x, thickness(x, taper, bend))
    right.set(xlabel="x", ylabel="thickness", title="The even fin and the best one", ylim=0)
    figure.savefig("fin_design.png", dpi=100)
