"""Every training step lowers for CUDA, with the sizes of a GPU, exact products and no branch on the host."""

import re

import jax
import pytest

import jaxpde as jp
from jaxpde.training import loop


class LoweredError(Exception):
    pass


@pytest.fixture
def lowered(monkeypatch):
    """The CUDA programs of a call's stages, each of which then takes no step."""
    found = {}

    def export(algorithm, state, *, key, steps, stage, devices=loop._ONE_DEVICE, **_):
        own = algorithm.algorithm(0) if isinstance(algorithm, loop.Streaming) else algorithm
        leaves, structure = jax.tree.flatten((own, state))

        def step(*arrays):
            return jax.tree.leaves(
                loop.run_chunk(*structure.unflatten(arrays), key, 0, 1, loop._length(100), devices)
            )

        found[stage] = jax.export.export(jax.jit(step), platforms=["cuda"])(*leaves).mlir_module()
        if stage in found["last"]:
            raise LoweredError
        return loop.Snapshot(state, 0, {})

    def of(call, last):
        found["last"] = last
        with pytest.raises(LoweredError):
            call()
        del found["last"]
        return found

    monkeypatch.setattr("jaxpde.training.trainer.train", export)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr("jaxpde.piano.train.validation.Validation.error_with", lambda *_: 1.0)
    jax.clear_caches()
    yield of
    jax.clear_caches()


def check(program):
    assert "stablehlo.case" not in program and "stablehlo.if" not in program
    products = re.findall(r"stablehlo.dot_general.*xf32>", program)
    assert products and not [line for line in products if "HIGHEST" not in line]


class Whichever:
    def __contains__(self, stage):
        return True


@pytest.mark.parametrize(("backbone", "stages"), [("gated", 3), ("fno", 2)])
@pytest.mark.slow
def test_the_stages_of_a_fit(lowered, backbone, stages):
    data, recipe = (
        jp.datasets.generate("e1", n=6, frames=12, points=16),
        jp.piano.Recipe(equation=False, backbone=backbone, width=4),
    )
    programs = lowered(lambda: jp.piano.fit(data, window=3, recipe=recipe), last=["operator"])
    assert len(programs) == stages
    for program in programs.values():
        check(program)


@pytest.mark.slow
def test_the_stages_of_the_marching_network(lowered):
    data, recipe = (
        jp.datasets.generate("reaction", n=6, frames=9, points=8),
        jp.piano.Recipe(backbone="marching"),
    )
    options = {"method": "network", "window": 3, "periodic": True, "recipe": recipe}
    programs = lowered(lambda: jp.piano.fit(data, **options), last=["marching trial"])
    assert list(programs) == ["probe", "rates", "marching trial"]
    for program in programs.values():
        check(program)


def test_adam_and_maml(lowered):
    problem, recipe = (
        jp.equations.convection(1),
        jp.pinn.Recipe.paper(hidden=(4, 4), points=8, boundary_points=8),
    )
    lowered(lambda: jp.pinn.solve(problem, recipe=recipe, progress=False), Whichever())
    programs = lowered(
        lambda: jp.pinn.learn_init(problem, [{"beta": 1}, {"beta": 2}], recipe=recipe), Whichever()
    )
    assert len(programs) == 2
    for program in programs.values():
        check(program)


@pytest.mark.parametrize("devices", [1, 2])
def test_gauss_newton_whose_devices_agree_on_its_loops(lowered, devices):
    recipe = jp.pinn.Recipe(hidden=(4, 4), points=16)
    call = lambda: jp.pinn.solve(jp.equations.convection(1), recipe=recipe, devices=devices)  # noqa: E731
    (program,) = lowered(call, Whichever()).values()
    assert "stablehlo.sine" in program
    assert bool(re.search(r"all_reduce.*\n.*\n.*stablehlo.minimum", program)) == (devices > 1)
