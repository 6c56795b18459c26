"""Whether the marching network enters a fit, and with what settings."""

from dataclasses import replace
from typing import Any

from jaxpde.piano.networks.architecture import Architecture, EncoderShape
from jaxpde.piano.networks.marching import FEWEST_READ, MARCHING
from jaxpde.piano.planning import STRETCH, breadth
from jaxpde.piano.recipe import Recipe, changes_from
from jaxpde.piano.train.losses import microbatch
from jaxpde.piano.train.race import MarchingPlan
from jaxpde.piano.train.shooting import ShootingSettings
from jaxpde.piano.train.stages import TrainingPlan

# Settings that mean the same to both networks, and those that the marching one takes when it is asked for.
_SHARED = {
    "backbone",
    "equation",
    "standardize",
    "favor_early",
    "patience",
    "microbatch",
    "optimizer",
    "schedule",
}
_OWN = {
    "steps",
    "batch",
    "learning_rate",
    "width",
    "unroll",
    "encoder_steps",
    "encoder_batch",
    "encoder_learning_rate",
}
_WIDTH, _FRAMES = 16, 2
_RATES_STEPS, _RATES_BATCH, _RATES_RATE = 4000, 2, 1e-2
_ROLLOUT_STEPS, _ROLLOUT_BATCH, _ROLLOUT_RATE = 500, 2, 4e-4


def marching_plan(
    recipe: Recipe, gated: TrainingPlan, cells: tuple[float, ...], timed: bool
) -> MarchingPlan | None:
    """From the plan of the network that would serve otherwise. None if the marching one stays out."""
    shape, chosen, races = gated.architecture, changes_from(Recipe(), recipe), recipe.backbone == "auto"
    obstacles = {
        f"axes that do not all wrap round (periodic={shape.periodic})": not all(shape.periodic),
        "tiles, points or an uneven grid": shape.tiled or shape.places,
        "missing values": shape.masked,
        "known parameters or inputs": shape.known or shape.inputs,
        f"a window below {FEWEST_READ}": shape.window < FEWEST_READ,
        "fewer than 4 points along an axis": min(shape.grid) < 4,
        "a rollout longer than a window": (recipe.unroll or 0) > shape.window,
    }
    obstacles |= {f"the recipe's {name}": races or name not in _OWN for name in chosen.keys() - _SHARED}
    obstacle = next((name for name, holds in obstacles.items() if holds), None)
    if obstacle and recipe.backbone == MARCHING:
        raise ValueError(f'The backbone "marching" cannot serve {obstacle}. Use "gated".')
    if obstacle or not (races or recipe.backbone == MARCHING):
        return None

    grid, width, operator = shape.grid, recipe.width or _WIDTH, gated.operator

    def architecture(memory: bool) -> Architecture:
        own: dict[str, Any] = {"width": width, "cells": cells, "memory": memory}
        encoder = EncoderShape(
            "global",
            grid,
            ((0,) * len(grid),),
            modes=(),
            stride=1,
            kind=MARCHING,
            channels=shape.channels,
            **own,
        )
        encoders = (replace(encoder, features=encoder.rates.code_size + 1),) * bool(shape.encoders)
        return replace(shape, backbone=MARCHING, encoders=encoders, differences=False, **own)

    def stage(steps: int, batch: int, rate: float, frames: int) -> ShootingSettings:
        part = recipe.microbatch or microbatch(grid, free=True, in_cache=2**10)
        descent = replace(operator.descent, steps=steps, rate=rate)
        return ShootingSettings(
            descent, batch, part, frames, shape.window, operator.span, operator.favor_early
        )

    rates = stage(
        chosen.get("encoder_steps", _RATES_STEPS),
        recipe.encoder_batch or _RATES_BATCH * breadth(),
        chosen.get("encoder_learning_rate", _RATES_RATE),
        frames=0,
    )
    rollouts = stage(
        recipe.steps or _ROLLOUT_STEPS * (STRETCH if timed else 1),
        recipe.batch or _ROLLOUT_BATCH * breadth(),
        recipe.learning_rate or _ROLLOUT_RATE,
        frames=recipe.unroll or _FRAMES,
    )
    memories = (False, True) if shape.window > FEWEST_READ else (False,)
    return MarchingPlan(tuple(map(architecture, memories)), rates, rollouts, races)
