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
        return {"title": self.title, "contenders": results}

    def among(self, *names: str) -> "Race":
        return replace(self, contenders={name: c for name, c in self.contenders.items() if name in names})


def _ours(driver: str) -> dict[str, Contender]:
    return {OURS: Contender(driver), f"{OURS}, a device per core": Contender(driver, device_per_core=True)}


def _operators(function: str) -> dict[str, Contender]:
    libraries = {"neuraloperator": "neuraloperator", "PyTorch": "plain"}
    return {
        name: Contender(f"torch_operators.{function}", {"library": own}) for name, own in libraries.items()
    }


def _both_transforms(work: works.Spectral) -> Race:
    return Race(
        f"{' x '.join(map(str, work.grid))} points, {work.modes} modes",
        work,
        {
            f"{OURS}, {m}": Contender("jaxpde_operators.spectral_layer", {"method": m})
            for m in ("matmul", "fft")
        },
    )


# Each library's fastest back end and mode. `torch.compile` fails on PINNs, and does not help FNOs.
_ADAM = {
    OURS: Contender("jaxpde_pinn.adam"),
    "DeepXDE": Contender("deepxde_pinn.adam", {"backend": "jax", "autodiff": "forward"}),
    "PyTorch": Contender("torch_pinn.adam"),
}
_SIMULATE = {OURS: Contender("jaxpde_solvers.simulate")}

WITH_PEERS = {
    "adam-helmholtz": Race(
        "Adam step, Helmholtz", works.HELMHOLTZ, _ADAM | {"jinns": Contender("jinns_pinn.adam")}
    ),
    "adam-wake": Race("Adam step, wake", works.WAKE, _ADAM),
    "meta": Race(
        "Second-order meta-step",
        works.Meta(),
        {OURS: Contender("jaxpde_pinn.meta")} | {"PyTorch": Contender("torch_pinn.meta")},
    ),
    "fno-1d": Race(
        "FNO step, 1-D", works.FNO_1D, {OURS: Contender("jaxpde_operators.train")} | _operators("train")
    ),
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

TRANSFORMS = {
    "spectral-1d-few": _both_transforms(works.Spectral(16, (1024,), 64, 16)),
    "spectral-1d-many": _both_transforms(works.Spectral(8, (4096,), 1024, 8)),
    "spectral-2d-few": _both_transforms(works.Spectral(8, (64, 64), 12, 32)),
    "spectral-2d-many": _both_transforms(works.Spectral(2, (256, 256), 64, 8)),
}
RACES = WITH_PEERS | TRANSFORMS
