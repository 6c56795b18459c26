"""Which libraries do which work."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks import works
from benchmarks.arena import OURS, Contender


@dataclass(frozen=True)
class Race:
    """Ours come first among the `contenders`. Answers may differ from theirs by the share `tolerance`."""

    title: str
    work: Any
    contenders: Mapping[str, Contender]
    tolerance: float = 1e-3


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


_ADAM = {
    **_ours("jaxpde_pinn.adam"),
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

RACES = {
    "adam-helmholtz": Race("Adam step, Helmholtz", works.HELMHOLTZ, _ADAM),
    "adam-wake": Race("Adam step, wake", works.WAKE, _ADAM),
    "meta": Race(
        "Meta-step",
        works.Meta(),
        _ours("jaxpde_pinn.meta") | _eager_and_compiled("PyTorch", "torch_pinn.meta"),
    ),
    "fno-1d": Race("FNO step, 1-D", works.FNO_1D, _ours("jaxpde_operators.train") | _operators("train")),
    "fno-2d": Race("FNO step, 2-D", works.FNO_2D, _ours("jaxpde_operators.train") | _operators("train")),
    "rollout": Race(
        "Rollout", works.Rollout(), {OURS: Contender("jaxpde_operators.rollout")} | _operators("rollout"), 0.1
    ),
}
