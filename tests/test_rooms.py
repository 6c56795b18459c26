import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# From the top down. A room imports from its own line and from those below.
FLOORS = [
    {"cli", "plot", "loading", "__init__", "__main__"},
    {"equations", "datasets"},
    {"pinn", "piano"},
    {"physics"},
    {"data"},
    {"solvers"},
    {"nn"},
    {"optim"},
    {"training", "metrics"},
    {"validation", "moved"},
]
FLOOR = {room: number for number, rooms in enumerate(FLOORS) for room in rooms}
# `solution.plot()` is part of the public interface, and hands over when it is called.
UPWARD = {("pinn/solution.py", "plot")}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_down():
    faults = []
    for path in (ROOT / "jaxpde").rglob("*.py"):
        relative = path.relative_to(ROOT / "jaxpde")
        room = relative.with_suffix("").parts[0]
        for name in imported_names(path):
            package, other, *_ = [*name.split("."), "__init__"]
            if package == "jaxpde" and (relative.as_posix(), other) not in UPWARD:
                climbs = FLOOR.get(other, 0) < FLOOR[room] or {room, other} == {"pinn", "piano"}
                faults += [f"{relative} imports {name}"] * climbs
    assert not faults


@pytest.mark.parametrize("folder", ["experiments", "benchmarks", "examples"])
def test_scripts_use_no_private_name(folder):
    for path in (ROOT / folder).rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        names = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
        names += [part for name in imported_names(path) for part in name.split(".")]
        assert not [name for name in names if name.startswith("_") and not name.endswith("__")], path


def test_importing_prints_nothing_and_sets_no_option(python):
    done = python(
        "-c",
        "import jax; before = dict(jax.config.values); import jaxpde as jp;"
        "[getattr(jp, name) for name in jp.__all__];"
        "assert all(jax.config.values[name] == value for name, value in before.items())",
    )
    assert not done.stdout and not done.stderr
