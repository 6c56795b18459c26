"""Writing a file so that a kill or a full disk leaves the earlier one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxpde.validation import as_path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden file to write, which takes the place of `path` once it is complete."""
    target = as_path(path).resolve()
    draft = target.with_name(f".{os.getpid()}-{target.name}")  # jobs may share a folder
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except (OSError, RuntimeError) as error:  # netCDF4 raises the latter for a full disk
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"Could not write {path}: {cause}. Any earlier file there is unchanged.") from error
    finally:
        draft.unlink(missing_ok=True)
