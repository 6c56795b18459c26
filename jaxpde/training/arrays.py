"""A list of NumPy arrays as a folder in orbax's format, at any path."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

# Orbax takes brackets for a pattern, and then writes no arrays. Tensorstore cannot reach a path with a
# backslash, a part that ends in ".__lock", or bytes that are not UTF-8. So both see only plain paths.
_PLAIN = re.compile(r"(?!.*\.__lock)[\w /.,+=@()-]*")


def write_arrays(folder: Path, arrays: Sequence[np.ndarray]) -> None:
    """`folder` is absolute and new."""
    if not (numbered := _numbered(arrays)):
        folder.mkdir()
    elif _is_plain(folder):
        with _checkpointer() as checkpointer:
            checkpointer.save(folder, numbered)
    else:
        with tempfile.TemporaryDirectory() as scratch, _checkpointer() as checkpointer:
            checkpointer.save(Path(scratch, "arrays"), numbered)
            _copy(Path(scratch, "arrays"), folder)


def read_arrays(folder: Path, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    """`like` gives the shapes and dtypes."""
    if not (wanted := _numbered(like)):
        found = {}
    elif _is_plain(folder):
        with _checkpointer() as checkpointer:
            found = checkpointer.restore(folder, wanted)
    else:
        with tempfile.TemporaryDirectory() as scratch, _checkpointer() as checkpointer:
            _copy(folder, Path(scratch, "arrays"))
            found = checkpointer.restore(Path(scratch, "arrays"), wanted)
    return [np.asarray(found[str(n)]) if blank.size else blank for n, blank in enumerate(like)]


def _numbered(arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """By number, since users' names may hold characters that orbax reserves. It refuses empty arrays."""
    return {str(number): array for number, array in enumerate(arrays) if array.size}


def _is_plain(folder: Path) -> bool:
    return bool(_PLAIN.fullmatch(folder.as_posix().removeprefix(folder.drive)))


def _copy(source: Path, target: Path) -> None:
    """Without the permissions, which `copytree` would carry over and some shared drives refuse."""
    target.mkdir()
    for entry in source.iterdir():
        (_copy if entry.is_dir() else shutil.copyfile)(entry, target / entry.name)


def _checkpointer() -> Any:
    """One that waits for no other process, as orbax's would under `jax.distributed`."""
    import orbax.checkpoint as ocp

    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"jaxpde-{me}")
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
