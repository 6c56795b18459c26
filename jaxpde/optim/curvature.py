"""The directions in which a loss curves most, found without forming its Hessian."""

from collections.abc import Callable

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PyTree

from jaxpde.validation import check_count


def top_eigenpairs(
    loss: Callable[[PyTree], Array], params: PyTree, count: int = 2, *, seed: int = 0
) -> tuple[np.ndarray, list[PyTree]]:
    """The Hessian's largest eigenvalues in falling order, and unit eigenvectors shaped as `params`.

    This is Lanczos' method on Hessian-vector products, so its memory is that of a gradient.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh

    flat, unravel = ravel_pytree(params)
    check_count("count", count)
    if count >= flat.size:
        raise ValueError(f"count must be below the number of parameters, {flat.size}, not {count}.")
    product = jax.jit(lambda at, along: jax.jvp(jax.grad(lambda w: loss(unravel(w))), (at,), (along,))[1])
    hessian = LinearOperator(
        (flat.size, flat.size), lambda v: np.array(product(flat, v.ravel().astype(flat.dtype))), dtype=float
    )
    start = np.random.default_rng(seed).normal(size=flat.size)
    if not (response := hessian @ start).any():  # Lanczos cannot begin on a loss with no curvature
        return np.zeros(count), [unravel(row) for row in np.eye(count, flat.size, dtype=flat.dtype)]
    if not np.isfinite(response).all():
        raise ValueError("The loss has no finite curvature at these parameters.")
    values, vectors = eigsh(hessian, count, which="LA", v0=start, tol=1e-6)
    return values[::-1], [unravel(vector.astype(flat.dtype)) for vector in vectors.T[::-1]]
