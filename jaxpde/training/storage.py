"""The folder format of saved models and checkpoints: a JSON description beside orbax arrays.

A save is drafted in a hidden folder, synced to the disk and read back. Its arrays then move in under a
new name, one rename swaps the description that points to them, and only then do the old arrays go.
Stopped at any moment, it leaves the old save or the new one.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from jaxpde.training.arrays import read_arrays, write_arrays
from jaxpde.training.drafts import sync
from jaxpde.training.locks import LOCK, writing_in
from jaxpde.validation import as_path

FORMAT_VERSION = 1
DESCRIPTION = "jaxpde.json"
CHECKPOINT = "checkpoint"
# In a checkpoint_dir, an ordinary save of the best result so far.
RESULT = "jaxpde-result"
_DRAFT = ".jaxpde-draft"
_ARRAYS = re.compile(r"arrays-(\d+)")
# A file in each arrays folder that holds the folder's name. Unlike the name, it proves that we made it.
_SEAL = "jaxpde-seal"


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
    foreign = folder.is_dir() and not all(map(_is_leftover, folder.iterdir()))
    if holds_save(folder):
        found = read_header(folder)["kind"]
        # A "pinn.solution" and a "patches.solution" are alike. Calls of any kind can share a checkpoint_dir.
        if found.rpartition(".")[2] != kind.rpartition(".")[2] and folder.name != RESULT:
            raise ValueError(
                f"{folder} holds a {found}, which a {kind} would replace. Choose another folder."
            )
    elif foreign:
        raise ValueError(f"{folder} holds files that jaxpde did not write. Choose a new or empty folder.")


def write(
    path: str | os.PathLike[str], kind: str, description: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Save a JSON-ready `description` and a nested dict of arrays with string keys."""
    check_writable(path, kind)
    folder, flat = as_path(path).resolve(), dict(_flattened(arrays))
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "description": description,
        "index": [{"path": key, "shape": a.shape, "dtype": a.dtype.name} for key, a in flat.items()],
    }
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with writing_in(folder):
        check_writable(path, kind)  # another save may have come first
        try:
            _replace(folder, header, list(flat.values()))
        finally:
            shutil.rmtree(folder / _DRAFT, ignore_errors=True)
    for each in new_folders:
        sync(each.parent)


def _replace(folder: Path, header: dict[str, Any], arrays: list[np.ndarray]) -> None:
    current = read_header(folder)["arrays"] if holds_save(folder) else "arrays-0"
    old = [entry for entry in folder.iterdir() if _is_sealed(entry)]
    if holds_save(folder) and (folder / current).exists() and folder / current not in old:
        old.append(folder / current)  # the first release sealed nothing
    names = (f"arrays-{number}" for number in count(int(current.removeprefix("arrays-")) + 1))
    name = next(name for name in names if not os.path.lexists(folder / name))
    text, draft = json.dumps(header | {"arrays": name}, indent=1), folder / _DRAFT
    try:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        write_arrays(draft / name, arrays)
        (draft / name / _SEAL).write_text(name, encoding="utf-8")
        (draft / DESCRIPTION).write_text(text, encoding="utf-8")
        for entry in draft.rglob("*"):
            sync(entry)
        if not all(map(_same, arrays, _read_once(draft)[1])):
            raise OSError("what was read back differs from what was written")
        (draft / name).rename(folder / name)
        sync(folder)
        (draft / DESCRIPTION).replace(folder / DESCRIPTION)
    except (OSError, ValueError) as error:  # tensorstore reports a full disk as the latter
        cause = re.search(r"OS error \d+: \w+ ([^\]]+)", str(error))
        raise OSError(
            f"Could not save {folder}: {cause[1] if cause else error}. Any earlier save there is whole."
        ) from error
    sync(folder)
    for entry in old:
        entry.rename(draft / entry.name)  # in one step, as a folder half removed may have lost its seal


def read(path: str | os.PathLike[str]) -> Stored:
    """Read a folder made by `write`, or the best result so far in a checkpoint_dir."""
    folder = as_path(path)
    if not folder.exists():
        raise FileNotFoundError(f"{folder} does not exist.")
    if not holds_save(folder):
        if not holds_save(folder / RESULT):
            raise ValueError(_why_not_a_save(folder))
        folder = folder / RESULT
    while True:
        name = read_header(folder)["arrays"]
        try:
            header, flat = _read_once(folder)
            break
        except ValueError:
            if read_header(folder)["arrays"] == name:  # or else a save took its place as it was read
                raise
    arrays: dict[str, Any] = {}
    for entry, array in zip(header["index"], flat, strict=True):
        branch = arrays
        for key in entry["path"][:-1]:
            branch = branch.setdefault(key, {})
        branch[entry["path"][-1]] = array
    return Stored(header["kind"], header["description"], arrays)


def _read_once(folder: Path) -> tuple[dict[str, Any], list[np.ndarray]]:
    header = read_header(folder)
    blanks = [np.zeros(entry["shape"], entry["dtype"]) for entry in header["index"]]
    try:
        return header, read_arrays(folder.resolve() / header["arrays"], blanks)
    except ImportError:
        raise
    except Exception as error:  # orbax and tensorstore raise bare Exceptions for damaged files
        raise ValueError(f"The arrays in {folder} are missing or damaged. Copy the whole folder.") from error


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


def with_tuples(value: Any) -> Any:
    """A stored description with tuples again where JSON made lists, so that it can be hashed."""
    if isinstance(value, dict):
        return {name: with_tuples(entry) for name, entry in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def _flattened(tree: Mapping[str, Any], *keys: str) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, *keys, key)
        else:
            array = np.asarray(value)
            yield (*keys, key), array.astype(array.dtype.newbyteorder("="), copy=False)


def _same(written: np.ndarray, found: np.ndarray) -> bool:
    """Bit for bit, so that NaN equals NaN."""
    return (written.shape, written.dtype, written.tobytes()) == (found.shape, found.dtype, found.tobytes())


def _why_not_a_save(folder: Path) -> str:
    kinds = {
        found.parent.name: read_header(found.parent)["kind"] for found in folder.glob(f"*/{DESCRIPTION}")
    }
    within = ", ".join(sorted(name for name, kind in kinds.items() if kind != CHECKPOINT))
    if kinds and not within:
        return f"{folder} holds checkpoints, but no result yet. To resume the run, pass it as checkpoint_dir."
    hint = f" These in it are: {within}." if within else ""
    return f"{folder} is not a folder saved by jaxpde: it has no {DESCRIPTION}.{hint}"


def _is_sealed(entry: Path) -> bool:
    try:
        return (entry / _SEAL).read_bytes() == os.fsencode(entry.name)
    except OSError:
        return False


def _is_leftover(entry: Path) -> bool:
    """Whether a first save may go beside this: the debris of one that was stopped, or a file manager's note.

    The first release's debris bears no proof that it is ours, so it is put up with and never removed.
    """
    return (
        entry.name in (_DRAFT, LOCK, ".DS_Store", f"{DESCRIPTION}.tmp")
        or _is_sealed(entry)
        or bool(re.fullmatch(r"arrays-\d+\.orbax-checkpoint-tmp.*", entry.name))
        or bool(re.fullmatch(r"arrays-\d", entry.name) and (entry / "_CHECKPOINT_METADATA").is_file())
    )
