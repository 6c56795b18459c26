"""All that is needed to rebuild a model's networks. It is saved with the model, field for field.

A new field needs a default under which the models saved without it behave as they did.
"""

from dataclasses import dataclass, replace
from typing import Any

from flax import linen

from jaxpde.nn import FFNO, FNO, MWT, Encoder, GatedEncoder, GatedOperator, LordNet, UNet
from jaxpde.nn.regression import SPANS, RegressionEncoder
from jaxpde.piano.data.cropping import Shape
from jaxpde.piano.data.known import KnownParameter
from jaxpde.training.storage import with_tuples

REGRESSION = "regression"


@dataclass(frozen=True)
class EncoderShape:
    """One encoder, and the corners of the tiles whose codes make up its embedding."""

    invariant: str
    patch: Shape
    tiles: tuple[Shape, ...]
    width: int
    modes: Shape
    stride: int
    features: int = 64
    kind: str = "fourier"
    channels: int = 1
    periodic: tuple[bool, ...] = ()

    @property
    def stage(self) -> str:
        return f"{REGRESSION if self.kind == REGRESSION else self.invariant} encoder"

    @property
    def computed(self) -> Shape:
        """The points at which the network works for one sample, which set its cost."""
        return (SPANS, *self.patch) if self.kind == REGRESSION else self.patch

    def network(self) -> linen.Module:
        if self.kind == REGRESSION:
            return RegressionEncoder(self.width, self.channels, self.modes, self.periodic, self.features)
        if self.kind == "gated":
            return GatedEncoder(self.width, self.channels, self.features)
        return Encoder(self.width, self.modes, self.stride, self.features)


@dataclass(frozen=True)
class Architecture:
    """If `tiled`, the grid is that of a tile. If `masked`, NaN marks missing values.

    `inputs` are the channels that are given. The operator reads their next window too, and writes the others.
    """

    window: int
    grid: Shape
    channels: int
    encoders: tuple[EncoderShape, ...]
    width: int
    modes: Shape
    padding: int
    kernels: int
    attention_temperature: float
    differences: bool
    depth: int = 4
    head: int = 128
    backbone: str = "fno"
    periodic: tuple[bool, ...] = ()
    masked: bool = False
    tiled: bool = False
    known: tuple[KnownParameter, ...] = ()
    inputs: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> "Architecture":
        encoders = tuple(EncoderShape(**with_tuples(encoder)) for encoder in description["encoders"])
        known = tuple(KnownParameter(**with_tuples(parameter)) for parameter in description["known"])
        return cls(**with_tuples(description) | {"encoders": encoders, "known": known})

    @property
    def embedding_size(self) -> int:
        codes = sum(len(encoder.tiles) * encoder.features for encoder in self.encoders)
        return codes + sum(parameter.size for parameter in self.known)

    @property
    def features_read(self) -> int:
        return self.window * (self.channels + len(self.inputs))

    def plain(self) -> "Architecture":
        return replace(self, encoders=(), known=(), kernels=1)

    def operator(self) -> linen.Module:
        shared: dict[str, Any] = {
            "features": self.window * (self.channels - len(self.inputs)),
            "width": self.width,
            "depth": self.depth,
            "start_at_zero": self.differences,  # training then starts from persistence
        }
        mixed: dict[str, Any] = shared | {"kernels": self.kernels, "temperature": self.attention_temperature}
        match self.backbone:
            case "gated":
                return GatedOperator(
                    modes=self.modes,
                    periodic=self.periodic,
                    padding=self.padding,
                    personal=self.embedding_size > 0,
                    **shared,
                )
            case "fno":
                return FNO(modes=self.modes, padding=self.padding, head=self.head, **mixed)
            case "unet":
                return UNet(inputs=self.features_read, **mixed)
            case "ffno":
                return FFNO(modes=self.modes, head=self.head, **mixed)
            case "mwt":
                return MWT(modes=self.modes, order=max(5 - len(self.grid), 2), head=self.head, **shared)
            case "lordnet":
                return LordNet(head=self.head, **shared)
        raise ValueError(f"This model's backbone, {self.backbone!r}, is from a later jaxpde. Upgrade it.")
