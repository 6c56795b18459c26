"""Writing a file so that a kill, a full disk or a power cut leaves the earlier one or the new one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxpde.validation import as_path

# Windows and some network file systems cannot sync a folder.
_CANNOT_SYNC = errno.EACCES, errno.EINVAL, errno.ENOTSUP


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a file of the same name in a hidden folder. Once written, it takes the place of `path`."""
    target = as_path(path).resolve()
    draft = target.parent / f".jaxpde-{secrets.token_hex(6)}" / target.name  # jobs may share a folder
    try:
        draft.parent.mkdir()
        yield draft
        sync(draft)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except (OSError, RuntimeError) as error:  # netCDF4 raises the latter for a full disk
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"Could not write {path}: {cause}. Any earlier file there is unchanged.") from error
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)
    sync(target.parent)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of entries, is on the disk."""
    is_folder = path.is_dir()
    try:
        descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if not (is_folder and error.errno in _CANNOT_SYNC):
            raise
