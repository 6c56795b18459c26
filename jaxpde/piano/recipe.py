"""How a forecasting model is built and trained."""

import numbers
from dataclasses import dataclass, fields
from typing import Any, Literal

from jaxpde.piano.backbones import BACKBONES
from jaxpde.validation import check_choice, check_count, check_positive


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`Recipe()` is the best that we know and `Recipe.paper()` the published method.

    Attributes:
        backbone: The operator: "fno", "unet" or "ffno"; or, without an encoder, "mwt" or "lordnet".
        sizes: What a field left at None becomes: "auto" fits it to the data and to minutes on a CPU;
            "paper" takes the published value for data of that dimension.
        steps, batch, learning_rate: Updates of the operator, windows per update, and the peak rate.
        width, modes: The operator's channels (polynomials, for "mwt"), and its
            Fourier modes per axis (fewer on a small grid).
        unroll: The most calls in a training rollout. Only the last one gets a gradient.
        patience: Stop after this many updates without a better validation error. 0 never stops early.
        encoder_steps, encoder_batch, encoder_learning_rate: The same for the contrastive stage.
        temperature: Of the contrastive loss.
        contrastive: False skips that stage, and trains the encoder along with the operator.
        attention_temperature: Of the softmax that mixes the operator's kernels.
        schedule: "cosine" warms up and decays to zero; "staircase" falls by a factor at fixed intervals.
        standardize: Scale each channel to zero mean and unit variance.
        differences: Show the operator differences from the last frame, and predict the change from it.
        embed_from: Train on embeddings of each trajectory's "start", or of any "earlier" window.
        favor_early: Train more often on the first frames of trajectories, where transients are brief
            and forecasts begin. It has no effect on fewer than six trajectories.
    """

    backbone: str = "fno"
    sizes: Literal["auto", "paper"] = "auto"
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    width: int | None = None
    modes: int | None = None
    unroll: int | None = None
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

    @classmethod
    def paper(cls, **overrides: Any) -> "Recipe":
        """The published method, as its authors' code runs it. It takes hours on a GPU."""
        published: dict[str, Any] = {
            "sizes": "paper",
            "encoder_learning_rate": 1e-3,
            "temperature": 0.5,
            "attention_temperature": 10.0,
            "schedule": "staircase",
            "standardize": False,
            "differences": False,
            "embed_from": "start",
            "favor_early": False,
        }
        return cls(**published | overrides)

    def __post_init__(self) -> None:
        check_choice("backbone", self.backbone, BACKBONES)
        check_choice("sizes", self.sizes, ("auto", "paper"))
        check_choice("schedule", self.schedule, ("cosine", "staircase"))
        check_choice("embed_from", self.embed_from, ("start", "earlier"))
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if isinstance(field.default, bool) and not isinstance(value, bool):
                raise ValueError(f"{name} must be True or False, not {value!r}.")
            if name in _LEAST_COUNTS:
                check_count(name, value, _LEAST_COUNTS[name])
            if name.endswith(("rate", "temperature")):
                check_positive(name, value)
            # NumPy's scalars would not go into a saved description.
            if isinstance(value, numbers.Real) and not isinstance(value, bool):
                object.__setattr__(self, name, round(float(value)) if name in _LEAST_COUNTS else float(value))


_LEAST_COUNTS = {
    "steps": 1,
    "batch": 1,
    "width": 1,
    "modes": 1,
    "unroll": 1,
    "patience": 0,
    "encoder_steps": 0,
    "encoder_batch": 2,
}
