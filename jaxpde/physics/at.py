"""What a residual sees: `at`, the fields and derivatives at one point, and `c`, the coefficients."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.derivatives import LAPLACIAN, NORMAL, Derivative
from jaxpde.physics.fields import IMAGINARY, REAL, whole
from jaxpde.validation import check_choice, choices

Read = tuple[str, Derivative]

# The hidden coefficient that is the number of a point's region.
REGION = "(region)"


@dataclass(frozen=True)
class Names:
    """A problem's coordinates, its real fields, and its unknown coefficients that vary as fields do."""

    coordinates: tuple[str, ...]
    fields: tuple[str, ...]
    unknown_fields: tuple[str, ...] = ()

    @property
    def space(self) -> tuple[str, ...]:
        return tuple(name for name in self.coordinates if name != TIME)

    @property
    def declared(self) -> tuple[str, ...]:
        """The fields as the user knows them, with a complex one whole."""
        return tuple(dict.fromkeys(map(whole, self.fields)))

    def parts(self, field: str) -> tuple[str, ...]:
        return (field + REAL, field + IMAGINARY) if field + REAL in self.fields else (field,)

    def order(self, derivative: Derivative, coordinate: str) -> int:
        return 2 * (coordinate in self.space) if derivative == LAPLACIAN else derivative.count(coordinate)

    def place(self, point: Iterable[float], digits: int = 6) -> str:
        return ", ".join(
            f"{c} = {value:.{digits}g}" for c, value in zip(self.coordinates, point, strict=True)
        )


class At:
    """One point: `at.x`, `at.u`, `at.u_xxt`, and on a boundary the outward derivative `at.u_n`."""

    def __init__(
        self,
        names: Names,
        point: Array | Sequence[Array],
        normal: Array | Sequence[Array] | None,
        read: Callable[[Read], Array],
        derive: Callable[[Array, Derivative], Array],
    ) -> None:
        self._names, self._point, self._normal, self._read, self._derive = names, point, normal, read, derive
        self._fields = names.declared + names.unknown_fields

    def d(self, field: Any, *directions: str) -> Array:
        """A derivative of a field by name, `at.d("u", "x1", "x1")`, or of any expression.

        The expression is a function of the point or its value: `at.d(lambda at: c["k"] * at.T_x, "x")`,
        or `at.d(c["k"] * at.T_x, "x")`. The outward normal counts as constant in it.
        """
        for direction in directions:
            if direction == NORMAL:
                self._boundary_normal()
            else:
                check_choice("coordinate", direction, self._names.coordinates)
        derivative = tuple(sorted(directions))
        if isinstance(field, str):
            return self._field(field, derivative)
        expression = field(self) if callable(field) else field
        if not jax.tree.leaves(expression):
            raise ValueError(f"at.d takes a field's name or an expression, not {expression!r}.")
        if any(map(jnp.iscomplexobj, jax.tree.leaves(expression))):
            value = jnp.asarray(expression)
            return jax.lax.complex(self.d(value.real, *directions), self.d(value.imag, *directions))
        value = jnp.asarray(expression, jnp.result_type(float))
        return jnp.stack([self._derive(part, derivative) for part in value.ravel()]).reshape(value.shape)

    def laplacian(self, field: str) -> Array:
        """The sum of the second derivatives over every coordinate but `t`."""
        if not self._names.space:
            raise ValueError("at.laplacian needs a space coordinate, and the domain has only t.")
        return self._field(field, LAPLACIAN)

    def normal(self, coordinate: str) -> Array:
        """A component of the outward unit normal."""
        check_choice("coordinate", coordinate, self._names.coordinates)
        return self._boundary_normal()[self._names.coordinates.index(coordinate)]

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        name = as_typed(name, self._names.coordinates + self._fields)
        if name in self._names.coordinates:
            return self._point[self._names.coordinates.index(name)]
        if name in self._fields:
            return self.d(name)
        readings = {
            (field, *sorted(directions))
            for field in self._fields
            if name.startswith(prefix := f"{_plain(field)}_")
            for directions in _spellings(name.removeprefix(prefix), (*self._names.coordinates, NORMAL))
            if directions
        }
        if len(readings) == 1:
            return self.d(*readings.pop())
        if readings:
            raise ValueError(
                f"at.{name} is ambiguous. Write one of: {', '.join(f'at.d{r}' for r in sorted(readings))}."
            )
        raise ValueError(
            f"at.{name} is not a coordinate ({', '.join(self._names.coordinates)}), a field "
            f"({', '.join(self._fields)}) or a derivative such as "
            f'at.{self._fields[0]}_{self._names.coordinates[0]}. Coefficients are read as c["name"].'
        )

    def _field(self, field: str, derivative: Derivative) -> Array:
        if field not in self._names.fields:
            check_choice("field", field, self._fields)
        parts = [self._read((part, derivative)) for part in self._names.parts(field)]
        return jax.lax.complex(*parts) if len(parts) > 1 else parts[0]

    def _boundary_normal(self) -> Array | Sequence[Array]:
        if self._normal is None:
            raise ValueError("The outward normal n exists only on a boundary. Use it in a Condition.")
        return self._normal


def altered(at: At, change: Callable[[str, Array], Array], flipped: bool) -> At:
    """The same point, with `change(field, value)` in place of each read, and perhaps the normal reversed."""

    def turned(value: Array, derivative: Derivative) -> Array:
        return -value if flipped and derivative.count(NORMAL) % 2 else value

    return At(
        at._names,
        at._point,
        [-own for own in at._boundary_normal()] if flipped else at._normal,
        lambda read: turned(change(read[0], at._read(read)), read[1]),
        lambda value, derivative: turned(at._derive(value, derivative), derivative),
    )


class Coefficients(Mapping[str, Any]):
    """The coefficients at one point, by name. `look_up` gives each of their real `parts`."""

    def __init__(self, parts: Iterable[str], look_up: Callable[[str], Array]) -> None:
        self.parts, self.look_up = tuple(parts), look_up
        self._names = tuple(name for name in self.parts if name == whole(name) != REGION)

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise UnknownCoefficientError(f"There is no coefficient {name!r}. {choices(name, self._names)}")
        if name + IMAGINARY in self.parts:
            return jax.lax.complex(self.look_up(name), self.look_up(name + IMAGINARY))
        return self.look_up(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class UnknownCoefficientError(KeyError):
    """A KeyError, so that `c.get` and `in` work, whose message prints without quotes."""

    def __str__(self) -> str:
        return str(self.args[0])


def as_typed(identifier: str, names: Iterable[str]) -> str:
    """The name that an attribute or keyword stands for. Python rewrites some letters in those, such as µ."""
    return next((name for name in names if _plain(name) == _plain(identifier)), identifier)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def _spellings(text: str, words: tuple[str, ...]) -> list[tuple[str, ...]]:
    if not text:
        return [()]
    starts = {word: text.removeprefix(_plain(word)) for word in words if text.startswith(_plain(word))}
    return [(word, *others) for word, rest in starts.items() for others in _spellings(rest, words)]
