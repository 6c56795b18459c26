"""What the machine has, and the refusal of work that cannot fit in it."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

import jax
import psutil

# A container or a Slurm job may have less memory than its host.
_GROUPS, _OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory(of_device: bool = False) -> float:
    """In bytes, used or not."""
    if of_device and (statistics := jax.local_devices()[0].memory_stats()):
        return statistics["bytes_limit"]
    own = Path(_OWN_GROUP.read_text().rpartition(":/")[2].strip() if _OWN_GROUP.exists() else "")
    files = (_GROUPS / group / "memory.max" for group in (own, *own.parents))
    limits = (file.read_text().strip() for file in files if file.exists())
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def release_memory() -> None:
    """The compiler and large forecasts free hundreds of megabytes, which glibc keeps unless it is asked."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def check_fits(work: str, needed: float, remedy: str, on_device: bool = False) -> None:
    """`needed` is a low estimate in bytes, so that nothing is refused that could run."""
    if needed > (there := memory(on_device)):
        raise ValueError(
            f"{work} needs at least {needed / 1e9:,.1f} GB of memory, "
            f"and there are {there / 1e9:,.1f}. {remedy}"
        )
