"""Result files: each run's settings and figures, with the commit and hardware that produced them."""

import json
import os
import platform
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

RESULTS = Path(__file__).parent / "results"


def hardware() -> dict[str, Any]:
    """The device, and the cores that this process may use."""
    device = jax.devices()[0]
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return {
        "device": processor if device.platform == "cpu" else device.device_kind,
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "jax": jax.__version__,
    }


def _commit() -> str:
    command = ["git", "rev-parse", "--short", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True, cwd=RESULTS.parent).stdout.strip()


# Read at import: the code that runs is the code of this commit, whatever is committed during the run.
COMMIT = _commit()


def write_result(path: Path, settings: Mapping[str, Any], figures: Mapping[str, Any], seconds: float) -> None:
    record = {
        "settings": settings,
        "figures": figures,
        "seconds": round(seconds, 1),
        "commit": COMMIT,
        "hardware": hardware(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    draft.replace(path)
