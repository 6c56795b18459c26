"""The points of a term as a table: a column "point" and whatever else its kind needs there."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxpde.training.machine import on_cpu

Row = Mapping[str, Any]
Rows = dict[str, np.ndarray]

_CHUNK_ON_A_CPU, _CHUNK_ELSEWHERE = 2**10, 2**14


def column_of(constant: str) -> str:
    """Rows with this column each have their own value of the constant."""
    return f"c[{constant}]"


def take(rows: Rows, index: np.ndarray | Array | slice | int | None) -> Rows:
    return {name: column[index] for name, column in rows.items()}


def join(parts: list[Rows]) -> Rows:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def in_chunks(function: Callable[[Any], Any], rows: Any, chunk: int | None = None) -> Any:
    """Map a compiled function over rows in pieces of one size: bounded memory, and one compilation."""
    count = len(jax.tree.leaves(rows)[0])
    pieces, chunk = [], chunk or (_CHUNK_ON_A_CPU if on_cpu() else _CHUNK_ELSEWHERE)
    for start in range(0, count, chunk):
        index = np.minimum(np.arange(start, start + chunk), count - 1)
        pieces.append(jax.device_get(function(jax.tree.map(lambda column, i=index: column[i], rows))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *pieces)
