import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
# Compiling UMAP takes a minute; on the tests' few rows, plain Python is sooner.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
# Most of the tests' time goes into compiling, and machine code need not be fast here.
# The older emitters, which later versions lack, compile in half the time.
OLDER_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + OLDER_EMITTERS)
# For the workers and child processes: with a worker on each core, more threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
jax.config.update("jax_num_cpu_devices", 3)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--slow-third", metavar="HASH", help="Run only the third of the slow tests that it picks."
    )


def pytest_collection_modifyitems(config, items):
    if commit := config.getoption("--slow-third"):
        # Dealt out in turn, so that the long tests of one file fall in different thirds.
        slow = sorted(
            (item for item in items if item.get_closest_marker("slow")), key=lambda item: item.nodeid
        )
        left_out = [item for number, item in enumerate(slow) if number % 3 != int(commit, 16) % 3]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def reference_data():
    """The folder of third-party reference data; tests that need it skip without it."""
    folder = os.environ.get("JAXPDE_REFERENCE_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("JAXPDE_REFERENCE_DATA does not name a folder")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    """So that the commands leave the user's alone."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def room_for_compiled_code():
    """Each program takes memory maps, of which Linux allows 65,530: too few for the suite in one process."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def python():
    """Run Python in a new process with the given arguments."""

    def run(*arguments, check=True):
        done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    return run
