"""Time to an error, compilation included. A driver yields its predictor as it trains; scoring is untimed."""

import math
import time
from typing import Any

from benchmarks.speed.arena import OURS, Contender, failure, own_process
from benchmarks.works import Sprint

SPRINTS = {
    "to-error-helmholtz": Sprint("helmholtz", (-1, -1), (1, 1)),
    "to-error-convection": Sprint("convection", (0, 0), (2 * math.pi, 1)),
}
PEERS = {
    "DeepXDE, Adam then L-BFGS": Contender("deepxde_pinn.sprint"),
    "jinns, natural gradient": Contender("jinns_pinn.sprint", {"optimizer": "natural gradient"}),
    "jinns, SSBroyden": Contender("jinns_pinn.sprint", {"optimizer": "SSBroyden"}),
}
# A peer is stopped after this many times our time.
PATIENCE = 20


def run(work: Sprint) -> dict[str, Any]:
    results = {OURS: _in_own_process(work, Contender("jaxpde_pinn.sprint"), math.inf)}
    for name, peer in PEERS.items():
        try:
            results[name] = _in_own_process(work, peer, PATIENCE * results[OURS]["seconds"])
        except Exception as error:  # a peer may be missing
            results[name] = failure(error)
    return {"title": work.name.capitalize(), "goal": work.goal, "contenders": results}


def _in_own_process(work: Sprint, contender: Contender, limit: float) -> dict[str, float]:
    with own_process() as process:
        return process.submit(_sprint, work, contender, limit).result()


def _sprint(work: Sprint, contender: Contender, limit: float) -> dict[str, float]:
    predictors, seconds, best = contender.function()(work, **contender.options), 0.0, math.inf
    began = time.perf_counter()
    for predict in predictors:
        seconds += time.perf_counter() - began
        best = min(best, work.error(predict))
        if best <= work.goal or seconds >= limit:
            break
        began = time.perf_counter()
    return {"seconds": seconds, "error": best}
