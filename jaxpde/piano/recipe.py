"""How a forecasting model is built and trained."""

import numbers
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from flax import linen

from jaxpde.piano.networks.backbones import BACKBONES
from jaxpde.piano.networks.own import check_is_module
from jaxpde.validation import check_choice, check_count, check_positive


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`Recipe()` is the best that we know and `Recipe.paper()` the published method.

    `fit` warns of a setting that its backbone or its stages do not read.

    Attributes:
        backbone: The operator: "gated", "marching", "fno", "unet" or "ffno"; or, without an encoder, "mwt"
            or "lordnet". Only "gated" serves points, and "marching" serves only whole periodic grids. "auto"
            races those two, or is "gated" if the recipe sets a size, a rate or a part. Or your own Flax
            module, from inputs (batch, *space, inputs) and an embedding (batch, d) to (batch, *space,
            features).
        sizes: What a field left at None becomes: "auto" fits it to the data and to minutes on a CPU;
            "paper" takes the published value for data of that dimension.
        steps, batch, learning_rate: Updates in each of the operator's stages, windows per update, and
            the peak rate.
        microbatch: Take each gradient in parts of this many windows, which saves memory. By default
            the parts fit a CPU's cache.
        width, modes: The operator's channels (polynomials, for "mwt"), and its
            Fourier modes per axis (fewer on a small grid), or its slices on points.
        unroll: The most calls in a training rollout, or its frames for "marching".
        gradient_calls: How many of them, at its end, get a gradient. By default the last.
        optimizer: "soap" or "adam".
        loss: "relative" weighs each frame's error by the frame's size; "absolute" does not.
        encoder: "gated", or the paper's "fourier", which both learn by contrast; or "regression", which
            learns the form of a law and fits its coefficients to each history. Left at None, it is
            "regression" for the temporal invariant of runs on a line, by "gated", with `max_seconds`.
        plain_first: Train the plain backbone first and personalise that, so that on validation data the
            embedding never loses to it. Left at None, this and the three above take the first value
            with the backbone "gated", and the second with the others. Your own module takes the first of
            the three above. "regression" turns this off.
        patience: Stop after this many updates without a better validation error. 0 never stops early.
        encoder_steps, encoder_batch, encoder_learning_rate: The same for the encoder's stage.
        temperature: Of the contrastive loss.
        contrastive: False skips that stage, and trains the encoder along with the operator.
        attention_temperature: Of the softmax that mixes the kernels of "fno", "unet" and "ffno".
        schedule: "cosine" warms up and decays to zero; "staircase" falls by a factor at fixed intervals.
        standardize: Scale each channel to zero mean and unit variance.
        differences: Show the operator differences from the last frame, and predict the change from it.
        embed_from: Train on embeddings of each trajectory's "start", or of any "earlier" window.
        favor_early: Train more often on the first frames of trajectories, where transients are brief
            and forecasts begin. It has no effect on fewer than six trajectories.
        equation: Whether `method="auto"` also tries an equation, a stencil and a linear map.
    """

    backbone: str | linen.Module = "auto"
    sizes: Literal["auto", "paper"] = "auto"
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    microbatch: int | None = None
    width: int | None = None
    modes: int | None = None
    unroll: int | None = None
    gradient_calls: int | None = None
    optimizer: Literal["soap", "adam"] | None = None
    loss: Literal["relative", "absolute"] | None = None
    encoder: Literal["gated", "regression", "fourier"] | None = None
    plain_first: bool | None = None
    patience: int | None = None
    encoder_steps: int | None = None
    encoder_batch: int | None = None
    encoder_learning_rate: float = 3e-3
    temperature: float = 0.5
    contrastive: bool = True
    attention_temperature: float = 1.0
    schedule: Literal["cosine", "staircase"] = "cosine"
    standardize: bool = True
    differences: bool = True
    embed_from: Literal["start", "earlier"] = "earlier"
    favor_early: bool = True
    equation: bool = True

    @classmethod
    def paper(cls, **overrides: Any) -> "Recipe":
        """The published method, as its authors' code runs it. It takes hours on a GPU.

        >>> Recipe.paper(steps=1000).backbone
        'fno'
        """
        published: dict[str, Any] = {
            "backbone": "fno",
            "sizes": "paper",
            "encoder_learning_rate": 1e-3,
            "temperature": 0.5,
            "attention_temperature": 10.0,
            "schedule": "staircase",
            "standardize": False,
            "differences": False,
            "embed_from": "start",
            "favor_early": False,
            "equation": False,
        }
        return cls(**published | overrides)

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if name == "backbone" and not isinstance(value, str):
                check_is_module("A backbone that is no name", value)
            elif name in _CHOICES:
                check_choice(name, value, _CHOICES[name])
            if (isinstance(field.default, bool) or name == "plain_first") and not isinstance(value, bool):
                raise ValueError(f"{name} must be True or False, not {value!r}.")
            if name in _LEAST_COUNTS:
                check_count(name, value, _LEAST_COUNTS[name])
            if name.endswith(("rate", "temperature")):
                check_positive(name, value)
            # NumPy's scalars would not go into a saved description.
            if isinstance(value, numbers.Real) and not isinstance(value, bool):
                object.__setattr__(self, name, round(float(value)) if name in _LEAST_COUNTS else float(value))
        if self.plain_first and self.backbone not in ("auto", "gated"):
            raise ValueError(f'plain_first needs the backbone "gated", not {self.backbone!r}. Leave it out.')


def changes_from(preset: Recipe, recipe: Recipe) -> dict[str, Any]:
    return {name: value for name, value in vars(recipe).items() if value != getattr(preset, name)}


def with_a_backbone(recipe: Recipe) -> Recipe:
    """With the backbone that serves any data in place of "auto" or "marching"."""
    return replace(recipe, backbone="gated") if recipe.backbone in ("auto", "marching") else recipe


def check_is_recipe(recipe: Any) -> Recipe:
    if not isinstance(recipe, Recipe):
        raise ValueError(f"recipe must be a jp.piano.Recipe, not {recipe!r}. Try Recipe() or Recipe.paper().")
    return recipe


_CHOICES = {
    "backbone": ("auto", "marching", *BACKBONES),
    "sizes": ("auto", "paper"),
    "optimizer": ("soap", "adam"),
    "loss": ("relative", "absolute"),
    "encoder": ("gated", "regression", "fourier"),
    "schedule": ("cosine", "staircase"),
    "embed_from": ("start", "earlier"),
}
_LEAST_COUNTS = {
    "steps": 1,
    "batch": 1,
    "width": 1,
    "modes": 1,
    "microbatch": 1,
    "unroll": 1,
    "gradient_calls": 1,
    "patience": 0,
    "encoder_steps": 0,
    "encoder_batch": 2,
}
