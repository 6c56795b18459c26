"""Many dependencies are imported only where they are used, where a bad version would show late."""

import ast
import importlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def names(requirements):
    return {re.match(r"[\w.-]+", each)[0].lower().replace("_", "-") for each in requirements}


def imported_modules():
    for path in (ROOT / "jaxpde").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_whatever_the_library_imports_is_declared_and_imports():
    required, owners = names(PROJECT["dependencies"]), packages_distributions()
    extras = {name for each in PROJECT["optional-dependencies"].values() for name in names(each)}
    for module in sorted(set(imported_modules())):
        top = module.partition(".")[0]
        if top == "jaxpde" or top in sys.stdlib_module_names:
            continue
        found = names(owners.get(top, [top]))
        if found & required:
            importlib.import_module(module)
        elif not found & extras and top in owners and top != "netgen":  # which comes with ngsolve
            pytest.fail(f"{module} is imported, and pyproject.toml does not declare it")
