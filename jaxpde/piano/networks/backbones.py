"""The operators that a recipe can name, and their sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Backbone:
    """Each tuple goes by the data's dimensions, from 1; its last entry serves any more.

    A paper width is a tuple by the number of encoders, likewise. Where the paper has no such model, it is
    the one of the nearest size. `points` are the grid points that the operator and an encoder see in a
    stage, which its time follows. A CPU takes a gradient fastest in parts of `points_in_cache`, which are
    larger where the weights are many. `settings` fill what a recipe leaves open.
    """

    depth: int
    takes_embedding: bool
    widths: tuple[int, ...]
    paper_widths: tuple[tuple[int, ...], ...]
    paper_modes: tuple[int, ...] = (16, 12)
    paper_rates: tuple[float, ...] = (2e-3,)
    points: tuple[int, int] = (40_960_000, 20_480_000)
    points_in_cache: int = 2**12
    settings: Mapping[str, Any] = field(default_factory=dict)


_OURS = {
    "optimizer": "soap",
    "loss": "relative",
    "encoder": "gated",
    "plain_first": True,
    "learning_rate": 5e-3,
}

BACKBONES = {
    "gated": Backbone(4, True, (32, 32, 16), ((64,),), points=(20_480_000, 8_192_000), settings=_OURS),
    "fno": Backbone(
        4, True, (32, 24, 12), ((75, 54), (30, 21, 20)), paper_rates=(2e-3, 1e-2), points_in_cache=2**14
    ),
    "unet": Backbone(4, True, (12, 10, 6), ((18, 16), (20, 15))),
    "ffno": Backbone(6, True, (32, 24, 16), ((59, 46), (80, 60, 58)), paper_rates=(1e-3,)),
    "mwt": Backbone(3, False, (9, 3, 1), ((13,), (3,)), paper_modes=(16,)),
    "lordnet": Backbone(4, False, (24, 24, 16), ((46,), (60,))),
}
# A user's module. Its embedding cannot be made to start without effect, so no plain stage comes first.
OWN = Backbone(
    0, True, (1,), ((1,),), points=BACKBONES["gated"].points, settings=_OURS | {"plain_first": False}
)
