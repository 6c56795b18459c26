"""Kills, interrupts, divergence and full disks."""

import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen
from programs.small_runs import ADAM, PIANO, PROBLEM, RUNS, X, generated, unbroken, waves

import jaxpde as jp
from jaxpde.piano.train.validation import Validation
from jaxpde.training import storage

TESTS = Path(__file__).parent
RELEASED = TESTS / "fixtures" / "runs-0.1"
ANSWERS = json.loads((RELEASED / "answers.json").read_text())
# Each signal, and its moment: as a save's arrays begin, as they end, as it takes over, as the old goes.
STOPS = {
    "adam": [
        ("SIGKILL", "os.mkdir", r"solve/.*arrays-2"),
        ("SIGINT", "os.rename", r"solve/.*arrays-4"),
        ("SIGKILL", "os.rename", r"result/jaxpde\.json"),
    ],
    "gauss_newton": [("SIGKILL", "os.rename", r"trial/arrays-3.*draft/arrays-3")],
    "meta": [("SIGKILL", "os.rename", r"start/.*arrays-3"), ("SIGTERM", "os.rename", r"jaxpde\.json")],
    "piano": [
        ("SIGKILL", "os.rename", r"encoder/.*arrays-3"),
        ("SIGKILL", "os.rename", r"operator/.*arrays-3"),
    ],
    "generated": [("SIGKILL", "os.rename", r"50-100\.npy"), ("SIGTERM", "os.rename", r"100-101\.npy")],
}


@pytest.mark.parametrize("name", STOPS)
@pytest.mark.slow
def test_a_process_stopped_in_a_save_resumes_bit_for_bit(name, python, tmp_path, monkeypatch):
    monkeypatch.chdir(TESTS)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "compiled"))
    folder = tmp_path / "mes résultats"
    for sent, *moment in STOPS[name]:
        done = python("-m", "programs.stopped", name, folder, sent, *moment, check=False)
        assert done.returncode in (-signal.Signals[sent], 128 + signal.Signals[sent]), done.stderr
        assert sent == "SIGKILL" or f"{folder}. Run the same again to resume" in done.stderr
    assert any(folder.glob("*/jaxpde.json")) or any(folder.glob("*/0-50.npy"))
    if name == "generated":
        np.testing.assert_array_equal(generated(folder), generated(None))
    else:
        kind = {"meta": jp.pinn.LearnedStart, "piano": jp.piano.Model}.get(name, jp.pinn.Solution)
        assert isinstance(jp.load(folder), kind)
        np.testing.assert_array_equal(RUNS[name](checkpoint_dir=folder), unbroken(name))


@pytest.mark.parametrize("name", ["adam", "gauss_newton", "meta"])
def test_released_checkpoints_resume(name, tmp_path):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    np.testing.assert_allclose(RUNS[name](checkpoint_dir=folder), ANSWERS[name], atol=1e-7)


def test_a_released_model_of_the_default_backbone_loads():
    model, history = jp.load(RELEASED / "gated"), np.array(ANSWERS["history"])
    np.testing.assert_allclose(model.forecast(history, 3), ANSWERS["forecast"], atol=1e-4)
    np.testing.assert_allclose(model.novelty(history + 1), ANSWERS["novelty"], rtol=1e-3)


@pytest.mark.parametrize("saved", ["runs-0.1/gated", "pinn-0.1/solution", "pinn-0.1/start"])
def test_a_folder_with_any_file_cut_short_is_refused_or_loads_whole(saved, tmp_path):
    folder = shutil.copytree(TESTS / "fixtures" / saved, tmp_path / "copy")
    whole, refused = storage.read(folder), 0
    for file in filter(Path.is_file, sorted(folder.rglob("*"))):
        content = file.read_bytes()
        file.write_bytes(content[: len(content) // 2])
        try:
            np.testing.assert_equal(storage.read(folder).arrays, whole.arrays)
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
        file.write_bytes(content)
    assert refused >= 3


FULL_DISK = """
import resource, sys, numpy as np, jaxpde as jp
from jaxpde.data.readers import write_netcdf
from jaxpde.training import storage
solution, noise = jp.load(sys.argv[2]), np.random.rand(9, 99, 99)
saves = {
    "save": lambda path: storage.write(path, "thing", {}, {"noise": noise}),
    "a.nc": lambda path: write_netcdf(jp.Trajectories(noise, "n t x"), path),
    "a.csv": solution.export,
}
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for name, save in saves.items():
    try:
        save(f"{sys.argv[1]}/{name}")
    except OSError as error:
        print(error)
"""


def test_a_disk_that_fills_leaves_the_earlier_files_and_no_debris(python, tmp_path):
    storage.write(tmp_path / "save", "thing", {}, {"x": np.ones(2)})
    for name in "a.nc", "a.csv":
        (tmp_path / name).write_text("earlier")
    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}
    lines = python("-c", FULL_DISK, tmp_path, TESTS / "fixtures/pinn-0.1/solution").stdout.splitlines()
    assert len(lines) == 3 and all("Any earlier" in line for line in lines)
    assert "File too large" in lines[0]
    assert {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")} == before


DIVERGING = """
import jax.numpy as jnp, optax, jaxpde as jp
problem = jp.Problem(jp.Box(x=(0, 1)), "u", lambda at, c: at.u - at.x)
rate = lambda step: jnp.where(step < 150, 0.3, jnp.nan)
recipe = jp.pinn.Recipe.paper(hidden=(4,), points=25, steps=400, weights={}, optimizer=optax.sgd(rate))
"""


def test_a_command_that_diverges_saves_its_last_good_state(python, tmp_path):
    (tmp_path / "mine.py").write_text(DIVERGING)
    done = python("-m", "jaxpde", "solve", tmp_path / "mine.py", "--out", tmp_path / "out", check=False)
    (kept,) = tmp_path.glob("jaxpde-cache/*/last-good")
    assert done.returncode == 1 and done.stderr.endswith(f"saved as {kept}.\n")
    solution = jp.load(kept)
    assert 0 < solution.report.steps <= 150 and not solution.report.converged
    np.testing.assert_allclose(solution(x=X)["u"], X, atol=0.1)


def test_a_fit_that_diverges_gives_its_best_model(monkeypatch):
    def spoil(self, step, state):
        state, stop = validate(self, step, state)
        return state._replace(
            weights=jax.tree.map(lambda w: w * (np.nan if step else 1), state.weights)
        ), stop

    validate = Validation.__call__
    monkeypatch.setattr(Validation, "__call__", spoil)
    with pytest.raises(jp.DivergenceError, match="operator") as caught:
        jp.piano.fit(waves(), window=2, recipe=PIANO)
    assert np.isfinite(caught.value.result.forecast(waves()[:2, :2], 3)).all()


class Bent(linen.Module):
    bend: float

    @linen.compact
    def __call__(self, point):
        return linen.Dense(1)(jnp.tanh(self.bend * point))


def test_resuming_with_other_code_of_ones_own_names_it(tmp_path):
    def solve(rate=0.1, bend=1.0):
        recipe = replace(ADAM, hidden=None, network=Bent(bend), optimizer=optax.adam(rate), steps=2)
        return jp.pinn.solve(PROBLEM, recipe=recipe, checkpoint_dir=tmp_path, progress=False)

    solve()
    with pytest.raises(ValueError, match=r"optimizer's steps on a parabola was -0.29\d* and is now -0.59"):
        solve(rate=0.2)
    with pytest.raises(ValueError, match=r"bend = 1.0 .* and is now .* bend = 2.0"):
        solve(bend=2.0)
