"""The commands keep compiled code between runs, in the user's own cache folder."""

import os
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 2**29


def keep_compiled_code() -> None:
    """Unless the user has chosen a cache, or has nowhere to write. Cached code runs, so it is private."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxpde")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
