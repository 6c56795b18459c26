"""What a field may be. Methods solve for real fields alone, so a complex one is two: its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxpde.geometry.domain import check_name
from jaxpde.geometry.pointset import TIME
from jaxpde.physics.conditions import listed_names

# The parts of a field p are p.real and p.imag. Those of a coefficient k are k itself and k.imag.
REAL, IMAGINARY = ".real", ".imag"


@dataclass(frozen=True)
class Field:
    """A field that is more than a plain name says: `Field("p", complex=True)`, `Field("u", on="water")`.

    With `on`, it exists only in that region, or in a list of them. With `of="t"` it is one number at each
    time, as a stirred tank's temperature is. The residual then has no value for it. Its equation is the value
    of a `Condition` that reads its rate, and holds in the mean over that condition's boundaries.
    """

    name: str
    _: KW_ONLY
    complex: bool = False
    on: str | Sequence[str] | None = None
    of: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_name("field", self.name)
        if not isinstance(self.complex, bool | np.bool_):
            raise ValueError(f"A Field's complex must be True or False, not {self.complex!r}.")
        if self.of is not None:
            if (of := listed_names("A Field's of is a coordinate", self.of)) != (TIME,):
                raise ValueError(f'A Field is of every coordinate, or of="{TIME}" alone, not of={self.of!r}.')
            if self.complex or self.on is not None:
                raise ValueError(
                    f'A Field with of="{TIME}" is real and has no place. Leave out complex and on.'
                )
            object.__setattr__(self, "of", of)
        if self.on is not None:
            object.__setattr__(
                self, "on", listed_names("A Field's on is the name of a region, or a list", self.on)
            )

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.name + REAL, self.name + IMAGINARY) if self.complex else (self.name,)


def whole(part: str) -> str:
    """The field or coefficient that has this part."""
    return part.removesuffix(REAL).removesuffix(IMAGINARY)


def joined(parts: Mapping[str, Any]) -> dict[str, Any]:
    """From the values of real fields to those of the fields that they are parts of."""
    return {
        whole(name): own + 1j * parts[whole(name) + IMAGINARY] if name.endswith(REAL) else own
        for name, own in parts.items()
        if not name.endswith(IMAGINARY)
    }


def parted(values: Mapping[str, Any], with_size: bool = False) -> dict[str, Any]:
    """For a file or a figure that takes real numbers alone."""
    found: dict[str, Any] = {}
    for name, own in values.items():
        if np.iscomplexobj(own):
            found |= {name + REAL: own.real, name + IMAGINARY: own.imag}
            found |= {f"|{name}|": np.abs(own)} if with_size else {}
        else:
            found[name] = own
    return found


def pooled(sizes: Float[np.ndarray, "*any fields"], fields: Sequence[str]) -> np.ndarray:
    """The same size for both parts of a complex field, since a mere shift of its phase can make one zero."""
    sizes = np.array(sizes, float)
    for number, name in enumerate(fields):
        if name.endswith(IMAGINARY) and whole(name) + REAL in fields:
            both = [list(fields).index(whole(name) + REAL), number]
            sizes[..., both] = np.hypot.reduce(sizes[..., both], axis=-1, keepdims=True) / 2**0.5
    return sizes
