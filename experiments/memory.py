"""Peak memory, measured without importing any library that would add to it."""

import re
import resource
import sys
from pathlib import Path

_STATUS = Path("/proc/self/status")


def peak_megabytes() -> float:
    """Of the accelerator if this process has used one, or else of the process."""
    jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e6
    if jax and (statistics := jax.local_devices()[0].memory_stats()):
        return statistics["peak_bytes_in_use"] / 1e6
    if _STATUS.exists():  # on Linux, a child's ru_maxrss starts at its parent's
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", _STATUS.read_text())[0]) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
