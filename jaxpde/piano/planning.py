"""Turn a recipe and the shape of the data into networks and the settings of each stage."""

import itertools
import math
import warnings
from dataclasses import replace
from typing import Any

from jaxpde.nn.encoder import KERNEL_SIZE
from jaxpde.piano.data import cropping
from jaxpde.piano.data.cropping import Shape
from jaxpde.piano.data.known import KnownParameter
from jaxpde.piano.data.places import Places
from jaxpde.piano.data.splitting import Split
from jaxpde.piano.networks.architecture import REGRESSION, Architecture, EncoderShape
from jaxpde.piano.networks.backbones import BACKBONES, OWN, Backbone
from jaxpde.piano.networks.own import OwnModule
from jaxpde.piano.recipe import Recipe, changes_from
from jaxpde.piano.train.contrastive import ContrastiveSettings
from jaxpde.piano.train.losses import microbatch
from jaxpde.piano.train.optimizer import OptimizerSettings
from jaxpde.piano.train.pushforward import PushforwardSettings
from jaxpde.piano.train.stages import TrainingPlan
from jaxpde.training.machine import check_fits, on_cpu

# Passes over the training windows. Those of one series are near copies, and are overfitted sooner.
MOST_PASSES = 100
_MOST_PASSES_OVER_A_SERIES = 10
_MOST_CODE_POSITIONS = 64
_KERNELS = 4
STRETCH = 20
# A gradient keeps more than this for each point and channel, with every backbone.
_NUMBERS_PER_CHANNEL = 30
_GATED_ENCODER_WIDTH = 16
_REGRESSION_TERMS = 8
_SLICES, _ENCODER_SLICES = 64, 32
_EVEN_GRID = Places()
_PUBLISHED = {
    "optimizer": "adam",
    "loss": "absolute",
    "encoder": "fourier",
    "plain_first": False,
    "gradient_calls": 1,
}


def make_plan(
    recipe: Recipe,
    data: Split,
    window: int,
    invariants: tuple[str, ...],
    periodic: tuple[bool, ...] = (),
    masked: bool = False,
    known: tuple[KnownParameter, ...] = (),
    inputs: tuple[int, ...] = (),
    timed: bool = False,
    places: Places = _EVEN_GRID,
) -> TrainingPlan:
    (*space, channels), lengths = data.training.shape[2:], data.pool.stretches.lengths
    grid, paper = data.pool.grid, recipe.sizes == "paper"
    passes = MOST_PASSES if data.many_trajectories else _MOST_PASSES_OVER_A_SERIES
    most_samples = passes * int((lengths - 2 * window + 1).sum()) * math.prod(space) // math.prod(grid)
    backbone = backbone_of(recipe)
    if (invariants or known) and not backbone.takes_embedding:
        remedy = "Leave out the parameters" if known else "Set the invariant to None"
        raise ValueError(f"The backbone {recipe.backbone!r} takes no embedding. {remedy}.")
    sizes = sizes_of(recipe, grid, places.scattered, len(invariants))
    if (
        timed
        and not (masked or inputs or places.count)
        and _favours_regression(recipe, data, window, invariants)
    ):
        sizes["encoder"] = recipe.encoder or REGRESSION
    if sizes["encoder"] == REGRESSION:
        # An operator that has learned to do without the code is slow to take it up.
        sizes["plain_first"] = bool(recipe.plain_first)
    steps = sizes.get("steps") or budget(backbone.points[0], grid, sizes["batch"], most_samples)
    # A default rollout longer than the one that validation scores would be trained for nothing.
    scored = sizes["unroll"] if paper or recipe.unroll else data.cases.values.shape[1] // window - 1
    unroll = min(max(min(sizes["unroll"], scored), sizes["gradient_calls"]), data.pool.frames // window - 1)

    periodic = periodic or (False,) * len(grid)
    if invariants and places.scattered:
        encoders: tuple[EncoderShape, ...] = (_point_encoder(grid, channels, sizes["encoder"], places.count),)
    elif invariants and sizes["encoder"] == REGRESSION:
        encoders = (_regression_shape(grid, channels, periodic, window),)
    else:  # the patches of an uneven grid are not alike
        names = ("global",) if invariants and places.count else invariants
        encoders = tuple(_encoder_shape(name, grid, channels, sizes["encoder"], paper) for name in names)
    architecture = architecture_of(
        recipe,
        sizes,
        grid,
        places,
        window=window,
        channels=channels,
        encoders=encoders,
        kernels=_KERNELS if encoders or known else 1,
        differences=recipe.differences,
        tiled=grid != tuple(space),
        periodic=periodic,
        masked=masked,
        known=known,
        inputs=inputs,
    )
    favor_early = recipe.favor_early and data.many_trajectories and data.pool.frames == int(lengths.max())
    b2, method = sizes["b2"], sizes["optimizer"]

    def first_stage(encoder: EncoderShape) -> ContrastiveSettings:
        patch = encoder.computed
        fewest, decay = (4, 0.0) if encoder.kind == REGRESSION else (16, 0.01)
        batch = sizes.get("encoder_batch", _clip(2048 // math.prod(patch), fewest, 64) * breadth())
        updates = sizes.get("encoder_steps", budget(backbone.points[1], patch, batch, most_samples))
        rate, updates = recipe.encoder_learning_rate, updates if recipe.contrastive else 0
        descent = OptimizerSettings(recipe.schedule, rate, updates, 0.5, 4000, b2, decay, method)
        part = recipe.microbatch or (None if paper else microbatch(patch, free=False))
        return ContrastiveSettings(
            descent, batch, window, data.span, recipe.temperature, favor_early, masked, part
        )

    operator = PushforwardSettings(
        descent_of(sizes, steps),
        batch=sizes["batch"],
        span=data.span,
        unroll=unroll,
        favor_early=favor_early,
        gradient_calls=min(sizes["gradient_calls"], unroll),
        loss=sizes["loss"],
        microbatch=recipe.microbatch
        or (
            None if paper and not on_cpu() else microbatch(grid, free=True, in_cache=backbone.points_in_cache)
        ),
    )
    return TrainingPlan(
        architecture,
        tuple(map(first_stage, encoders)),
        operator,
        patience=sizes["patience"],
        validate_every=200 if paper else max(steps // 20, 10),
        plain_first=sizes["plain_first"] and architecture.embedding_size > 0,
        contrastive=recipe.contrastive,
        embed_from=recipe.embed_from,
    )


def backbone_of(recipe: Recipe) -> Backbone:
    return BACKBONES[recipe.backbone] if isinstance(recipe.backbone, str) else OWN


def sizes_of(recipe: Recipe, grid: Shape, scattered: bool, encoders: int = 0) -> dict[str, Any]:
    """The recipe's settings by name, with those that it leaves open filled in, but for the steps."""
    backbone = backbone_of(recipe)
    if scattered and backbone is not OWN and recipe.backbone != "gated":
        raise ValueError(
            f"The backbone {recipe.backbone!r} needs a grid, and the data lies at points. "
            'Use "gated", or your own module.'
        )
    sizes = _paper_sizes(backbone, grid, encoders) if recipe.sizes == "paper" else _auto_sizes(backbone, grid)
    given = {name: value for name, value in vars(recipe).items() if value is not None}
    return {**_PUBLISHED, **sizes, **({"modes": _SLICES} if scattered else {}), **backbone.settings, **given}


def architecture_of(
    recipe: Recipe, sizes: dict[str, Any], grid: Shape, places: Places, **facts: Any
) -> Architecture:
    """A user's module is checked against it."""
    module = None if isinstance(recipe.backbone, str) else OwnModule(recipe.backbone)
    shape = Architecture(
        grid=grid,
        width=sizes["width"],
        modes=(min(sizes["modes"], *grid),) if places.scattered else _modes(sizes["modes"], grid),
        padding=8 if len(grid) == 1 else 4,
        attention_temperature=recipe.attention_temperature,
        depth=backbone_of(recipe).depth,
        backbone=str(module or recipe.backbone),
        places=places.count,
        scattered=places.scattered,
        module=module,
        **facts,
    )
    if module:
        module.check(shape.read(2), shape.features_written)
    return shape


def descent_of(sizes: dict[str, Any], steps: int) -> OptimizerSettings:
    rate, method = sizes["learning_rate"], sizes["optimizer"]
    return OptimizerSettings(sizes["schedule"], rate, steps, 0.8, 5000, sizes["b2"], method=method)


def for_the_clock(plan: TrainingPlan, recipe: Recipe) -> TrainingPlan:
    """With steps that no longer stand for a time, and only keep a long fit from repeating little data."""
    steps = recipe.steps or STRETCH * plan.operator.descent.steps
    operator = replace(plan.operator, descent=replace(plan.operator.descent, steps=steps))
    return plan if recipe.sizes == "paper" else replace(plan, operator=operator)


def warn_of_unused(recipe: Recipe, plan: TrainingPlan) -> None:
    """Name each setting that the plan cannot use, if it differs from the nearer of the two presets."""
    shape, operator, why = plan.architecture, plan.operator, dict[str, str]()
    first_stage = ["encoder_batch", "encoder_learning_rate", "temperature"]
    if not any(encoder.descent.steps for encoder in plan.encoders):
        why |= dict.fromkeys(
            first_stage + ["encoder_steps"] * bool(recipe.encoder_steps), "no contrastive stage runs"
        )
    if any(encoder.kind == REGRESSION for encoder in shape.encoders):
        why["temperature"] = "the regression encoder has no contrastive loss"
    if not shape.encoders:
        why |= dict.fromkeys(["encoder", "contrastive", "embed_from"], "this model has no encoder")
    if not shape.embedding_size:
        names = ["attention_temperature"] + ["plain_first"] * bool(recipe.plain_first)
        why |= dict.fromkeys(names, "this model has no embedding")
    if shape.backbone == "gated":
        why["attention_temperature"] = "the backbone 'gated' mixes no kernels"
    if shape.backbone in ("unet", "lordnet"):
        why["modes"] = f"the backbone {shape.backbone!r} has no Fourier layer"
    if shape.module:
        why |= dict.fromkeys(["width", "modes", "attention_temperature"], "your module has its own sizes")
    for name in "unroll", "gradient_calls":
        if getattr(recipe, name) != (taken := getattr(operator, name)):
            why[name] = f"it is {taken} here, for gradient_calls <= unroll < the windows in a trajectory"
    changed = min((changes_from(preset, recipe) for preset in (Recipe(), Recipe.paper())), key=len)
    if unused := [f"{name}={value!r} ({why[name]})" for name, value in changed.items() if name in why]:
        warnings.warn(f"The fit ignores the recipe's {'; '.join(unused)}. Leave that out.", stacklevel=3)


def check_memory(plan: TrainingPlan, devices: int) -> None:
    """Before the encoders train. The training loop checks each stage more exactly, once it is compiled."""
    shape, batch = plan.architecture, math.ceil(plan.operator.batch / devices)
    windows = min(plan.operator.microbatch or batch, batch)
    kept = _NUMBERS_PER_CHANNEL * shape.width * windows * math.prod(shape.grid)
    weights = 3 * shape.depth * shape.width**2
    remedy = "Train on parts of the grid, as with tile=64, or use a smaller width or microbatch."
    work = f"Training {shape.width} channels on the grid {shape.grid}"
    check_fits(work, 4 * (kept + weights), remedy, on_device=True)


def _favours_regression(recipe: Recipe, data: Split, window: int, invariants: tuple[str, ...]) -> bool:
    """Where that encoder has been measured to beat the contrastive one."""
    grid = data.pool.grid
    is_whole_line = len(grid) == 1 and grid == tuple(data.training.shape[2:-1])
    was_measured = (recipe.backbone, recipe.sizes, invariants) == ("gated", "auto", ("temporal",))
    return was_measured and is_whole_line and data.many_trajectories and window > 1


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
        "batch": _clip(1024 // math.prod(grid), 4, 16) * breadth(),
        "unroll": 2,
        "learning_rate": 2e-3,
        "patience": 0,
        "b2": 0.99,
    }


def breadth() -> int:
    """An accelerator takes larger batches in the same time, and so as many updates of them."""
    return 1 if on_cpu() else 8


def _entry(table: tuple[Any, ...], index: int) -> Any:
    return table[min(index, len(table) - 1)]


def budget(points: int, grid: Shape, batch: int, most_samples: int) -> int:
    """Updates, in hundreds: what the time allows, or fewer if that would repeat the data too often."""
    samples = min(breadth() * points / math.prod(grid), most_samples)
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


def _point_encoder(grid: Shape, channels: int, kind: str, dimensions: int) -> EncoderShape:
    if kind != "gated":
        raise ValueError(f'The encoder {kind!r} needs a grid, and the data lies at points. Use "gated".')
    slices = (min(_ENCODER_SLICES, *grid),)
    return EncoderShape(
        "global",
        grid,
        ((0,),),
        _GATED_ENCODER_WIDTH,
        slices,
        1,
        kind=kind,
        channels=channels,
        dimensions=dimensions,
    )


def _regression_shape(grid: Shape, channels: int, periodic: tuple[bool, ...], window: int) -> EncoderShape:
    """One serves every invariant: it reads the whole grid, and needs only physics that is fixed in time."""
    if window < 2:
        raise ValueError('encoder="regression" reads the changes between frames. Use a window of 2 or more.')
    # On a line its layers reach far enough. A flow in a plane depends on all of it, through the pressure.
    modes = _modes(4, grid) if len(grid) > 1 else ()
    corner, features = (0,) * len(grid), _REGRESSION_TERMS + 1
    return EncoderShape(
        "global", grid, (corner,), _GATED_ENCODER_WIDTH, modes, 1, features, REGRESSION, channels, periodic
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
