"""What the commands that train share: devices, and checkpoints that nobody had to ask for."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import jaxpde as jp
from jaxpde.validation import check_count

CACHE = "jaxpde-cache"

Seed = Annotated[int, Option(help="The random seed.")]
Progress = Annotated[bool, Option(help="Show progress.")]
Devices = Annotated[int, Option(help="GPUs, or cores of a CPU, that share each step.")]
CheckpointDir = Annotated[
    Path | None,
    Option(help=f"Keep checkpoints here. By default they lie in {CACHE} beside --out until the run ends."),
]


def offer_devices(count: int) -> None:
    """JAX sees a CPU as one device, unless it is told otherwise before its first array."""
    import jax

    check_count("--devices", count)
    if count > 1:
        with suppress(RuntimeError):  # too late, so the devices that there are must do
            jax.config.update("jax_num_cpu_devices", count)


@contextmanager
def checkpoints(
    chosen: Path | None, out: Path, inputs: Iterable[Path], *options: object
) -> Iterator[Path | None]:
    """The chosen folder, or one that only this command line on these files would find, until it succeeds.

    What a run makes of its last good state, should it diverge, is saved there too.
    """
    stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in inputs]
    digest = hashlib.sha256(repr((out.resolve(), stamps, options)).encode()).hexdigest()[:12]
    folder = chosen or out.resolve().parent / CACHE / digest
    if not chosen and not os.access(out.resolve().parent, os.W_OK):
        print(f"No checkpoints, as {out.parent} is read-only. Give a --checkpoint-dir.", file=sys.stderr)
        yield None
        return
    try:
        yield folder
        if not chosen:
            shutil.rmtree(folder)
    except jp.DivergenceError as error:
        if error.result is None:
            raise
        error.result.save(folder / "last-good")
        raise FloatingPointError(
            f"{error} Its last good state is saved as {folder / 'last-good'}."
        ) from error
    finally:
        if not chosen:
            for empty in folder, folder.parent:
                with suppress(OSError):
                    empty.rmdir()
