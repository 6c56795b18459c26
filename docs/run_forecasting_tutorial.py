"""Run the code of tutorial-forecasting.md as it is printed, and put its pictures in docs/figures."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

DOCS = Path(__file__).resolve().parent


def run(pictures: Path) -> dict[str, Any]:
    """The names that the page defines."""
    page, names = (DOCS / "tutorial-forecasting.md").read_text(encoding="utf-8"), {}
    with TemporaryDirectory() as folder, chdir(folder):
        exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
        for picture in Path().glob("*.png"):
            shutil.copy(picture, pictures)
    return names


if __name__ == "__main__":
    run(DOCS / "figures")
