"""What the machine has, and the refusal of work that cannot fit in it."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import jax
import psutil

# A container or a Slurm job may have less memory and fewer cores than its host.
_GROUPS, _OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def cores() -> int:
    """Those that this process may use, or fewer if its share of their time is worth fewer."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _limits("cpu", "cpu.max") + _limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([count, *(math.ceil(quota / period) for quota, period in quotas)])


def memory(of_device: bool = False) -> float:
    """In bytes, used or not."""
    if of_device and (statistics := jax.local_devices()[0].memory_stats()):
        return statistics["bytes_limit"]
    limits = _limits("memory", "memory.max") + _limits("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in these files, for this process's control group and each one above it that sets a limit.

    Version 1 has a folder for each controller. A container may see its own group as the top of that folder.
    """
    found = []
    for line in _OWN_GROUP.read_text().splitlines() if _OWN_GROUP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        top, own = _GROUPS / controller if controllers else _GROUPS, Path(path.lstrip("/"))
        for group in own, *own.parents:
            with suppress(OSError):
                words = " ".join((top / group / name).read_text() for name in names).split()
                if words and all(map(str.isdigit, words)):  # "max" and -1 mean none
                    found.append([*map(int, words)])
    return found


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


@contextmanager
def within_memory() -> Iterator[None]:
    """For what `check_fits` let through: NumPy's or XLA's failure to allocate becomes the same refusal."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise ValueError(
            "The solve needs more memory than there is. Ask for a looser tolerance, solve on a part of the "
            "domain, or give a network fewer points or weights."
        ) from error
