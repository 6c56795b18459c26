"""Checkpoints from which a run resumes as if it had never stopped."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxpde.training import storage
from jaxpde.validation import as_path

State = TypeVar("State")
_KIND = storage.CHECKPOINT


class Result(Protocol):
    """A solution, a learned start or a model."""

    def save(self, path: str | os.PathLike[str]) -> None: ...


@dataclass(frozen=True)
class Snapshot(Generic[State]):
    """A run after `step` steps. `history` has each entry of the steps' info, one value a step."""

    state: State
    step: int
    history: dict[str, np.ndarray]
    stopped_early: bool = False


class Checkpoints:
    """The latest snapshot of each stage of a run, one folder a stage, and the best result so far.

    `settings` (JSON-ready) identify the run: a checkpoint made under other settings is refused.
    Calls of different kinds can share a folder. `mark` is a setting that only this kind of call has.
    """

    def __init__(
        self, directory: str | os.PathLike[str], settings: Mapping[str, Any], mark: str = ""
    ) -> None:
        self.directory = as_path(directory)
        self.settings = json.loads(json.dumps(settings))
        self._advanced = False
        if self.directory.exists() and not self.directory.is_dir():
            raise ValueError(f"checkpoint_dir {self.directory} is a file. Choose a folder.")
        if storage.holds_save(self.directory):
            raise ValueError(f"checkpoint_dir {self.directory} holds a saved model. Choose another folder.")
        self.directory.mkdir(parents=True, exist_ok=True)  # fails now, not at the first save
        self._shared = False
        for stored in stored_settings(directory):
            if mark in stored:
                self._check_settings(stored)
            else:
                self._shared = True

    def save(self, stage: str, snapshot: Snapshot[Any]) -> None:
        leaves = {str(number): leaf for number, leaf in enumerate(_stored_leaves(snapshot.state))}
        arrays = {"state": leaves, "history": snapshot.history}
        self._write(stage, arrays, step=snapshot.step, stopped_early=snapshot.stopped_early)

    def save_arrays(self, stage: str, arrays: Mapping[str, Any]) -> None:
        """For a stage whose shapes change as it goes: a nested dict of arrays, in place of a snapshot."""
        self._write(stage, arrays)

    def save_result(self, result: Result | Sequence[Result]) -> None:
        """Keep what `jp.load` of the directory opens. Several results go in folders numbered from 1."""
        if isinstance(result, Sequence):
            for number, each in enumerate(result, start=1):
                each.save(self.directory / f"{storage.RESULT}-{number}")
        else:
            result.save(self.directory / storage.RESULT)

    def finish(self, result: Result | Sequence[Result]) -> None:
        """Keep the final result. A call that took no step leaves that of another call in the directory."""
        of_another = self._shared and storage.holds_save(self.directory / storage.RESULT)
        if self._advanced or (not of_another and os.access(self.directory, os.W_OK)):
            self.save_result(result)

    def holds(self, stage: str) -> bool:
        return storage.holds_save(self._folder(stage))

    def restore(self, stage: str, like: State) -> Snapshot[State] | None:
        """The stage's snapshot with a state shaped as `like`, or None if it has none yet."""
        if (stored := self._read(stage)) is None:
            return None
        leaves = [stored.arrays["state"][str(number)] for number in range(len(stored.arrays["state"]))]
        if [leaf.shape for leaf in leaves] != [np.shape(leaf) for leaf in _stored_leaves(like)]:
            raise ValueError(
                f"The checkpoint in {self._folder(stage)} is of another model. Use a new checkpoint_dir."
            )
        state = jax.tree.map(jnp.asarray, _from_stored_leaves(like, iter(leaves)))
        history = stored.arrays.get("history", {})
        return Snapshot(state, stored.description["step"], history, stored.description["stopped_early"])

    def restore_arrays(self, stage: str) -> dict[str, Any] | None:
        stored = self._read(stage)
        return stored.arrays if stored else None

    def _write(self, stage: str, arrays: Mapping[str, Any], **description: Any) -> None:
        storage.write(self._folder(stage), _KIND, {"settings": self.settings, **description}, arrays)
        self._advanced = True

    def _read(self, stage: str) -> storage.Stored | None:
        storage.check_writable(self._folder(stage), _KIND)
        if not self.holds(stage):
            return None
        stored = storage.read(self._folder(stage))
        self._check_settings(stored.description["settings"])
        return stored

    def _folder(self, stage: str) -> Path:
        return self.directory / stage.replace(" ", "-")

    def _check_settings(self, stored: dict[str, Any]) -> None:
        if changes := list(_changes(stored, self.settings)):
            raise ValueError(
                f"{self.directory} belongs to another run: {'; '.join(changes)}. "
                "Restore those settings or use a new checkpoint_dir."
            )


def _packs(node: Any) -> bool:
    """Such a part of a state is stored in another layout than it computes in."""
    return hasattr(node, "stored_leaves")


def _stored_leaves(state: Any) -> list[Any]:
    nodes = jax.tree.leaves(state, is_leaf=_packs)
    return [leaf for node in nodes for leaf in (node.stored_leaves() if _packs(node) else [node])]


def _from_stored_leaves(like: Any, leaves: Iterator[np.ndarray]) -> Any:
    def filled(node: Any) -> Any:
        return (
            node.from_stored_leaves([next(leaves) for _ in node.stored_leaves()])
            if _packs(node)
            else next(leaves)
        )

    return jax.tree.map(filled, like, is_leaf=_packs)


def _changes(then: Any, now: Any, name: str = "") -> Iterator[str]:
    """A setting that only one side has was added by a later release, and is no conflict."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in sorted(then.keys() & now.keys()):
            yield from _changes(then[key], now[key], f"{name}.{key}".lstrip("."))
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        if any(any(_changes(*pair)) for pair in zip(then, now, strict=True)):
            yield f"{name} was {then} and is now {now}"
    elif then != now:
        yield f"{name} was {then} and is now {now}"


def stored_settings(directory: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Those of each stage that left a checkpoint here."""
    saves = (
        storage.read_header(found.parent) for found in as_path(directory).glob(f"*/{storage.DESCRIPTION}")
    )
    return [save["description"]["settings"] for save in saves if save["kind"] == _KIND]


def fingerprint(tree: Any) -> str:
    """A short digest of a pytree's arrays, to put in a run's settings in place of the data."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        array = np.ascontiguousarray(leaf)
        digest.update(f"{array.shape}{array.dtype}".encode())
        digest.update(array.data)
    return digest.hexdigest()[:16]
