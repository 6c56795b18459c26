"""Which libraries, or which paths of ours, do which work."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from benchmarks import works
from benchmarks.speed.arena import OURS, Contender, own_process, race


@dataclass(frozen=True)
class Race:
    """Ours come first among the `contenders`. Answers may differ from theirs by the share `tolerance`.

    A `work` that is a `Contender` is made by its driver.
    """

    title: str
    work: Any
    contenders: Mapping[str, Contender]
    tolerance: float | None = 1e-3

    def run(self, rounds: int) -> dict[str, Any]:
        work = self.work
        if isinstance(work, Contender):
            with own_process() as process:
                work = process.submit(work.function()).result()
        results = race(work, self.contenders, rounds, self.tolerance)
        return {"title": self.title, "flops": getattr(work, "flops", None), "contenders": results}

    def among(self, *names: str) -> "Race":
        return replace(self, contenders={name: c for name, c in self.contenders.items() if name in names})


def _ours(driver: str) -> dict[str, Contender]:
    return {OURS: Contender(driver), f"{OURS}, a device per core": Contender(driver, device_per_core=True)}


def _eager_and_compiled(name: str, driver: str, **options: Any) -> dict[str, Contender]:
    return {
        name: Contender(driver, options),
        f"{name}, compiled": Contender(driver, options | {"compiled": True}),
    }


def _operators(function: str) -> dict[str, Contender]:
    driver = f"torch_operators.{function}"
    return _eager_and_compiled("neuraloperator", driver, library="neuraloperator") | {
        "PyTorch": Contender(driver, {"library": "plain"})
    }


def _tenfold(title: str, driver: str, work: Any, larger: Any, **options: tuple[Any, Any]) -> Race:
    less, more = ({name: pair[side] for name, pair in options.items()} for side in (0, 1))
    contenders = {OURS: Contender(driver, less), f"{OURS}, tenfold": Contender(driver, more, work=larger)}
    return Race(title, work, contenders, None)


def _both_transforms(work: works.Spectral) -> Race:
    return Race(
        f"{' x '.join(map(str, work.grid))} points, {work.modes} modes",
        work,
        {
            f"{OURS}, {m}": Contender("jaxpde_operators.spectral_layer", {"method": m})
            for m in ("matmul", "fft")
        },
    )


_ADAM = {
    **_ours("jaxpde_pinn.adam"),
    "nested jvp in jaxpde": Contender("jaxpde_pinn.adam", {"fused": False}),
    **{
        f"DeepXDE, {title}, {mode}": Contender(
            "deepxde_pinn.adam", {"backend": title.lower(), "autodiff": mode}
        )
        for title in ("PyTorch", "JAX")
        for mode in ("reverse", "forward")
    },
    **_eager_and_compiled("PyTorch", "torch_pinn.adam"),
    "jinns": Contender("jinns_pinn.adam"),
}
_SIMULATE = {OURS: Contender("jaxpde_solvers.simulate")}

PRODUCT = Race("Matrix product", 2048, {OURS: Contender("jaxpde_operators.product")})
WITH_PEERS = {
    "adam-helmholtz": Race("Adam step, Helmholtz", works.HELMHOLTZ, _ADAM),
    "adam-wake": Race("Adam step, wake", works.WAKE, _ADAM),
    "meta": Race(
        "Second-order meta-step",
        works.Meta(),
        _ours("jaxpde_pinn.meta") | {"PyTorch": Contender("torch_pinn.meta")},
    ),
    "fno-1d": Race("FNO step, 1-D", works.FNO_1D, _ours("jaxpde_operators.train") | _operators("train")),
    "fno-2d": Race("FNO step, 2-D", works.FNO_2D, _ours("jaxpde_operators.train") | _operators("train")),
    "rollout": Race(
        "Rollout, 11 calls",
        works.Rollout(),
        {OURS: Contender("jaxpde_operators.rollout")} | _operators("rollout"),
        0.1,
    ),
    "e1": Race(
        "A trajectory of E1",
        Contender("jaxpde_solvers.e1"),
        _SIMULATE
        | {
            "py-pde, solve": Contender("pypde_burgers.simulate", {"reuse": False}),
            "py-pde, one stepper for all": Contender("pypde_burgers.simulate", {"reuse": True}),
        },
        None,
    ),
    "e4": Race(
        "A trajectory of E4",
        Contender("jaxpde_solvers.e4"),
        _SIMULATE | {"exponax": Contender("exponax_vorticity.simulate")},
        None,
    ),
}

_SMALL = replace(works.HELMHOLTZ, widths=(2, 20, 14, 14, 1), count=2000)
_FEW_STEPS, _GRID = replace(works.HELMHOLTZ, steps=30), replace(works.FNO_2D, grid=(40, 40), batch=8)
GROWTH = {
    "points": _tenfold(
        "Adam, 1,000 points", "jaxpde_pinn.adam", _FEW_STEPS, replace(_FEW_STEPS, count=10_000)
    ),
    "rows": _tenfold(
        "Gauss-Newton, 2,000 points", "jaxpde_pinn.gauss_newton", _SMALL, replace(_SMALL, count=20_000)
    ),
    "tasks": _tenfold(
        "Meta-step, 3 tasks",
        "jaxpde_pinn.meta",
        works.Meta(steps=3),
        works.Meta(tasks=works.Meta.tasks * 10, steps=3),
    ),
    "trajectories": _tenfold(
        "A pass over 320 trajectories", "jaxpde_operators.epoch", works.FNO_1D, None, trajectories=(320, 3200)
    ),
    "cells": _tenfold(
        "FNO step, 1,600 cells", "jaxpde_operators.train", _GRID, replace(_GRID, grid=(128, 125))
    ),
}
TRANSFORMS = {
    "spectral-1d-few": _both_transforms(works.Spectral(16, (1024,), 64, 16)),
    "spectral-1d-many": _both_transforms(works.Spectral(8, (4096,), 1024, 8)),
    "spectral-2d-few": _both_transforms(works.Spectral(8, (64, 64), 12, 32)),
    "spectral-2d-many": _both_transforms(works.Spectral(2, (256, 256), 64, 8)),
}
RACES = {"product": PRODUCT} | WITH_PEERS | GROWTH | TRANSFORMS
