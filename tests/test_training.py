import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxpde as jp
from jaxpde.training import storage
from jaxpde.training.checkpoints import Checkpoints
from jaxpde.training.interruptions import resumable
from jaxpde.training.loop import Callback, train


@struct.dataclass
class RandomWalk:
    limit: float = jnp.inf

    def step(self, key, state):
        count = state["count"] + 1
        position = state["position"] + jax.random.normal(key)
        wall = jnp.where(count > self.limit, jnp.nan, 0.0)
        return {"count": count, "position": position}, {
            "loss": position + wall,
            "wall": wall,
            "fine": position,
        }


def walk(steps, algorithm=None, **options):
    state = {"count": 0, "position": 0.0}
    return train(
        algorithm or RandomWalk(), state, key=jax.random.key(0), steps=steps, stage="walk", **options
    )


@pytest.mark.parametrize("chunk", [1, 7])
def test_the_loop_equals_a_python_loop(chunk):
    draws = [jax.random.normal(jax.random.fold_in(jax.random.key(0), i)) for i in range(23)]
    run = walk(23, chunk=chunk)
    assert run.step == run.state["count"] == 23
    np.testing.assert_allclose(run.history["loss"], np.cumsum(draws), atol=1e-5)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    checkpoints = Checkpoints(tmp_path / "mes résultats", {"rate": 1})
    walk(11, checkpoints=checkpoints)
    steps_run = []
    spy = Callback(1, lambda step, state: (steps_run.append(step) or state, False))
    resumed, unbroken = walk(30, checkpoints=checkpoints, callbacks=[spy]), walk(30)
    assert steps_run[0] == 12
    assert resumed.state == unbroken.state
    np.testing.assert_array_equal(resumed.history["loss"], unbroken.history["loss"])


def test_resuming_under_other_settings_names_the_difference(tmp_path):
    walk(3, checkpoints=Checkpoints(tmp_path, {"recipe": {"rate": 1}}))
    with pytest.raises(ValueError, match=r"recipe\.rate was 1 and is now 2"):
        walk(3, checkpoints=Checkpoints(tmp_path, {"recipe": {"rate": 2}}))


def test_a_callback_stops_the_run_for_good(tmp_path):
    options = {"checkpoints": Checkpoints(tmp_path, {})}
    assert walk(50, callbacks=[Callback(6, lambda step, state: (state, step >= 12))], **options).step == 12
    assert walk(50, **options).step == 12


def test_an_interrupt_saves(tmp_path):
    def interrupt(step, state):
        raise KeyboardInterrupt

    checkpoints = Checkpoints(tmp_path, {})
    with pytest.raises(KeyboardInterrupt):
        walk(50, chunk=1, callbacks=[Callback(10, interrupt)], checkpoints=checkpoints)
    assert checkpoints.restore("walk", {"count": 0, "position": 0.0}).step == 9


def test_a_passed_deadline_stops_the_run():
    assert walk(10, deadline=time.monotonic()).step == 0


def test_a_non_finite_loss_names_its_term_and_keeps_a_good_state():
    with pytest.raises(jp.DivergenceError, match="step 16: the term 'wall' is nan") as caught:
        walk(40, RandomWalk(15), chunk=4)
    assert "fine" not in str(caught.value)
    assert 11 <= caught.value.last_good.step < 15


def test_progress_goes_to_stderr_only_when_asked(capsys):
    walk(5)
    assert capsys.readouterr() == ("", "")
    walk(5, progress=True)
    assert "walk: step 5/5" in capsys.readouterr().err


@dataclass
class Reached:
    step: int
    kind: str = "walk"

    def save(self, path):
        storage.write(path, self.kind, {"step": self.step}, {})


def test_a_checkpoint_folder_opens_as_the_result_so_far(tmp_path):
    checkpoints = Checkpoints(tmp_path, {})
    walk(3, checkpoints=checkpoints)
    with pytest.raises(ValueError, match="no result yet"):
        storage.read(tmp_path)
    walk(7, checkpoints=checkpoints, so_far=lambda run: Reached(run.step))
    assert storage.read(tmp_path).description == {"step": 7}
    checkpoints.finish(Reached(8, "other"))
    Checkpoints(tmp_path, {"tasks": 1}, "tasks").finish(Reached(0))  # a finished call of another kind
    assert storage.read(tmp_path).description == {"step": 8}


def test_a_result_that_cannot_be_made_costs_no_checkpoint(tmp_path):
    checkpoints = Checkpoints(tmp_path, {})
    with pytest.raises(ZeroDivisionError):
        walk(3, checkpoints=checkpoints, so_far=lambda run: 1 / 0)
    assert checkpoints.restore("walk", {"count": 0, "position": 0.0}).step == 3


def test_a_checkpoint_folder_takes_one_run_at_a_time(tmp_path):
    def enter(**options):
        with resumable(tmp_path, **options):
            return True

    with ThreadPoolExecutor(1) as other:
        with pytest.raises(ZeroDivisionError), resumable(tmp_path):
            assert enter() and other.submit(enter, shared=True).result()
            with pytest.raises(ValueError, match="Another run is using"):
                other.submit(enter).result()
            raise ZeroDivisionError
        assert other.submit(enter).result()
    assert not any(tmp_path.iterdir())


def test_arrays_whose_shapes_change_are_kept_under_the_runs_settings(tmp_path):
    checkpoints = Checkpoints(tmp_path, {"rate": 1})
    assert checkpoints.restore_arrays("grow") is None
    for size in 1, 3:
        checkpoints.save_arrays("grow", {"mesh": {"x": np.arange(size) / 3}})
    np.testing.assert_equal(checkpoints.restore_arrays("grow"), {"mesh": {"x": np.arange(3) / 3}})
    with pytest.raises(ValueError, match="another run"):
        Checkpoints(tmp_path, {"rate": 2}, mark="rate")
