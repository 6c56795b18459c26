import os
import socket
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from programs.small_runs import RUNS, unbroken

from jaxpde.training.devices import Devices, by_rows, summed

several = pytest.mark.skipif(jax.device_count() < 3, reason="needs three devices")


def assert_as_alone(name, answers):
    np.testing.assert_allclose(
        answers, unbroken(name), atol={"piano": 1e-4, "gauss_newton": 1e-6}.get(name, 1e-12)
    )


@several
def test_each_device_computes_only_its_own_rows():
    def owners(rows):
        return jnp.stack([rows, 0 * rows + jax.lax.axis_index(Devices.first(3).mesh.axis_names)], axis=1)

    on_each = Devices.first(3).on_each
    found = jax.jit(on_each(lambda rows: by_rows(owners, rows)))(jnp.arange(5))
    assert found.T.tolist() == [[0, 1, 2, 3, 4], [0, 0, 1, 1, 2]]
    assert jax.jit(on_each(lambda: summed(jnp.square, 6)))() == 55


@several
@pytest.mark.parametrize("name", RUNS)
def test_three_devices_give_the_result_of_one(name):
    assert_as_alone(name, RUNS[name](devices=3))


@several
@pytest.mark.parametrize("before, after", [(3, 1), (1, 3)])
def test_a_checkpoint_moves_between_device_counts(before, after, tmp_path):
    def interrupt(step, solution):
        if step == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        RUNS["adam"](devices=before, checkpoint_dir=tmp_path, monitor=interrupt)
    steps = []
    resumed = RUNS["adam"](devices=after, checkpoint_dir=tmp_path, monitor=lambda step, _: steps.append(step))
    assert steps[0] == 6
    assert_as_alone("adam", resumed)


@pytest.mark.slow
def test_two_processes_give_the_result_of_one_and_leave_checkpoints_for_it(tmp_path):
    if not ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("JAX's collectives listen at the address of the host's name, which is not loopback here")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "programs.one_of_two_processes", str(port), str(number), tmp_path],
            cwd=Path(__file__).parent,
            env=environment,
        )
        for number in range(2)
    ]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (np.load(tmp_path / f"process-{number}.npz") for number in range(2))
    assert_as_alone("adam", second["timed"])
    for name in "adam", "piano":
        run = RUNS[name]
        assert_as_alone(name, first[name])
        np.testing.assert_array_equal(second[name], first[name])
        np.testing.assert_allclose(run(checkpoint_dir=tmp_path / name), first[name], atol=1e-6)


@pytest.mark.parametrize(
    "devices, message", [(0, "whole number"), ("all", "whole number"), (999, "JAX sees")]
)
def test_a_wrong_number_of_devices_is_refused(devices, message):
    with pytest.raises(ValueError, match=message):
        RUNS["adam"](devices=devices)
