"""Released module paths that defined a public name and have moved since."""

import importlib
import sys

_MOVED: dict[str, dict[str, str]] = {
    "jaxpde.pinn": {
        "learning": "jaxpde.pinn.lein.learning",
        "solution": "jaxpde.solution.solution",
        "start": "jaxpde.pinn.lein.start",
        "verdict": "jaxpde.solution.verdict",
    },
    "jaxpde.piano": {},
}


def keep_old_paths(package: str) -> None:
    """Make the package's old modules importable. Its `__init__` calls this last."""
    for old, new in _MOVED[package].items():
        module = sys.modules[f"{package}.{old}"] = importlib.import_module(new)
        setattr(sys.modules[package], old, module)
