"""Saves: at any path, beside anything, at the same time, and stopped at any moment."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import jaxpde as jp
from jaxpde.training import storage
from jaxpde.training.drafts import replacing

RELEASED = Path(__file__).parent / "fixtures" / "pinn-0.1" / "solution"
NAMES = ["Project [2024]", "é 日本 (1)", "*? 50%20 #1 {x}|'\n", "a\\b", "a.__lock"]
if sys.platform == "linux":
    NAMES.append(os.fsdecode(b"caf\xe9"))


def save(folder, value, kind="thing"):
    storage.write(folder, kind, {"value": value}, {"x": np.full(2, value)})


def saved(folder):
    stored = storage.read(folder)
    assert (stored.arrays["x"] == stored.description["value"]).all()
    return stored.description["value"]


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
        patch.setattr(os, "fsync", disk_full)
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


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_any_path_holds_a_released_save_and_a_new_one(name, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / name / name)
    np.testing.assert_equal(storage.read(folder).arrays, storage.read(RELEASED).arrays)
    save(folder, 1, "pinn.solution")
    assert saved(folder) == 1
    assert sorted(os.listdir(folder)) == ["arrays-2", "jaxpde.json"]


def test_arrays_that_do_not_read_back_replace_nothing(tmp_path, monkeypatch):
    save(tmp_path, 1)
    write = storage.write_arrays
    for faulty in lambda folder, _: folder.mkdir(), lambda folder, arrays: write(folder, [-arrays[0]]):
        monkeypatch.setattr(storage, "write_arrays", faulty)
        with pytest.raises(OSError, match="Any earlier save there is whole"):
            save(tmp_path, 2)
        assert saved(tmp_path) == 1


def test_the_users_own_arrays_folders_stay(tmp_path):
    (tmp_path / "new" / "arrays-2024").mkdir(parents=True)
    with pytest.raises(ValueError, match="did not write"):
        save(tmp_path / "new", 1)
    assert os.listdir(tmp_path / "new") == ["arrays-2024"]

    folder = tmp_path / "old"
    save(folder, 1)
    shutil.copytree(folder / "arrays-1", folder / "arrays-2024")
    (folder / "arrays-2").mkdir()
    save(folder, 2)
    assert saved(folder) == 2
    assert sorted(os.listdir(folder)) == ["arrays-2", "arrays-2024", "arrays-3", "jaxpde.json"]


@pytest.mark.parametrize("debris", ["arrays-1", "arrays-1.orbax-checkpoint-tmp"])
def test_a_first_save_that_the_release_left_unfinished_is_saved_over(debris, tmp_path):
    shutil.copytree(RELEASED / "arrays-1", tmp_path / debris)
    save(tmp_path, 1)
    assert saved(tmp_path) == 1


def test_a_kill_at_any_rename_leaves_the_old_save_or_the_new(tmp_path, monkeypatch):
    """A copy of the folder just before each rename or removal is what a kill then would leave."""
    folder, moments = tmp_path / "save", []

    def copied_before(action):
        def act(*arguments, **options):
            moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
            return action(*arguments, **options)

        return act

    with monkeypatch.context() as patch:
        for owner, name in (Path, "rename"), (Path, "replace"), (shutil, "rmtree"):
            patch.setattr(owner, name, copied_before(getattr(owner, name)))
        save(folder, 1)
        save(folder, 2)
    found = [saved(each) if storage.holds_save(each) else 0 for each in moments]
    assert found == sorted(found) and set(found) == {0, 1, 2}
    for each in moments:
        save(each, 3)
        assert saved(each) == 3 and len(os.listdir(each)) == 2


def test_everything_is_on_the_disk_before_the_old_goes(tmp_path, monkeypatch):
    def sync(descriptor):
        synced.append((os.fstat(descriptor).st_ino, (tmp_path / "arrays-1").exists()))

    synced = []
    save(tmp_path, 1)
    monkeypatch.setattr(os, "fsync", sync)
    save(tmp_path, 2)
    assert {(entry.stat().st_ino, True) for entry in (tmp_path, *tmp_path.rglob("*"))} <= set(synced)

    synced.clear()
    with replacing(tmp_path / "table.csv") as draft:
        draft.write_text("new")
    assert [inode for inode, _ in synced] == [(tmp_path / name).stat().st_ino for name in ("table.csv", "")]


def test_saves_and_reads_at_the_same_time_are_each_whole(tmp_path):
    def save_and_read(value):
        save(tmp_path, value)
        return saved(tmp_path)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_read, range(8))) <= set(range(8))
    assert len(os.listdir(tmp_path)) == 2


def test_a_save_that_is_replaced_as_it_is_read_gives_the_new_one(tmp_path, monkeypatch):
    def overtaken(folder, like):
        monkeypatch.undo()
        save(tmp_path, 2)
        return storage.read_arrays(folder, like)

    save(tmp_path, 1)
    monkeypatch.setattr(storage, "read_arrays", overtaken)
    assert saved(tmp_path) == 2


def test_two_drafts_of_a_file_with_the_longest_name_do_not_mix(tmp_path):
    path = tmp_path / ("n" * 255)
    with replacing(path) as first, replacing(path) as second:
        first.write_text("first")
        second.write_text("second")
    assert path.read_text() == "first" and os.listdir(tmp_path) == [path.name]


def test_saving_and_resuming_import_nothing_heavy(python):
    names = "storage", "checkpoints", "machine", "interruptions", "progress"
    code = "".join(f"import jaxpde.training.{name};" for name in names) + "import sys; print(*sys.modules)"
    assert not {"flax", "optax", "orbax", "rich"} & set(python("-c", code).stdout.split())
