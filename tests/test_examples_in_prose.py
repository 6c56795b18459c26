"""The README's programs and the docstrings' examples run exactly as they are printed."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "jaxpde").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
# Runs a program, and then judges whatever it has solved or fitted.
JUDGE = """
import runpy, jaxpde as jp
judged = 0
for name, value in runpy.run_path("program.py", run_name="__main__").items():
    if isinstance(value, jp.pinn.Solution):
        assert value.report.converged, f"{name}: {value.report}"
        judged += 1
    elif isinstance(value, jp.piano.Model):
        assert value.report.validation_error < value.report.persistence_error / 2, f"{name}: {value.report}"
        judged += 1
assert judged, "The program leaves no solution or model under a name."
"""


def readme_programs():
    """A block that imports jaxpde begins a program, and any other block continues the one before."""
    programs = []
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL):
        if not programs or re.search(r"^(import|from) jaxpde", block, re.MULTILINE):
            programs.append("")
        programs[-1] += block
    return programs


# The paper's recipe trains for too long, so it runs on a few steps.
PUBLISHED, PROGRAMS = (
    [program for program in readme_programs() if ("Recipe.paper()" in program) is own]
    for own in (True, False)
)


def test_there_are_programs_and_examples_to_run():
    assert MODULES and [compile(program, "README.md", "exec") for program in PROGRAMS]


@pytest.mark.slow
def test_the_readmes_lein_pinn_learns_a_start_and_trains_from_it():
    (program,), names = PUBLISHED, {}
    exec(program.replace("paper()", "paper(steps=20, meta_steps=10, hidden=(8, 8))"), names)
    assert names["solution"].report.steps == 20 and not names["solution"].report.converged


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_a_program_of_the_readme_succeeds(number, python, tmp_path, monkeypatch):
    """In a process of its own, as a user's is: the tests' settings make compiled code slow."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "program.py").write_text(PROGRAMS[number], encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for name in "XLA_FLAGS", "NUMBA_DISABLE_JIT":
        monkeypatch.delenv(name)
    python("-c", JUDGE)


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_of_a_modules_docstrings_hold(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(importlib.import_module(module), optionflags=flags, verbose=False)
    assert attempted and not failed
