import json
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import jaxpde as jp
from jaxpde.training import storage
from jaxpde.training.checkpoints import Checkpoints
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


ARRAYS = {
    "a/b.c": {"wide": np.array([1 + 1e-12]), "empty": np.zeros((0, 3), np.int32)},
    "scalar": np.float32(2),
}


def test_storage_keeps_names_dtypes_and_empty_arrays(tmp_path):
    storage.write(tmp_path, "thing", {"note": "é"}, ARRAYS)
    stored = storage.read(tmp_path)
    assert (stored.kind, stored.description) == ("thing", {"note": "é"})
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), stored.arrays, ARRAYS)


@settings(max_examples=8)
@given(
    st.dictionaries(
        st.text(min_size=1),
        arrays(st.sampled_from(["f4", "f8", "i4", "u1", "?"]), array_shapes(min_dims=0, min_side=0)),
        min_size=1,
        max_size=3,
    )
)
def test_any_named_arrays_come_back_as_they_were_saved(tmp_path_factory, saved):
    folder = tmp_path_factory.mktemp("saved")
    storage.write(folder, "thing", {}, saved)
    found = storage.read(folder).arrays
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), found, saved)


def test_a_failed_save_leaves_the_previous_one(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    storage.write(tmp_path, "thing", {}, {"x": np.ones(2)})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(storage.os, "fsync", disk_full)
        storage.write(tmp_path, "thing", {}, {"x": np.zeros(2)})
    assert storage.read(tmp_path).arrays["x"].sum() == 2
    storage.write(tmp_path, "thing", {}, {"x": np.full(2, 3)})
    assert storage.read(tmp_path).arrays["x"].sum() == 6
    assert len(list(tmp_path.glob("arrays-*"))) == 1


def test_a_foreign_folder_is_not_written_to(tmp_path):
    (tmp_path / "thesis.tex").write_text("...")
    with pytest.raises(ValueError, match="did not write"):
        storage.write(tmp_path, "thing", {}, ARRAYS)


def test_loading_explains_missing_damaged_and_newer_folders(tmp_path):
    with pytest.raises(FileNotFoundError):
        jp.load(tmp_path / "absent")
    storage.write(tmp_path, "thing", {}, ARRAYS)
    for file in tmp_path.glob("arrays-1/**/d/*"):
        file.write_bytes(b"")
    with pytest.raises(ValueError, match="damaged"):
        jp.load(tmp_path)
    (tmp_path / "jaxpde.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade jaxpde"):
        jp.load(tmp_path)
