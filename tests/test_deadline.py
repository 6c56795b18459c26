"""The deadline of `benchmarks.device`."""

import os
import time
from concurrent.futures import BrokenExecutor
from multiprocessing import active_children

import pytest

from benchmarks.speed.arena import own_process, within


def elsewhere(function, argument):
    with own_process() as process:
        return {"answer": process.submit(function, argument).result()}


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
