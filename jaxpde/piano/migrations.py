"""What earlier releases stored, brought up to date as it is opened. Nothing else knows of those releases."""

import copy
import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxpde.data.trajectories import Trajectories
from jaxpde.piano.data.periodicity import Stated
from jaxpde.piano.data.places import Places
from jaxpde.piano.recipe import Recipe, with_a_backbone
from jaxpde.training.checkpoints import stored_settings
from jaxpde.training.storage import Stored


def upgraded(stored: Stored) -> tuple[dict[str, Any], dict[str, Any]]:
    """A model's description and arrays, with the entries that later releases added."""
    description: dict[str, Any] = {"conserved": {}, "law": None} | stored.description
    arrays, description["layout"] = dict(stored.arrays), description.get("layout") or {}
    shape = description["architecture"] = {"known": ()} | description["architecture"]
    description["report"] = {"periodic": shape.get("periodic", ())} | description["report"]
    if description["law"]:
        description["law"] = {"method": "equation"} | description["law"]
        if description["law"]["method"] == "equation":
            arrays["law"] = {"zeros": np.zeros(shape["channels"], np.float32)} | arrays["law"]
    codes = sum(len(encoder["tiles"]) * encoder["features"] for encoder in shape["encoders"])
    codes += sum(len(parameter["classes"]) or 1 for parameter in shape["known"])
    return description, {"shift": np.zeros(codes, np.float32)} | arrays


class FitCall(NamedTuple):
    """The arguments of `fit` whose meaning has changed between releases."""

    data: Trajectories
    validation: Trajectories | None
    recipe: Recipe
    method: str
    periodic: Stated


def as_begun(call: FitCall, folder: str | os.PathLike[str] | None) -> tuple[FitCall, dict[str, Any]]:
    """The call that resumes the run in `folder` as it began, and the settings that its checkpoints keep."""
    if not (earlier := _fits_in(folder)):
        return call, {"recipe": _settings_of(call.recipe), "method": call.method}
    begun, recipe = earlier[0], call.recipe
    if (
        recipe.backbone == "auto" and begun.get("recipe", {}).get("backbone") != "auto"
    ):  # it began with no race
        call = call._replace(recipe=(recipe := with_a_backbone(recipe)))
    shape = begun["architecture"]
    if len(guessed := shape.get("periodic", ())) == len(call.periodic):  # the guess may have changed since
        stated = zip(guessed, call.periodic, strict=True)
        call = call._replace(periodic=tuple(guess if own is None else own for guess, own in stated))
    if "method" in begun:
        return call, {"recipe": _settings_of(recipe), "method": call.method}

    # The first release held all the data in memory, and its default backbone was an FNO.
    if first := begun.get("first_release", "plain_first" not in begun):
        recipe = replace(recipe, backbone="fno") if recipe.backbone == "gated" else recipe
        call = call._replace(data=_held(call.data), validation=call.validation and _held(call.validation))
    settings = {"recipe": _settings_of(recipe), "first_release": first}
    # Any setting in a recipe used to switch off the search for an equation, and the regression encoder.
    if seeks := begun.get("seeks_equation"):
        settings["seeks_equation"] = seeks
    elif call.method == "auto":
        call = call._replace(method="network")
    if recipe.encoder is None and shape["encoders"]:
        recipe = replace(recipe, encoder=shape["encoders"][0].get("kind", "fourier"))
    return call._replace(recipe=recipe), settings


def places_as_begun(places: Places, folder: str | os.PathLike[str] | None) -> Places:
    """The networks of earlier releases were not told of an uneven grid."""
    were_told = all(own["architecture"].get("places") for own in _fits_in(folder))
    return places if were_told or places.scattered else Places()


def _fits_in(folder: str | os.PathLike[str] | None) -> list[dict[str, Any]]:
    return [own for own in stored_settings(folder) if "data" in own] if folder else []


def _settings_of(recipe: Recipe) -> dict[str, Any]:
    """Which rivals the networks have changes no checkpoint of theirs. The plan describes a user's module."""
    left_out = ["equation"] + ["backbone"] * (not isinstance(recipe.backbone, str))
    return {name: value for name, value in vars(recipe).items() if name not in left_out}


def _held(data: Trajectories) -> Trajectories:
    held = copy.copy(data)
    held.values = np.asarray(data.values)
    return held
