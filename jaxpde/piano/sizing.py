"""Turn a recipe and the shape of the data into networks and budgets."""

import itertools
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from jaxpde.nn.encoder import KERNEL_SIZE
from jaxpde.piano import cropping
from jaxpde.piano.architecture import Architecture, EncoderShape
from jaxpde.piano.backbones import BACKBONES, Backbone
from jaxpde.piano.cropping import Shape
from jaxpde.piano.known import Known
from jaxpde.piano.recipe import Recipe
from jaxpde.piano.scaling import mean_where_known
from jaxpde.piano.schedules import Descent
from jaxpde.piano.splitting import Split
from jaxpde.training.machine import check_fits, on_cpu

# Passes over the training windows. Those of one series are near copies, and are overfitted sooner.
_MOST_PASSES = 100
_MOST_PASSES_OVER_A_SERIES = 10
_MOST_CODE_POSITIONS = 64
_POINTS_AT_ONCE, _POINTS_IN_CACHE = 2**15, 2**12
_KERNELS = 4
# A gradient keeps more than this for each point and channel, with every backbone.
_NUMBERS_PER_CHANNEL = 30
_GATED_ENCODER_WIDTH = 16
_PUBLISHED = {
    "optimizer": "adam",
    "loss": "absolute",
    "encoder": "fourier",
    "plain_first": False,
    "gradient_calls": 1,
}


@dataclass(frozen=True)
class Stage:
    descent: Descent
    batch: int


@dataclass(frozen=True)
class Plan:
    """A recipe with nothing left open. `encoders` follows `architecture.encoders`."""

    architecture: Architecture
    encoders: tuple[Stage, ...]
    operator: Stage
    unroll: int
    patience: int
    validate_every: int
    span: int
    favor_early: bool
    gradient_calls: int
    loss: str
    plain_first: bool


def make_plan(
    recipe: Recipe,
    data: Split,
    window: int,
    invariants: tuple[str, ...],
    periodic: tuple[bool, ...] = (),
    masked: bool = False,
    known: tuple[Known, ...] = (),
) -> Plan:
    n, frames, *space, channels = data.training.shape
    grid, paper = data.pool.grid, recipe.sizes == "paper"
    passes = _MOST_PASSES if data.many_trajectories else _MOST_PASSES_OVER_A_SERIES
    most_samples = passes * n * (frames - 2 * window + 1) * math.prod(space) // math.prod(grid)
    given = {name: value for name, value in asdict(recipe).items() if value is not None}
    backbone = BACKBONES[recipe.backbone]
    sizes = _paper_sizes(backbone, grid, len(invariants)) if paper else _auto_sizes(backbone, grid)
    sizes = {**_PUBLISHED, **sizes, **backbone.settings, **given}
    steps = sizes.get("steps") or _budget(backbone.points[0], grid, sizes["batch"], most_samples)
    # A default rollout longer than the one that validation scores would be trained for nothing.
    scored = sizes["unroll"] if paper or recipe.unroll else data.cases.shape[1] // window - 1
    unroll = min(max(min(sizes["unroll"], scored), sizes["gradient_calls"]), data.pool.frames // window - 1)

    encoders = tuple(_encoder_shape(name, grid, channels, sizes["encoder"], paper) for name in invariants)
    architecture = Architecture(
        window=window,
        grid=grid,
        channels=channels,
        encoders=encoders,
        width=sizes["width"],
        modes=_modes(sizes["modes"], grid),
        padding=8 if len(grid) == 1 else 4,
        kernels=_KERNELS if encoders or known else 1,
        attention_temperature=recipe.attention_temperature,
        differences=recipe.differences,
        depth=backbone.depth,
        backbone=recipe.backbone,
        tiled=grid != tuple(space),
        periodic=periodic or (False,) * len(grid),
        masked=masked,
        known=known,
    )
    rate, b2, method = sizes["learning_rate"], sizes["b2"], sizes["optimizer"]
    descent = Descent(recipe.schedule, rate, steps, drop=0.8, interval=5000, b2=b2, method=method)
    return Plan(
        architecture,
        tuple(_encoder_stage(recipe, sizes, encoder.patch, most_samples) for encoder in encoders),
        Stage(descent, sizes["batch"]),
        unroll=unroll,
        patience=sizes["patience"],
        validate_every=200 if paper else max(steps // 20, 10),
        span=data.span,
        favor_early=recipe.favor_early and data.many_trajectories and data.pool.frames == frames,
        gradient_calls=min(sizes["gradient_calls"], unroll),
        loss=sizes["loss"],
        plain_first=sizes["plain_first"] and architecture.embedding_size > 0,
    )


def check_memory(plan: Plan, recipe: Recipe, devices: int) -> None:
    """Before the encoders train. The training loop checks each stage more exactly, once it is compiled."""
    shape, batch = plan.architecture, math.ceil(plan.operator.batch / devices)
    windows = min(operator_microbatch(recipe, shape.grid) or batch, batch)
    kept = _NUMBERS_PER_CHANNEL * shape.width * windows * math.prod(shape.grid)
    weights = 3 * shape.depth * shape.width**2
    remedy = "Train on parts of the grid, as with tile=64, or use a smaller width or microbatch."
    check_fits(
        f"Training {shape.width} channels on the grid {shape.grid}",
        4 * (kept + weights),
        remedy,
        on_device=True,
    )


def microbatch(recipe: Recipe, grid: Shape) -> int | None:
    """On a large grid, few enough windows at a time for a small machine's memory."""
    return recipe.microbatch or (
        max(_POINTS_AT_ONCE // math.prod(grid), 1) if recipe.sizes == "auto" else None
    )


def operator_microbatch(recipe: Recipe, grid: Shape) -> int | None:
    """The operator's parts cost no extra work, so on a CPU they are as small as its cache."""
    if recipe.microbatch or not on_cpu():
        return microbatch(recipe, grid)
    return max(_POINTS_IN_CACHE // math.prod(grid), 1)


def periodic_axes(frames: np.ndarray) -> tuple[bool, ...]:
    """Those along which fields (n, *space, c) bend across the ends no more than they do just inside."""

    def is_periodic(axis: int) -> bool:
        if frames.shape[axis] < 6:
            return False
        bends = np.moveaxis(np.diff(frames.take(np.arange(-3, 3), axis), 2, axis), axis, 0)
        sizes = mean_where_known(bends**2, tuple(range(1, frames.ndim)))
        return bool(0 < sizes[1] + sizes[2] < 1.5 * (sizes[0] + sizes[3]))

    return tuple(map(is_periodic, range(1, frames.ndim - 1)))


def _paper_sizes(backbone: Backbone, grid: Shape, encoders: int) -> dict[str, Any]:
    space = len(grid) - 1
    return {
        "width": _entry(_entry(backbone.paper_widths, space), encoders),
        "modes": _entry(backbone.paper_modes, space),
        "learning_rate": _entry(backbone.paper_rates, space),
        "unroll": _entry((3, 2), space),
        "steps": 200_000,
        "batch": 100,
        "patience": 20_000,
        "encoder_steps": 20_001,
        "encoder_batch": 512,
        "b2": 0.999,
    }


def _auto_sizes(backbone: Backbone, grid: Shape) -> dict[str, Any]:
    return {
        "width": _entry(backbone.widths, len(grid) - 1),
        "modes": _entry((16, 8, 4), len(grid) - 1),
        "batch": _clip(1024 // math.prod(grid), 4, 16),
        "unroll": 2,
        "learning_rate": 2e-3,
        "patience": 0,
        "b2": 0.99,
    }


def _entry(table: tuple[Any, ...], index: int) -> Any:
    return table[min(index, len(table) - 1)]


def _encoder_stage(recipe: Recipe, sizes: dict[str, Any], patch: Shape, most_samples: int) -> Stage:
    batch = sizes.get("encoder_batch", _clip(2048 // math.prod(patch), 16, 64))
    steps = sizes.get(
        "encoder_steps", _budget(BACKBONES[recipe.backbone].points[1], patch, batch, most_samples)
    )
    steps = steps if recipe.contrastive else 0
    rate, b2 = recipe.encoder_learning_rate, sizes["b2"]
    descent = Descent(
        recipe.schedule, rate, steps, 0.5, 4000, b2, weight_decay=0.01, method=sizes["optimizer"]
    )
    return Stage(descent, batch)


def _budget(points: int, grid: Shape, batch: int, most_samples: int) -> int:
    """Updates, in hundreds: what the time allows, or fewer if that would repeat the data too often."""
    samples = min(points / math.prod(grid), most_samples)
    return 100 * _clip(round(samples / batch / 100), 10, 400)


def _encoder_shape(invariant: str, grid: Shape, channels: int, kind: str, paper: bool) -> EncoderShape:
    patch = cropping.patch_shape(invariant, grid)
    if len(grid) > 1:
        width, modes = 12, 10 if paper else 12 // len(grid)
    else:
        width, modes = (16, 8) if invariant == "boundary" else (10 if paper else 16, 10)
    stride = next(s for s in itertools.count(1) if _code_positions(patch, s) <= _MOST_CODE_POSITIONS)
    tiles = cropping.tile_corners(invariant, grid, patch)
    width = _GATED_ENCODER_WIDTH if kind == "gated" else width
    return EncoderShape(
        invariant, patch, tiles, width, _modes(modes, patch), stride, kind=kind, channels=channels
    )


def _code_positions(patch: Shape, stride: int) -> int:
    """The points left after the encoder's two convolutions, each of which gets its own dense weights."""
    for _ in range(2):
        patch = tuple(max(size - KERNEL_SIZE, 0) // stride + 1 for size in patch)
    return math.prod(patch)


def _modes(most: int, grid: Shape) -> Shape:
    return (*(min(most, (size + 1) // 2) for size in grid[:-1]), min(most, grid[-1] // 2 + 1))


def _clip(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)
