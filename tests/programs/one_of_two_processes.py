"""python -m programs.one_of_two_processes PORT NUMBER FOLDER: a run of each half, shared over loopback."""

import sys
from pathlib import Path

import jax
import numpy as np

address, number, folder = f"127.0.0.1:{sys.argv[1]}", int(sys.argv[2]), Path(sys.argv[3])
jax.config.update("jax_platforms", "cpu")
jax.distributed.initialize(
    address, 2, number, cluster_detection_method="deactivate", coordinator_bind_address=address
)

from programs.small_runs import RUNS  # noqa: E402

answers = {name: RUNS[name](devices=2, checkpoint_dir=folder / name) for name in ("adam", "piano")}
answers["timed"] = RUNS["adam"](devices=2, max_seconds=600)
np.savez(folder / f"process-{number}.npz", **answers)
