"""The commands of `benchmarks.device`, at a small size, and their deadline."""

import json
import os
import time
from concurrent.futures import BrokenExecutor
from multiprocessing import active_children

import pytest

from benchmarks import device
from benchmarks.speed.arena import own_process, within


def elsewhere(function, argument):
    with own_process() as process:
        return {"answer": process.submit(function, argument).result()}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["checks", *device.TIMED, *device.paper_scale.RUNS])
def test_each_command_runs_and_records_its_device(command, tmp_path):
    with pytest.raises(SystemExit) as ended:
        device.main([command, "--small", "--results", str(tmp_path)])
    (path,) = (tmp_path / "device").iterdir()
    record = json.loads(path.read_text())
    assert not ended.value.code and record["hardware"]["device"] and record["figures"]


def test_a_job_in_time_gives_its_figures():
    assert within(600, lambda: elsewhere(abs, -2)) == {"answer": 2}


def test_a_running_job_is_ended():
    before = set(active_children())
    assert within(1, lambda: elsewhere(time.sleep, 60)) is None
    assert set(active_children()) <= before


def test_no_job_starts_after_the_deadline():
    assert within(0, lambda: pytest.fail("started")) is None


def test_a_crash_is_not_taken_for_a_lack_of_time():
    with pytest.raises(BrokenExecutor):
        within(600, lambda: elsewhere(os._exit, 1))
