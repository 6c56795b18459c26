"""Whether a problem's unknown is an eigenvalue, and how it enters."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxpde.geometry.pointset import TIME
from jaxpde.physics.fields import whole
from jaxpde.physics.formulation import Formulation
from jaxpde.physics.scales import kernels
from jaxpde.physics.terms import EQUATION, Pin, Term, Total
from jaxpde.physics.unknowns import Unknown

_POINTS = 2048
# Multiples of the guess at which the slopes in the unknown must follow one power, and how closely.
_TRIALS, _AGREEMENT = (1e-3, 0.37, 2.9e3), 1e-9
# At this value the unknown's own terms outweigh all others in any units, so a difference loses no digits.
DOMINANT = 2.0**200


@dataclass(frozen=True)
class Eigenproblem:
    """Its terms are K u - e M u, where e is the unknown `name` to this `power`.

    `scale` is an e at which the two parts of the equation weigh about alike. `size` is the condition, if
    there is one, that says how large a mode is.
    """

    problem: Formulation
    name: str
    power: int
    scale: float
    size: Term | None

    @classmethod
    def of(cls, problem: Formulation) -> "Eigenproblem":
        """It raises a ValueError with the cause if the problem is none."""
        name = _the_unknown(problem)
        sizes = [term for term in problem.stated if isinstance(term, Total | Pin)]
        terms = [term for term in problem.stated if term.formula and term not in sizes]
        with jax.enable_x64(), np.errstate(all="ignore"):
            probes = [_Probe(problem, name, term) for term in terms]
            for probe in probes:
                probe.check_homogeneous()
            power = _power(name, probes)
            for term in sizes:
                if len(sizes) > 1 or not _Probe(problem, name, term).sets_size():
                    raise ValueError(
                        f"Modes take a condition at a point or on an integral only if it alone sets their "
                        f"size, and {term.name!r} does not. Leave it out, or state a support on a boundary."
                    )
            return cls(problem, name, power, probes[0].balance(power), next(iter(sizes), None))

    @property
    def is_positive(self) -> bool:
        return self.problem.unknowns[self.name].positive

    def raised(self, values: Any) -> Any:
        """From the unknown to e. A negative square stands for an imaginary value."""
        return np.sign(values) * np.abs(values) ** self.power

    def rooted(self, values: Any) -> Any:
        return np.sign(values) * np.abs(values) ** (1 / self.power)

    def guessing(self, value: float) -> Formulation:
        """The problem with the unknown's guess at that e."""
        unknown = Unknown(float(self.rooted(value)))
        return replace(self.problem, unknowns={self.name: unknown})


def is_eigenproblem(problem: Formulation) -> Eigenproblem | None:
    try:
        return Eigenproblem.of(problem)
    except ValueError:
        return None


class _Probe:
    """A term at random points, with arbitrary fields."""

    def __init__(self, problem: Formulation, name: str, term: Term) -> None:
        self.problem, self.name, self.term = problem, name, term
        self.title = "The residual" if term.name == EQUATION else f"Condition {term.name!r}"
        self.guess, rng = abs(problem.unknowns[name].guess) or 1.0, np.random.default_rng(0)
        self.rows = term.draw(problem, _POINTS, rng, "uniform")
        self.values = rng.uniform(0.5, 1, (len(term.reads), len(self.rows["point"])))

    def at(self, unknown: float, size: float = 1.0) -> np.ndarray:
        """The residuals, their slopes in the reads, and last those in the unknown."""
        constants, points = self.problem.known | {self.name: np.asarray(unknown, float)}, self.rows["point"]
        place = points, self.rows.get("normal"), self.rows.get("region", np.zeros(len(points), int))
        return kernels.linearise(self.term, constants, (self.name,), size * self.values, *place)

    def check_homogeneous(self) -> None:
        assert self.term.formula
        if not self.term.formula.recording.is_linear(self.problem.fields):
            raise ValueError(
                f"{self.title} is not linear in the fields, so {self.name!r} is no eigenvalue. Linearise it "
                "about the state whose modes you want, or find one solution by jp.solve."
            )
        if np.nan_to_num(self.at(self.guess, size=0)[:, 0]).any():
            raise ValueError(
                f"{self.title} has a load, since fields of zero do not meet it, so {self.name!r} is no "
                "eigenvalue. Set its sources and given values to zero, or use jp.solve."
            )

    def sets_size(self) -> bool:
        equals = self.term.equals if isinstance(self.term, Total) else 0.0
        return self.term.size == 1 and bool(np.any(equals) or self.at(self.guess, size=0)[:, 0].any())

    def follows(self, power: int) -> bool:
        first = self.at(self.guess)[:, -1]
        margin = _AGREEMENT * np.abs(first).max(axis=1, keepdims=True)
        return all(
            (np.abs(self.at(own * self.guess)[:, -1] - factor * first) <= factor * margin).all()
            for own in (0.0, *_TRIALS)
            for factor in [own ** (power - 1)]
        )

    def balance(self, power: int) -> float:
        names, longest = self.problem.names, max(map(np.ptp, self.problem.domain.bounds.values()))
        orders = [max(names.order(along, c) for c in names.space) for _, along in self.term.reads]
        rates = (np.pi / longest) ** np.array(orders)
        rest, whole = (self.at(own)[:, 1:-1] for own in (0.0, DOMINANT ** (1 / power)))
        stiffness, mass = (np.abs(own).max(axis=2) @ rates for own in (rest, (whole - rest) / DOMINANT))
        return float(np.min(stiffness[mass > 0] / mass[mass > 0])) if mass.any() else 1.0


def _the_unknown(problem: Formulation) -> str:
    problem.refuse_ranges("Modes are found for one member at a time. Give it a value by with_coefficients.")
    if TIME in problem.domain.bounds:
        raise ValueError(
            "Modes have no time. Leave t out of the domain, and write -omega**2 * u in place of u_tt, or "
            "-rate * u in place of u_t, with that coefficient as a jp.Unknown."
        )
    if any(name != whole(name) for name in (*problem.fields, *problem.unknowns)):
        raise ValueError(
            "Modes take real fields and a real eigenvalue. Leave out the damping, or find the resonances by "
            "solving with a source and a Range of the frequency."
        )
    if len(problem.unknowns) != 1:
        given = " and ".join(map(repr, problem.unknowns)) or "none"
        raise ValueError(
            f"Modes need exactly one jp.Unknown, the eigenvalue, and the problem has {given}. Write "
            'coefficients={"eigenvalue": jp.Unknown(1.0)}, and give all other coefficients their values.'
        )
    ((name, unknown),) = problem.unknowns.items()
    if unknown.of:
        raise ValueError(f"An eigenvalue is one number, and the Unknown {name!r} is a field. Leave out of=.")
    if problem.observations is not None:
        raise ValueError(
            f"The problem has observations, so {name!r} is to be fitted by jp.solve. For its modes, pass "
            "problem.with_observations(None)."
        )
    return name


def _power(name: str, probes: list[_Probe]) -> int:
    if not any(np.any(own.at(own.guess)[:, -1] != 0) for own in probes):
        raise ValueError(
            f"The Unknown {name!r} multiplies no field in the residual or in a condition, so it is no "
            f'eigenvalue. Add a term such as c["{name}"] * at.{probes[0].problem.fields[0]}.'
        )
    for power in 1, 2:
        if all(own.follows(power) for own in probes):
            return power
    raise ValueError(
        f"The Unknown {name!r} must enter either linearly or squared, in the same way everywhere, and it "
        "does not. Make the whole factor the Unknown, as for 1/k, and leave out any damping."
    )
