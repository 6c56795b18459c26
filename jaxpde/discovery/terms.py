"""Terms as users write them, such as u**2*v_x or sin(u)."""

import ast
import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# A product's factors, each by its name. The constant has none.
Product = tuple[str, ...]

_FUNCTIONS = ("sin", "cos", "tan", "exp", "log", "sqrt", "abs", "sinh", "cosh", "tanh")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
HIGHEST_ORDER, _HIGHEST_POWER = 6, 9
# With more fields than these, cubes and derivatives above the second would crowd the candidates.
_FIELDS_WITH_CUBES, _FIELDS_WITH_HIGH_ORDERS = 4, 2


@dataclass(frozen=True)
class Symbols:
    """The names of the fields, and the letters of the axes, of which t is the first."""

    fields: tuple[str, ...]
    axes: str

    def derivative(self, name: str) -> tuple[int, tuple[int, ...]] | None:
        """The field's number and the order along each axis, if that is what the name means."""
        field, _, letters = (name, "", "") if name in self.fields else name.rpartition("_")
        if field not in self.fields or name == f"{field}_" or set(letters) - set(self.axes):
            return None
        return self.fields.index(field), tuple(map(letters.count, self.axes))

    def value(self, factor: str, look_up: Callable[[str], Any], library: Any) -> Any:
        """`look_up` gives the values of fields, derivatives and coordinates. Nothing in the text is run."""

        def of(node: ast.expr) -> Any:
            match node:
                case ast.Constant(int() | float() as number):
                    return np.float64(number)
                case ast.Name(name) if name in tuple(self.axes) or self.derivative(name):
                    return look_up(name)
                case ast.Name("pi"):
                    return np.pi
                case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                    return _OPERATORS[type(sign)](of(left), of(right))
                case ast.UnaryOp(ast.USub(), inner):
                    return -of(inner)
                case ast.Call(ast.Name(function), [inner], []) if function in _FUNCTIONS:
                    return getattr(library, function)(of(inner))
            raise ValueError(
                f"A term cannot hold {ast.unparse(node)!r}. Write it with {', '.join(self.fields)}, "
                f"derivatives such as {self.fields[0]}_{self.axes[-1]}, {', '.join(self.axes)}, "
                f"numbers, + - * / ** and {', '.join(_FUNCTIONS)}."
            )

        return look_up(factor) if self.derivative(factor) else of(ast.parse(factor, mode="eval").body)

    def read_by(self, factor: str) -> list[tuple[int, tuple[int, ...]]]:
        """The derivatives that a factor reads."""
        names: list[str] = []
        with np.errstate(all="ignore"):
            self.value(factor, lambda name: names.append(name) or np.float64(1), np)  # type: ignore[func-returns-value]
        return [found for name in names if (found := self.derivative(name))]

    def parsed(self, text: Any) -> Product:
        """With the lowest derivative first, and then by field."""

        def factors(node: ast.expr) -> list[str]:
            match node:
                case ast.BinOp(left, ast.Mult(), right):
                    return factors(left) + factors(right)
                case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if 0 < power <= _HIGHEST_POWER:
                    return factors(base) * power
                case ast.Constant(1):
                    return []
                case ast.Name(name) if found := self.derivative(name):
                    return [self.spelled(*found)]
            spelling = ast.unparse(node).replace(" ", "")
            return [f"({spelling})" if isinstance(node, ast.BinOp | ast.UnaryOp) else spelling]

        def rank(factor: str) -> tuple[int, int, str]:
            order = max((sum(orders) for _, orders in self.read_by(factor)), default=0)
            if order > HIGHEST_ORDER:
                raise ValueError(f"{text} has a derivative of order {order}. The most is {HIGHEST_ORDER}.")
            return order, (self.derivative(factor) or [len(self.fields)])[0], factor

        try:
            return tuple(sorted(factors(ast.parse(text.strip(), mode="eval").body), key=rank))
        except (SyntaxError, AttributeError) as error:
            raise ValueError(f'{text!r} is not a term. Write one as in "u**2*u_x" or "sin(u)".') from error

    def spelled(self, field: int, orders: tuple[int, ...]) -> str:
        letters = sorted("".join(map(operator.mul, self.axes, orders)), key="xyzt".index)
        return f"{self.fields[field]}_{''.join(letters)}" if letters else self.fields[field]

    def usual_terms(self) -> list[Product]:
        """Polynomials, derivatives, advection by any field, and the simplest nonlinear diffusion."""
        fields, space = self.fields, self.axes[1:]
        texts = ["1"] + [
            "*".join(names)
            for degree in (1, 2, 3)[: 2 + (len(fields) <= _FIELDS_WITH_CUBES)]
            for names in itertools.combinations_with_replacement(fields, degree)
        ]
        pairs = ["".join(pair) for pair in itertools.combinations_with_replacement(space, 2)]
        letters = [*space, *pairs]
        if len(space) == 1 or len(fields) <= _FIELDS_WITH_HIGH_ORDERS:
            letters += [3 * axis for axis in space] + [2 * pair for pair in pairs]
        texts += [f"{u}_{own}" for u in fields for own in letters]
        for u, x in itertools.product(fields, space):
            texts += [*(f"{v}*{u}_{x}" for v in fields), f"{u}**2*{u}_{x}", f"{u}_{x}**2", f"{u}*{u}_{x}{x}"]
        return list(map(self.parsed, texts))


def named(term: Product) -> str:
    return "*".join(own + f"**{power}" * (power > 1) for own, power in Counter(term).items()) or "1"


def in_latex(name: str, symbols: Symbols) -> str:
    def word(found: re.Match[str]) -> str:
        text, derivative = found[0], symbols.derivative(found[0])
        head = symbols.fields[derivative[0]] if derivative else text
        shown = head if len(head) == 1 else r"\mathrm{" + head.replace("_", r"\_") + "}"
        return shown if text == head else f"{shown}_{{{text[len(head) + 1 :]}}}"

    powers = re.sub(r"\*\*(-?[\d.]+)", r"^{\1}", re.sub(r"\b[^\W\d]\w*", word, name))
    return powers.replace("**", "^").replace("*", r"\,")
