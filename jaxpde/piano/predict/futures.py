"""The future of the channels that a model is given, in the forms in which users hold it."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxpde.data import times
from jaxpde.data.trajectories import Trajectories, has_labels, labels_of, real_array
from jaxpde.piano.data.stretches import has_times, time_step

Inputs = ArrayLike | Trajectories | Mapping[str, ArrayLike] | None


def future(inputs: Inputs, names: Sequence[str], shape: tuple[int, ...], history: Any, step: Any) -> Any:
    """As (n, frames, *space, inputs), where `shape` is all of that but the last. `step` is the model's."""
    if not names:
        if inputs is not None:
            raise ValueError("This model was trained without inputs. Leave them out.")
        return np.zeros((*shape, 0), np.float32)
    if inputs is None:
        raise ValueError(
            f"This model is driven by {', '.join(names)}, and needs their future. Pass inputs= with the "
            f"shape {(*shape, len(names))}, or --inputs with a file that holds them."
        )
    if isinstance(inputs, Trajectories):
        own = _of_trajectories(inputs, names, shape[1], history, step)
        # One number for each frame has no axes of space.
        inputs = np.expand_dims(own, tuple(range(2, len(shape)))) if own.ndim == 3 else own
    if not isinstance(inputs, Mapping):
        return _spread("inputs", _array("inputs", inputs), (*shape, len(names)))
    if set(inputs) != set(names):
        raise ValueError(
            f"inputs has {list(inputs)}, and the model is driven by {list(names)}. Give just those."
        )
    columns = [_column(name, _array(f"The input {name}", inputs[name]), shape) for name in names]
    return (jnp if any(isinstance(own, jax.core.Tracer) for own in columns) else np).stack(columns, axis=-1)


def _array(what: str, given: Any) -> Any:
    return given if isinstance(given, jax.core.Tracer) else real_array(what, given)


def _column(name: str, values: Any, shape: tuple[int, ...]) -> Any:
    """One number, one for each frame, or the whole field."""
    if values.ndim < 2:
        values = values.reshape(1, -1, *[1] * (len(shape) - 2))
    return _spread(f"The input {name}", values, shape)


def _spread(what: str, values: Any, shape: tuple[int, ...]) -> Any:
    """An axis of length 1 stands for all its entries. Frames beyond the forecast are left."""
    cut = values[:, : shape[1]] if values.ndim == len(shape) else values
    if cut.ndim != len(shape) or any(
        size not in (1, wanted) for size, wanted in zip(cut.shape, shape, strict=True)
    ):
        raise ValueError(
            f"{what} has the shape {values.shape}, and this forecast needs {shape}: trajectories, frames, "
            "and then the axes of a frame. An axis along which nothing changes may have the length 1."
        )
    return (jnp if isinstance(cut, jax.core.Tracer) else np).broadcast_to(cut, shape)


def _of_trajectories(data: Trajectories, names: Sequence[str], frames: int, history: Any, step: Any) -> Any:
    """By name if its channels have names, and by time if both it and the history have times."""
    named = has_labels(data) and set(names) & set(data.channels)
    if (lacking := set(names) - set(data.channels)) and (named or len(data.channels) != len(names)):
        raise ValueError(
            f"The inputs have the channels {data.channels}, and lack {', '.join(sorted(lacking))}."
        )
    firsts = np.zeros(len(data), int)
    if isinstance(history, Trajectories) and has_times(data) and history.times is not None:
        firsts = _following(data, history, frames, step or time_step(history) or time_step(data) or 1)
    rows = np.arange(len(firsts)) % len(data)
    if (short := data.lengths[rows] - firsts).min() < frames and data.values.shape[1] > 1:
        raise ValueError(
            f"The inputs reach {short.min()} frames past the history, and the forecast {frames}."
        )
    values = np.stack(
        [data.values[row, first : first + frames] for row, first in zip(rows, firsts, strict=True)]
    )
    return values[..., [data.channels.index(name) for name in names]] if named else values


def _following(data: Trajectories, history: Trajectories, frames: int, step: float) -> np.ndarray:
    """For each history, the frame of `data` that comes one step after its end."""
    ends, stamps = np.atleast_2d(history.times)[:, -1], np.atleast_2d(data.times)  # type: ignore[arg-type]
    if times.kind(ends) != times.kind(stamps) or len(data) not in (1, len(history)):
        raise ValueError("The inputs and the history differ in their kind of time, or in their trajectories.")
    firsts = []
    for run in range(len(history) if len(ends) > 1 else len(data)):
        end, row = ends[run % len(ends)], stamps[run % len(stamps)]
        ahead = times.elapsed(np.concatenate([[end], row]), labels_of(data).time_units)[1:] / step
        first = int(np.abs(ahead - 1).argmin())
        steps = times.steps_of(
            np.concatenate([[end], row[first : first + frames]]), step, labels_of(data).time_units
        )
        if (steps != 1).any():
            raise ValueError(
                f"The history ends at {times.shown(end)}, and the inputs have no frame for step "
                f"{(steps != 1).argmax() + 1} after that. Give them at the times of the forecast."
            )
        firsts.append(first)
    return np.array(firsts)
