import ast
import graphlib
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# From the top down. A module imports from its own room, and from the lines below. Rooms that share a
# line do not import each other.
ROOMS = """
    __main__
    cli
    __init__
    equations datasets loading modal
    solving
    pinn/__init__ pinn/solving
    sensitivity
    classical
    family
    piano
    discovery solvers
    pinn patches elements spectral
    drivers
    solution
    physics
    geometry
    plot
    data
    nn
    optim
    training metrics polynomials
    validation
"""
# The same for the folders and modules within a room. One that is not listed is on the line of the "*".
FOLDERS = {
    "pinn": """
        __init__
        solving ranges
        fitting diagnostics
        lein deepening verdict
        newton gradient
        sampling
        network
        run
        migration
        recipe
        tasks
    """,
    "piano": """
        __init__
        fitting analysis steady
        model
        adapting forecasting entering
        trained planning preparation
        predict
        train report migrations
        recipe
        networks steppers
        data
    """,
    "solution": """
        __init__
        solution
        questions
        sites
        *
    """,
    "discovery": """
        periodic
        *
    """,
    "physics": """
        posedness
        scales
        problem causality
        formulation
        readings
        terms
        recorded
        *
    """,
    "geometry": """
        descriptions
        reading
        meshing
        meshes
        regions
        quadrature
        *
        mesh primitives
    """,
    "drivers": """
        solving
        modes
        report
        fitting
        marching
        *
    """,
    "patches": """
        *
        rounds
        algebra
        rows ansatz
        layout
        basis
    """,
    "elements": """
        *
        stages
        adapt
        algebra
        weak
    """,
    "data": """
        observations readers
        files sensors
        *
    """,
}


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
            if package != "jaxpde" or room == "__init__":
                continue
            # The door of a method's package stands above the rest of it, and may join it to other rooms.
            door = f"{room}/{folder}" if f"{room}/{folder}" in ROOMS.split() else room
            if climbs(ROOMS, door, other) or (
                room == other and room in FOLDERS and climbs(FOLDERS[room], folder, within)
            ):
                faults.append(f"{path.relative_to(ROOT)} imports {name}")
    assert not faults


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_files_import_each_other_in_a_circle():
    """Imports within functions, and those for annotations, count too."""
    paths = {module_of(path): path for path in (ROOT / "jaxpde").rglob("*.py")}
    needs = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported_names(path)}
        for module, path in paths.items()
        if module != "jaxpde"
    }
    graphlib.TopologicalSorter(needs).prepare()


def test_no_room_reads_a_private_name_of_another():
    own, read = defaultdict(set), defaultdict(set)
    for path in (ROOT / "jaxpde").rglob("*.py"):
        room = path.relative_to(ROOT / "jaxpde").parts[0]
        read[room] |= {name.rpartition(".")[2] for name in imported_names(path)}
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                own[room].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own[room].add(node.id)
            elif isinstance(node, ast.Attribute):
                (own if isinstance(node.ctx, ast.Store) else read)[room].add(node.attr)
    of_named_tuples = {"_replace", "_asdict", "_fields", "_make"}
    assert not {
        (room, name)
        for room in read
        for name in read[room] - own[room] - of_named_tuples
        if name.startswith("_") and not name.endswith("__")
    }


def test_nothing_is_called_by_a_string():
    files = [path for path in (ROOT / "jaxpde").rglob("*.py") if path != ROOT / "jaxpde" / "__init__.py"]
    assert not [path for path in files if re.search("resolve_name|import_module", path.read_text("utf-8"))]


def test_no_class_name_means_two_things():
    pattern = re.compile(r"^class ([A-Z]\w*)", re.MULTILINE)
    texts = [path.read_text("utf-8") for path in (ROOT / "jaxpde").rglob("*.py")]
    counts = Counter(name for text in texts for name in pattern.findall(text))
    # Each door has its own of these, as in jp.pinn.Recipe and jp.piano.Recipe.
    assert {name for name, count in counts.items() if count > 1} <= {"Recipe", "Report"}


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
