"""Sharing a step's rows among devices, which may belong to several processes.

Every device holds the whole state and data. An algorithm marks its row-wise work with `by_rows` or
`summed`, and is otherwise written for one device, so its result does not depend on their number.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int, PyTree

from jaxpde.validation import check_count

Value = TypeVar("Value")

_AXIS = "jaxpde_rows"


@dataclass(frozen=True)
class Devices:
    """Those of one run. With no mesh, it is JAX's default device."""

    mesh: Mesh | None = None

    @classmethod
    def first(cls, count: int) -> "Devices":
        check_count("devices", count)
        if count > jax.device_count():
            raise ValueError(
                f"devices is {count}, and JAX sees {jax.device_count()}. Ask for fewer or, on a CPU, "
                f"set JAX_NUM_CPU_DEVICES={count} before Python starts."
            )
        if count == 1:
            return cls()
        spans = count > jax.local_device_count()
        if spans and count < jax.device_count():
            raise ValueError(
                f"A run over several processes takes all {jax.device_count()} devices, not {count}. "
                "Pass devices=jax.device_count()."
            )
        return cls(Mesh((jax.devices() if spans else jax.local_devices())[:count], (_AXIS,)))

    @property
    def span_processes(self) -> bool:
        return self.mesh is not None and self.mesh.is_multi_process

    @property
    def leads(self) -> bool:
        """Whether this process is the one that writes checkpoints and shows progress."""
        return not self.span_processes or jax.process_index() == 0

    def replicated(self, tree: Value) -> Value:
        return tree if self.mesh is None else _copied(self, tree)

    def on_each(self, function: Callable[..., Value]) -> Callable[..., Value]:
        """Under `jit`, every device runs `function`, in which `by_rows` and `summed` share the work."""
        if self.mesh is None:
            return function
        # Unchecked, a gradient is a device's own until `in_common` sums it, as MAML's inner steps need.
        whole = PartitionSpec()
        return jax.shard_map(function, mesh=self.mesh, in_specs=whole, out_specs=whole, check_vma=False)

    def local(self, tree: Value) -> Value:
        """Results as ordinary arrays, for host code that knows nothing of meshes."""
        return tree if self.mesh is None else jax.device_put(jax.device_get(tree))

    def agreed(self, tree: Value) -> Value:
        """The leader's version. Processes that acted on their own would wait for each other forever."""
        return multihost_utils.broadcast_one_to_all(tree) if self.span_processes else tree

    def largest(self, number: int) -> int:
        return int(multihost_utils.process_allgather(number).max()) if self.span_processes else number

    def now(self) -> float:
        """The leader's `time.monotonic`."""
        with jax.enable_x64():
            return float(self.agreed(time.monotonic()))


def sharing() -> int:
    """How many devices share the work being traced."""
    return jax.sharding.get_abstract_mesh().shape.get(_AXIS, 1)


def by_rows(function: Callable[[PyTree], PyTree], rows: PyTree) -> PyTree:
    """`function(rows)`, where each row of the result depends on that row alone. Calls must not nest.

    Weights that `function` uses must come from `in_common` if they are to get a gradient.
    """
    if sharing() == 1:
        return function(rows)
    count = len(jax.tree.leaves(rows)[0])
    mine = jnp.minimum(_own_numbers(count), count - 1)
    results = function(jax.tree.map(lambda column: column[mine], rows))
    return jax.tree.map(lambda share: _gathered(share)[:count], results)


def in_common(weights: Value) -> Value:
    """The same weights, whose gradient is the sum of the devices' own."""
    return weights if sharing() == 1 else _in_common(weights)


def on_all(flag: Array) -> Array:
    """Whether it holds on every device. GPUs round differently, and one that left a loop alone would hang."""
    return flag if sharing() == 1 else jax.lax.pmin(jnp.int32(flag), _AXIS) > 0


def summed(function: Callable[[Int[Array, ""]], PyTree], count: int) -> PyTree:
    """The sum of `function(number)` for the numbers below `count`, a multiple of `sharing()`, in turn."""
    numbers, function = _own_numbers(count), jax.jit(function)  # traced once, for its shapes too
    if len(numbers) == 1:
        total = function(numbers[0])
    else:
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, numbers[0]))
        total, _ = jax.lax.scan(
            lambda sums, n: (jax.tree.map(jnp.add, sums, function(n)), None), zeros, numbers
        )
    return total if sharing() == 1 else jax.lax.psum(total, _AXIS)


def _own_numbers(count: int) -> Int[Array, " share"]:
    share = -(-count // sharing())
    return jnp.arange(share) + (share * jax.lax.axis_index(_AXIS) if sharing() > 1 else 0)


@jax.custom_vjp
def _in_common(weights: Value) -> Value:
    return weights


@jax.custom_vjp
def _gathered(share: Array) -> Array:
    return jax.lax.all_gather(share, _AXIS, tiled=True)


def _own_share(_: None, whole: Array) -> tuple[Array]:
    """Every device has the same gradient of the gathered rows, so it needs no word from the others."""
    return (whole.reshape(sharing(), -1, *whole.shape[1:])[jax.lax.axis_index(_AXIS)],)


_in_common.defvjp(lambda weights: (weights, None), lambda _, own: (jax.lax.psum(own, _AXIS),))
_gathered.defvjp(lambda share: (_gathered(share), None), _own_share)


@partial(jax.jit, static_argnums=0)
def _copied(devices: Devices, tree: Value) -> Value:
    return devices.on_each(lambda same: same)(tree)
