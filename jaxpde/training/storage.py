"""The folder format of saved models and checkpoints: a JSON description beside orbax arrays.

A save writes a new arrays folder, swaps the description that points to it in one rename, and only
then removes the old arrays. Killed at any moment, it leaves the old save or the new one.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from jaxpde.validation import as_path

FORMAT_VERSION = 1
DESCRIPTION = "jaxpde.json"
_DRAFT = DESCRIPTION + ".tmp"
_ARRAYS = re.compile(r"arrays-(\d+)(\.orbax-checkpoint-tmp.*)?")


@dataclass(frozen=True)
class Stored:
    """The content of a folder. `arrays` is a nested dict of NumPy arrays, in their saved dtypes."""

    kind: str
    description: dict[str, Any]
    arrays: dict[str, Any]


def holds_save(path: str | os.PathLike[str]) -> bool:
    return (as_path(path) / DESCRIPTION).is_file()


def check_writable(path: str | os.PathLike[str], kind: str) -> None:
    """Refuse a place where saving a `kind` would destroy, or mix with, something else."""
    folder = as_path(path)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and a save is a folder. Choose another path.")
    if holds_save(folder):
        found = read_header(folder)["kind"]
        if found != kind:
            raise ValueError(
                f"{folder} holds a {found}, which a {kind} would replace. Choose another folder."
            )
    elif folder.is_dir() and not all(_is_leftover(entry.name) for entry in folder.iterdir()):
        raise ValueError(f"{folder} holds files that jaxpde did not write. Choose a new or empty folder.")


def write(
    path: str | os.PathLike[str], kind: str, description: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Save a JSON-ready `description` and a nested dict of arrays with string keys."""
    check_writable(path, kind)
    folder = as_path(path).resolve()
    old = [match for entry in folder.glob("arrays-*") if (match := _ARRAYS.fullmatch(entry.name))]
    name = f"arrays-{max((int(match[1]) for match in old), default=0) + 1}"
    flat = {key: np.asarray(value) for key, value in traverse_util.flatten_dict(dict(arrays)).items()}
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "description": description,
        "arrays": name,
        "index": [{"path": key, "shape": a.shape, "dtype": a.dtype.name} for key, a in flat.items()],
    }
    text = json.dumps(header, indent=1, ensure_ascii=False)

    folder.mkdir(parents=True, exist_ok=True)
    # Arrays go by number, since users' names may hold characters that orbax reserves.
    # It refuses empty arrays, which the index alone describes.
    numbered = {str(number): array for number, array in enumerate(flat.values()) if array.size}
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(folder / name, numbered)
        with open(folder / _DRAFT, "w", encoding="utf-8") as draft:
            draft.write(text)
            draft.flush()
            os.fsync(draft.fileno())
    except (OSError, ValueError) as error:  # tensorstore reports a full disk as the latter
        for unfinished in folder / name, *folder.glob(f"{name}.orbax-*"):
            shutil.rmtree(unfinished, ignore_errors=True)
        cause = re.search(r"OS error \d+: \w+ ([^\]]+)", str(error))
        raise OSError(
            f"Could not save {folder}: {cause[1] if cause else error}. Any earlier save there is whole."
        ) from error
    os.replace(folder / _DRAFT, folder / DESCRIPTION)
    for match in old:
        shutil.rmtree(folder / match[0])


def read(path: str | os.PathLike[str]) -> Stored:
    """Read a folder made by `write`."""
    folder = as_path(path)
    if not folder.exists():
        raise FileNotFoundError(f"{folder} does not exist.")
    if not holds_save(folder):
        within = ", ".join(sorted(found.parent.name for found in folder.glob(f"*/{DESCRIPTION}")))
        hint = f" These in it are: {within}." if within else ""
        raise ValueError(f"{folder} is not a folder saved by jaxpde: it has no {DESCRIPTION}.{hint}")
    header = read_header(folder)
    blanks = [np.zeros(entry["shape"], entry["dtype"]) for entry in header["index"]]
    wanted = {str(number): blank for number, blank in enumerate(blanks) if blank.size}
    try:
        with _checkpointer() as checkpointer:
            found = checkpointer.restore(folder.resolve() / header["arrays"], wanted)
    except Exception as error:  # orbax and tensorstore raise bare Exceptions for damaged files
        raise ValueError(f"The arrays in {folder} are missing or damaged. Copy the whole folder.") from error
    flat = {
        tuple(entry["path"]): found.get(str(number), blanks[number])
        for number, entry in enumerate(header["index"])
    }
    arrays = jax.tree.map(np.asarray, traverse_util.unflatten_dict(flat))
    return Stored(header["kind"], header["description"], arrays)


def with_tuples(value: Any) -> Any:
    """A stored description with tuples again where JSON made lists, so that it can be hashed."""
    if isinstance(value, dict):
        return {name: with_tuples(entry) for name, entry in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def _checkpointer() -> Any:
    """One that waits for no other process, as orbax's would under `jax.distributed`."""
    import orbax.checkpoint as ocp

    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"jaxpde-{me}")
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _is_leftover(name: str) -> bool:
    """Whether `name` is the debris of an interrupted first save, or a file manager's hidden file."""
    return name == _DRAFT or name == ".DS_Store" or bool(_ARRAYS.fullmatch(name))


def read_header(folder: Path) -> dict[str, Any]:
    try:
        header = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
        newer = (version := header["format_version"]) > FORMAT_VERSION
        if not newer and not _ARRAYS.fullmatch(header["arrays"]):
            raise ValueError("Its arrays lie elsewhere.")
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder / DESCRIPTION} is damaged. Copy the whole folder again.") from error
    if newer:
        raise ValueError(
            f"{folder} has format version {version}, and this jaxpde reads up to {FORMAT_VERSION}. "
            "Upgrade jaxpde."
        )
    return header
