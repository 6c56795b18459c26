"""Calling Netgen in a process of its own, so that its crash or hang is only an error here."""

import importlib.util
import math
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxpde.geometry.mesh import INSIDE, Mesh, simplex

MISSING = (
    "Netgen, which meshes this shape, is not installed. Install netgen-mesher; it has no wheel for Linux "
    "on Arm, where a mesh file can be read instead."
)
# The largest angle, in radians, through which a curved edge turns within one cell.
TURN = 0.7
# The longest edge, as a share of the shape's extent.
SIZE = 0.4
# No first mesh takes this long unless Netgen has hung.
_LONGEST_SECONDS = 600.0
_HIGHEST_DEGREE = {1: 2, 2: 8, 3: 5}


def is_installed() -> bool:
    return importlib.util.find_spec("netgen") is not None


def degree_for(accuracy: float, dimension: int) -> int:
    """The least degree that follows a circle so well, by the error of interpolation at Chebyshev's points."""
    degrees = range(2, _HIGHEST_DEGREE[dimension] + 1)
    return next(
        (p for p in degrees if (TURN / 4) ** (p + 1) / math.factorial(p + 1) <= accuracy), degrees[-1]
    )


def run(task: str, what: str, seconds: float = math.inf, **arguments: Any) -> Any:
    """The answer of `worker.py` to a task. `what` names the shape in an error."""
    if not is_installed():
        raise ValueError(MISSING)
    seconds = min(seconds, _LONGEST_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [sys.executable, "-P", Path(__file__).with_name("worker.py")],
                input=pickle.dumps((task, arguments)),
                capture_output=True,
                cwd=folder,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise ValueError(
                f"Netgen did not finish meshing {what} in {seconds:.3g} s. Allow more time, or remove its "
                "smallest features."
            ) from None
        if not (file := Path(folder, "answer")).exists():
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(
                f"Netgen crashed on {what}, with exit status {done.returncode}. {said} Look for faces that "
                "only just touch, and for slivers."
            )
        answer = pickle.loads(file.read_bytes())
    if isinstance(answer, str):
        raise ValueError(f"Netgen cannot mesh {what}: {answer.rstrip('.')}.")
    return answer


def as_mesh(found: dict[str, Any]) -> Mesh:
    """The worker's cells, with its bodies for regions and with no names."""
    cells, places = found["cells"], found["places"]
    degree, tags = simplex.degree_of(places.shape[2], places.shape[1]), np.full_like(cells, INSIDE)
    return Mesh.of(cells, found["corners"], found["bodies"], tags, (), place=lambda _: places, degree=degree)


def moved(mesh: Mesh, origin: np.ndarray, units: np.ndarray) -> Mesh:
    """Back from the worker's lengths to the domain's."""
    return replace(
        mesh, corners=origin + units * mesh.corners, bends=units * mesh.bends, units=units / units.max()
    )
