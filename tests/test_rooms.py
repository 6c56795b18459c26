import ast
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# From the top down. A module imports from its own room, and from the lines below. Rooms that share a
# line do not import each other.
ROOMS = """
    __main__
    cli
    __init__
    equations datasets loading
    solving sensitivity
    family
    pinn patches piano
    solution
    plot
    physics
    data
    solvers
    nn
    optim
    training metrics
    validation moved
"""
# The same for the folders and modules within a room. One that is not listed is on the line of the "*".
FOLDERS = {
    "pinn": """
        __init__
        solving diagnostics
        lein reconstruction
        newton gradient
        sampling
        network
        run
        recipe
        tasks
    """,
    "piano": """
        __init__
        fitting analysis
        model
        adapting forecasting
        trained planning preparation
        predict
        train recipe report
        networks equation
        data
    """,
    "physics": """
        posedness
        scales
        problem
        terms
        *
        geometry
    """,
    "patches": """
        *
        strategies
        rounds
        algebra
        rows
        layout
        basis
    """,
    "data": """
        observations readers
        files sensors
        *
    """,
}
FOR_ANNOTATIONS = {("terms", "jaxpde.physics.problem.Problem")}


def climbs(order, importer, imported):
    floors = {name: number for number, line in enumerate(order.splitlines()) for name in line.split()}
    if importer == imported or ("*" in floors and not {importer, imported} & floors.keys()):
        return False
    return floors.get(imported, floors.get("*", -1)) <= floors.get(importer, floors.get("*", len(floors)))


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
        room, folder, *_ = *path.relative_to(ROOT / "jaxpde").with_suffix("").parts, ""
        for name in imported_names(path):
            package, other, within, *_ = *name.split("."), "__init__", "__init__"
            if package != "jaxpde" or room == "__init__" or (folder, name) in FOR_ANNOTATIONS:
                continue
            if climbs(ROOMS, room, other) or (
                room == other and room in FOLDERS and climbs(FOLDERS[room], folder, within)
            ):
                faults.append(f"{path.relative_to(ROOT)} imports {name}")
    assert not faults


def test_every_room_with_folders_has_an_order():
    assert {path.parts[-3] for path in (ROOT / "jaxpde").glob("*/*/__init__.py")} == FOLDERS.keys()


def test_no_folder_is_crowded():
    counts = Counter(path.parent for path in (ROOT / "jaxpde").rglob("[!_]*.py"))
    assert not {folder: count for folder, count in counts.items() if count > 14}


def test_stating_a_problem_and_using_a_solution_import_nothing_heavy(python):
    loaded = python("-c", "import sys, jaxpde.solution, jaxpde.equations; print(*sys.modules)").stdout.split()
    assert not {"flax", "optax", "orbax", "pandas", "scipy.stats", "matplotlib", "xarray"} & set(loaded)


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
