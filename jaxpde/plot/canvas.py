"""Figures that need no display and that pyplot does not keep, and their files."""

import os
from typing import TYPE_CHECKING, Any

from jaxpde.training.drafts import replacing
from jaxpde.validation import as_path

if TYPE_CHECKING:
    from matplotlib.animation import Animation
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: "Figure", path: str | os.PathLike[str], **options: Any) -> None:
    """An earlier file stays whole until the new one is. A name with no suffix gets that of a PNG file."""
    path = as_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path if path.suffix else path.with_suffix(".png")) as draft:
        figure.savefig(draft, **options)


def save_animation(animation: "Animation", path: str | os.PathLike[str], **options: Any) -> None:
    as_path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        animation.save(
            draft, "pillow" if draft.suffix.lower() in (".gif", ".webp", ".png") else None, **options
        )


def literal(text: object) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
