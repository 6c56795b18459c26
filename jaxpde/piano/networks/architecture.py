"""All that is needed to rebuild a model's networks. It is saved with the model, field for field.

A new field needs a default under which the models saved without it behave as they did.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

from flax import linen

from jaxpde.nn import FFNO, FNO, MWT, Encoder, GatedEncoder, GatedOperator, LordNet, UNet
from jaxpde.nn.regression import SPANS, RegressionEncoder
from jaxpde.nn.slices import SliceEncoder, SliceOperator
from jaxpde.piano.data.cropping import Shape
from jaxpde.piano.data.known import KnownParameter
from jaxpde.piano.networks.marching import MARCHING, MarchingEncoder, MarchingOperator
from jaxpde.piano.networks.own import OwnModule, Shapes, check_is_module
from jaxpde.piano.networks.rates import RateShape
from jaxpde.training.storage import with_tuples

REGRESSION = "regression"


@dataclass(frozen=True)
class EncoderShape:
    """One encoder, and the corners of the tiles whose codes make up its embedding.

    On points, it also reads their coordinates, of which there are `dimensions`. The marching network has
    `cells` and `memory`, as in `RateShape`.
    """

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
    dimensions: int = 0
    cells: tuple[float, ...] = ()
    memory: bool = False

    @property
    def rates(self) -> RateShape:
        terms = 2 + self.channels * (1 + self.memory)
        return RateShape(self.patch, self.cells, self.channels, self.width, terms, self.memory)

    @property
    def stage(self) -> str:
        return f"{REGRESSION if self.kind == REGRESSION else self.invariant} encoder"

    @property
    def computed(self) -> Shape:
        """The points at which the network works for one sample, which set its cost."""
        return (SPANS, *self.patch) if self.kind == REGRESSION else self.patch

    def network(self) -> linen.Module:
        if self.dimensions:
            return SliceEncoder(self.width, self.channels, self.dimensions, self.modes[0], self.features)
        if self.kind == MARCHING:
            return MarchingEncoder(self.rates)
        if self.kind == REGRESSION:
            return RegressionEncoder(self.width, self.channels, self.modes, self.periodic, self.features)
        if self.kind == "gated":
            return GatedEncoder(self.width, self.channels, self.features)
        return Encoder(self.width, self.modes, self.stride, self.features)


@dataclass(frozen=True)
class Architecture:
    """If `tiled`, the grid is that of a tile. If `masked`, NaN marks missing values.

    `inputs` are the channels that are given. The operator reads their next window too, and writes the others.
    Last it reads so many `places`: the features of an uneven grid, or the coordinates of `scattered` points,
    whose `modes` count slices. If those are `moving`, each sample has its own.

    A `steady` operator reads only the inputs and, if `masked`, where they are known. If there is a `module`,
    the `backbone` describes it.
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
    places: int = 0
    scattered: bool = False
    moving: bool = False
    steady: bool = False
    module: OwnModule | None = None
    cells: tuple[float, ...] = ()
    memory: bool = False

    def to_json(self) -> dict[str, Any]:
        return asdict(replace(self, module=None))

    @classmethod
    def from_json(cls, description: dict[str, Any]) -> "Architecture":
        encoders = tuple(EncoderShape(**with_tuples(encoder)) for encoder in description["encoders"])
        known = tuple(KnownParameter(**with_tuples(parameter)) for parameter in description["known"])
        return cls(**with_tuples(description) | {"encoders": encoders, "known": known})

    def probed(self, weights: Any) -> dict[str, Any]:
        """What a save keeps of a user's module, beside its weights."""
        return {"probe": self.module.probe(weights, self.read(2))} if self.module else {}

    def with_module(self, arrays: dict[str, Any], network: Any = None) -> "Architecture":
        """From a save's `arrays`, and the `network` that `jp.load` was given."""
        if "probe" not in arrays:
            if network is not None:
                raise ValueError("This model has no module of yours, and loads by itself. Leave out network.")
            return self
        if network is None:
            raise ValueError(
                f"This was trained with your own module. Pass it: jp.load(path, network={self.backbone})."
            )
        check_is_module("network", network)
        module = OwnModule(network)
        module.check_is(
            self.backbone, arrays["operator"], arrays["probe"], self.read(2), self.features_written
        )
        return replace(self, module=module)

    def read(self, batch: int) -> Shapes:
        """The shapes of the operator's input and of its embedding."""
        return (batch, *self.grid, self.features_read), (batch, self.embedding_size)

    @property
    def where(self) -> str:
        return (
            f"points={self.grid[0]}" if self.scattered else f"{'tile' if self.tiled else 'grid'}={self.grid}"
        )

    @property
    def embedding_size(self) -> int:
        codes = sum(len(encoder.tiles) * encoder.features for encoder in self.encoders)
        return codes + sum(parameter.size for parameter in self.known)

    @property
    def features_read(self) -> int:
        if self.steady:
            return len(self.inputs) + self.masked + self.places
        return self.window * (self.channels + len(self.inputs)) + self.places

    @property
    def features_written(self) -> int:
        return self.window * (self.channels - len(self.inputs))

    @property
    def rates(self) -> RateShape:
        """Of the marching network. Without an encoder, a run has no terms of its own."""
        plain = RateShape(self.grid, self.cells, self.channels, self.width, 0, self.memory)
        return self.encoders[0].rates if self.encoders else plain

    def plain(self) -> "Architecture":
        return replace(self, encoders=(), known=(), kernels=1)

    def operator(self) -> linen.Module:
        if self.module:
            return self.module.network()
        shared: dict[str, Any] = {
            "features": self.features_written,
            "width": self.width,
            "depth": self.depth,
            "start_at_zero": self.differences,  # training then starts from persistence
        }
        mixed: dict[str, Any] = shared | {"kernels": self.kernels, "temperature": self.attention_temperature}
        match self.backbone:
            case "gated" if self.scattered:
                return SliceOperator(
                    dimensions=self.places,
                    slices=self.modes[0],
                    fixed=not self.moving,
                    masked=self.steady and self.masked,
                    personal=self.embedding_size > 0,
                    **shared,
                )
            case "gated":
                return GatedOperator(
                    modes=self.modes,
                    periodic=self.periodic,
                    padding=self.padding,
                    personal=self.embedding_size > 0,
                    **shared,
                )
            case "marching":
                return MarchingOperator(self.rates)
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
