"""What a solve found out, as typed facts, and the sentence that a report makes of each.

Code decides by a finding's `cause`, and never by its words. The causes' names are stored in saves.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from enum import StrEnum, auto
from typing import Any


class Cause(StrEnum):
    # The estimate.
    WITHIN_TOLERANCE = auto()
    ABOVE_TOLERANCE = auto()
    # The budget.
    TIME = auto()
    INTERRUPTED = auto()
    MEMORY = auto()
    # The error stopped falling.
    ROUNDING = auto()
    SINGULARITY = auto()
    SLOW_CONVERGENCE = auto()
    CHAOS = auto()
    TOO_SHARP = auto()
    TOO_STIFF = auto()
    # No solution was found.
    DIVERGED = auto()
    NOT_FINITE = auto()
    NO_FINITE_SLOPE = auto()
    CONTRADICTION = auto()
    ILL_POSED = auto()
    FOLD = auto()
    BLOW_UP = auto()
    UNSTABLE = auto()
    SHOCK = auto()
    SHOCK_TOO_WIDE = auto()
    MISSTATED = auto()
    # There are many.
    FREE_MODE = auto()
    UNDRIVEN_MODE = auto()
    MISSING_CONDITION = auto()
    LEVEL_FROM_READINGS = auto()
    # Readings and unknowns.
    UNSETTLED = auto()
    UNDETERMINED = auto()
    INSEPARABLE = auto()
    UNEXPLAINED = auto()
    CORRELATED = auto()
    NO_SCATTER = auto()
    NOISE = auto()
    # Remarks.
    FIRST_GUESS = auto()
    NO_VALUES = auto()
    NO_VALUES_FROM = auto()
    UNBOUNDED = auto()
    SMEARED = auto()
    UNDRIVEN = auto()
    FREE_LEVEL = auto()
    # What the statement lacks.
    TOO_FEW_EQUATIONS = auto()
    TOO_FEW_CONDITIONS = auto()
    NO_START = auto()
    BARE_BOUNDARY = auto()
    INCOMPLETE_INTERFACE = auto()
    TOO_FEW_READINGS = auto()
    UNOBSERVED_MODE = auto()
    ZERO_SOLVES = auto()
    # The verdict on a network.
    SMALL_RESIDUALS = auto()
    EQUATION_UNMET = auto()
    CONDITION_UNMET = auto()
    COLLAPSED = auto()
    FAR_OFF = auto()
    NOT_VERIFIED = auto()
    UNRESOLVED_ERROR = auto()
    FEW_DIGITS = auto()
    ARBITRARY_LEVEL = auto()
    NETWORK_AS_START = auto()
    NETWORK_FAILED_TOO = auto()
    # Why its training ended.
    TRAINING = auto()
    UNFINISHED = auto()
    STEPS_USED = auto()
    DEFAULT_STEPS_USED = auto()
    TRAINING_STALLED = auto()
    LINE_SEARCH_STALLED = auto()
    TRAINING_DIVERGED = auto()
    # Families.
    FAMILY_CHECKED = auto()
    NETWORK_FAMILY_CHECKED = auto()
    MEMBER_FAILED = auto()
    MEMBER_FELL_SHORT = auto()
    BRANCH_JUMP = auto()
    TOO_MANY_MEMBERS = auto()
    RESONANCE = auto()
    # Modes.
    MODE = auto()
    MODES_COUNTED = auto()
    MODES_SEARCHED = auto()
    MODES_MISCOUNTED = auto()
    MODE_NOT_SIZED = auto()
    EIGENVALUE = auto()


STALLED = frozenset({Cause.ROUNDING, Cause.SINGULARITY, Cause.SLOW_CONVERGENCE, Cause.CHAOS})
NO_SOLUTION = frozenset({Cause.CONTRADICTION, Cause.ILL_POSED, Cause.FOLD, Cause.BLOW_UP})
MANY_SOLUTIONS = frozenset(
    {Cause.FREE_MODE, Cause.UNDRIVEN_MODE, Cause.MISSING_CONDITION, Cause.LEVEL_FROM_READINGS}
)

# Each may name {field}, {place} and the figures. {near} is " near {place}", or nothing if there is no place.
_SENTENCES = {
    Cause.WITHIN_TOLERANCE: (
        "The estimated error is {error:.1e}, within the tolerance of {tolerance:.1e}, on {mesh}."
    ),
    Cause.ABOVE_TOLERANCE: "The estimated error is {error:.1e}, above the tolerance of {tolerance:.1e}.",
    Cause.TIME: "The time ran out. Raise max_seconds.",
    Cause.INTERRUPTED: "The solve was stopped. Run the same again to resume it.",
    Cause.MEMORY: (
        "The next mesh would need more memory than the {allowed:,.1f} GB that a solve may take. Ask for a "
        "looser tolerance, or solve on a part of the domain."
    ),
    Cause.ROUNDING: "Rounding errors keep it from falling further. Ask for a looser tolerance.",
    Cause.SINGULARITY: (
        "A finer mesh no longer lowers it, and more time would not help. Look{near} for a singularity, a "
        "shock, or conditions that contradict each other."
    ),
    Cause.SLOW_CONVERGENCE: (
        "It falls too slowly to get there, as it does along a jump. If a source or a material changes{near}, "
        "make that shape one of the problem's regions."
    ),
    Cause.CHAOS: (
        "Even rounding errors grow to that size over this span, as they do in chaos or where a problem is "
        "ill-posed in time. More time would not help: solve over a shorter span, or ask for a looser "
        "tolerance."
    ),
    Cause.TOO_SHARP: (
        "Even {points:,} points along an axis cannot hold the fields{near}. Look for a jump in the start or "
        "across the seam, a shock, or a wrong sign. Ask for a looser tolerance, or for another method."
    ),
    Cause.TOO_STIFF: (
        "At the pace up to {place}, the spectral method would take over {steps:,} steps. Solve over a "
        "shorter span, or ask for a looser tolerance or for another method."
    ),
    Cause.DIVERGED: (
        "Newton's method found no solution from any of its starts, so there may be none. If you expect one, "
        "pass the solution of an easier member as init."
    ),
    Cause.NOT_FINITE: (
        "The term {term!r} is not finite{near}. Look for a division by zero, or for a root or logarithm of "
        "zero or less."
    ),
    Cause.NO_FINITE_SLOPE: (
        "The term {term!r} has no finite slope{near}, so no step could be taken. A root or a norm has none "
        "at zero, even inside jnp.where: write jnp.sqrt(v + 1e-12), and start an Unknown away from zero."
    ),
    Cause.CONTRADICTION: (
        "The problem has no solution: its equation and conditions contradict each other, and a finer mesh "
        "leaves the same residual. The worst is that of {term!r}{near}. Look for a condition too many, or "
        "for sources and fluxes that do not balance."
    ),
    Cause.ILL_POSED: (
        "The problem is ill-posed, and has no solution that can be computed: fine ripples in {field!r} grow "
        "without bound, as when heat runs backwards. Check the sign of its highest derivative."
    ),
    Cause.FOLD: (
        "No solution was found, and more time would not help. There is one with {diffusion:.3g} times the "
        "diffusion, but it ends there, as at a runaway or a buckling load. If you expect another, pass a "
        "guess as init."
    ),
    Cause.UNSTABLE: (
        "The fields never settle from their boundary values, and the solution that was found is unstable. If "
        "it is the one that you want, pass it as init."
    ),
    Cause.BLOW_UP: (
        "The solution cannot be continued beyond {place}, however short the step: it blows up, or a term "
        "has no value there."
    ),
    Cause.SHOCK: (
        "A shock forms{near}, and the equation as written does not say how fast it moves. Write each "
        'equation as at.d(amount, "t") + at.d(flux, "x"), which elements conserve, or add a small diffusion.'
    ),
    Cause.SHOCK_TOO_WIDE: (
        "Each further digit at a shock takes a hundred times the work, or more. Ask for a looser tolerance."
    ),
    Cause.SMEARED: (
        "There is a shock or a step{near}. It is smeared over a few cells, so the error is the mean of its "
        "size, and not of its square."
    ),
    Cause.MISSTATED: "{flaw}",
    Cause.FREE_MODE: (
        "The problem does not determine {field!r}: a function that is largest{near} can be added to it "
        "without breaking the equation or any condition. Add the condition that is missing, such as a value "
        "where the flow enters, a rate at the start, or a support."
    ),
    Cause.UNDRIVEN_MODE: (
        "Zero solves the problem, and so does any multiple of a mode of {field!r} that is largest{near}. Add "
        "a condition if one is missing, or fix the size with jp.Integral(lambda at, c: at.{field}**2, "
        "equals=1)."
    ),
    Cause.MISSING_CONDITION: (
        "The problem does not determine {fields}: the boundary {boundary!r} has {given} of the {needed} "
        "conditions that it needs{near}. Add one, such as a value where the flow enters, a flux or a "
        "slope on a wall, or a rate at the start."
    ),
    Cause.LEVEL_FROM_READINGS: "Only the readings fix the level of {field!r}. Add a condition that does.",
    Cause.UNSETTLED: "The search for the unknowns did not settle. Give guesses nearer the truth.",
    Cause.UNDETERMINED: (
        "The data do not determine {unknowns}: other values fit as well. Add readings, an experiment or a "
        "condition that tells them apart, or give one of the unknowns a value."
    ),
    Cause.INSEPARABLE: (
        "The data cannot separate {unknowns}: other values fit as well. Add readings, an experiment or a "
        "condition that depends on them in another way, or give one of the unknowns a value."
    ),
    Cause.UNEXPLAINED: (
        "The equation holds but does not explain the observations. Check their units, the conditions and "
        "the guesses."
    ),
    Cause.CORRELATED: "The data can hardly separate {unknowns}: their correlation is {correlation:.4f}.",
    Cause.NO_SCATTER: (
        "There are no more readings than unknowns, so nothing tells how noisy they are, and the standard "
        "errors are NaN. State the readings' uncertainty, or add some."
    ),
    Cause.NOISE: (
        "The readings' noise leaves {field!r} uncertain by {error:.1e}, which no finer mesh can lower. The "
        "errors below include that noise."
    ),
    Cause.FIRST_GUESS: "The fields are only a first guess.",
    Cause.NO_VALUES: "The fields are NaN.",
    Cause.NO_VALUES_FROM: "The fields are NaN from {place} on.",
    Cause.UNBOUNDED: (
        "{field!r} is unbounded{near}, so where it is large its error counts relative to its own size."
    ),
    Cause.UNDRIVEN: "Nothing drives the problem, so zero solves it.",
    Cause.FREE_LEVEL: "Nothing fixes the level of {field!r}, so it is taken as zero at {place}.",
    Cause.TOO_FEW_EQUATIONS: "There are {fields} fields but only {equations} equations.",
    Cause.TOO_FEW_CONDITIONS: (
        "The equation is of order {order} and has {given} of the conditions that it needs, so many functions "
        "satisfy the problem."
    ),
    Cause.NO_START: (
        "There is no initial condition, so many functions satisfy the problem. Add a Condition on t_min."
    ),
    Cause.BARE_BOUNDARY: (
        "The boundary {boundary!r} has no condition, so many functions satisfy the problem. For an insulated "
        "edge or an axis of symmetry, add a Condition with the outward derivative."
    ),
    Cause.INCOMPLETE_INTERFACE: (
        "The interface {term!r} holds {given} values equal, and the equation needs {needed}, so many "
        "functions satisfy the problem. List each field and its flux."
    ),
    Cause.TOO_FEW_READINGS: (
        "It would take at least {needed} readings to make up for that, and there are {given}."
    ),
    Cause.UNOBSERVED_MODE: (
        "The readings are too few to stand in for the missing conditions: a function that is largest{near} "
        "can be added to {field!r} without changing the fit to them. Add readings there, or the conditions."
    ),
    Cause.ZERO_SOLVES: (
        "Zero solves this problem, since nothing in it sets the size of the fields. For another solution, "
        "such as a mode, fix its size by jp.Integral(lambda at, c: at.u**2, equals=1) or by a Condition at a "
        "point. Otherwise look for a missing source or boundary value."
    ),
    Cause.SMALL_RESIDUALS: "The largest relative residual on fresh points is {residual:.1e}, in {term!r}.",
    Cause.EQUATION_UNMET: "The equation is off by {residual:.1e} of its size on fresh points, most{near}.",
    Cause.CONDITION_UNMET: (
        "The condition {term!r} is off by {residual:.1e} of its size on fresh points, most{near}."
    ),
    Cause.COLLAPSED: "The solution seems to have collapsed to a nearly constant field.",
    Cause.FAR_OFF: (
        "The residuals are small, but the fit is {error:.0%} off the solution that a classical method finds "
        "from it. Use jp.solve."
    ),
    Cause.NOT_VERIFIED: "The fit is not verified: there is no estimate of its error.",
    Cause.UNRESOLVED_ERROR: (
        "A second network could not solve for the error, which may be far above or below that residual."
    ),
    Cause.FEW_DIGITS: "A network gains digits slowly: ask for a looser tolerance, or raise max_seconds.",
    Cause.ARBITRARY_LEVEL: "Nothing fixes the level of {field!r}, so only its differences at one time count.",
    Cause.NETWORK_AS_START: "A network's fit was the start.",
    Cause.NETWORK_FAILED_TOO: "The network did not converge either.",
    Cause.TRAINING: "Training goes on.",
    Cause.UNFINISHED: "The run has not finished. Make the same call again to resume it.",
    Cause.STEPS_USED: "All {steps} steps were used. Allow more, or begin at a start from learn_init.",
    Cause.DEFAULT_STEPS_USED: (
        "The default steps ran out while the fit was still improving. Give max_seconds to go on."
    ),
    Cause.TRAINING_STALLED: (
        "The fit stalled. Look for conditions that contradict each other, or a jump or singularity. If there "
        "is none, try a larger network, by Recipe(hidden=...), or start from an easier member."
    ),
    Cause.LINE_SEARCH_STALLED: "L-BFGS stalled: its line search found no lower loss. Try the default recipe.",
    Cause.TRAINING_DIVERGED: "{error}",
    Cause.FAMILY_CHECKED: (
        "The family is fitted to {fitted} members. On {checks} more, its worst error is {error:.1e}, at "
        "{place}, against a tolerance of {tolerance:.1e}."
    ),
    Cause.NETWORK_FAMILY_CHECKED: (
        "One network is fitted to the whole family. On {checks} members that were solved as checks, its "
        "worst error is {error:.1e}, at {place}, against a tolerance of {tolerance:.1e}."
    ),
    Cause.MEMBER_FAILED: "The member with {place} failed, so narrow the Range to leave it out.",
    Cause.MEMBER_FELL_SHORT: "The member with {place} fell short.",
    Cause.BRANCH_JUMP: (
        "The solution jumps{near}, as it does between two branches or at a resonance. Solve one family on "
        "each side of that value."
    ),
    Cause.RESONANCE: (
        "It resonates with little or no damping at {range} = {values}. Within {share:.2%} of the range from "
        "there, the error may be larger."
    ),
    Cause.TOO_MANY_MEMBERS: (
        "Even {members:,} members are too few. Narrow the ranges, fix some coefficients, or ask for a looser "
        "tolerance."
    ),
    Cause.MODE: "Mode {number} has {place}.",
    Cause.MODES_COUNTED: "A count of the matrix's inertia shows that no mode was skipped.",
    Cause.MODES_SEARCHED: "A search from random starts found no mode that was skipped.",
    Cause.MODES_MISCOUNTED: (
        "A count of the matrix's inertia gives {counted} modes where {found} were found, so some may be "
        "missing. Ask for another count."
    ),
    Cause.MODE_NOT_SIZED: "No multiple of this mode meets {term!r}, so its largest value is one.",
    Cause.EIGENVALUE: (
        "The Unknown {field!r} is an eigenvalue, and no mode was found from its guess. Call "
        "jp.modes(problem, count=...), which needs no guess."
    ),
}


@dataclasses.dataclass(frozen=True)
class Finding:
    """`place` has a value for some coordinates or ranges. `figures` has numbers, names and lists of names."""

    cause: Cause
    field: str | None = None
    place: dict[str, float] = dataclasses.field(default_factory=dict)
    figures: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls, cause: Cause, field: str | None = None, place: Mapping[str, Any] | None = None, **figures: Any
    ) -> "Finding":
        """With NumPy's numbers as plain ones, which JSON can store."""
        plain = {name: own.item() if hasattr(own, "item") else own for name, own in figures.items()}
        return cls(cause, field, {name: float(own) for name, own in (place or {}).items()}, plain)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Finding":
        return cls(**{**stored, "cause": Cause(stored["cause"])})

    def __str__(self) -> str:
        place = ", ".join(f"{name} = {value:.5g}" for name, value in self.place.items())
        figures = {
            name: " and ".join(map(repr, own)) if isinstance(own, list) else own
            for name, own in self.figures.items()
        }
        near = f" near {place}" if place else ""
        return _SENTENCES[self.cause].format(field=self.field, place=place, near=near, **figures)


class NotConverged(Exception):
    """How a driver stops short of its tolerance. Any further findings are the first one's details."""

    def __init__(self, finding: Finding, *details: Finding) -> None:
        super().__init__(finding, *details)
        self.finding, self.findings, self.cause = finding, (finding, *details), finding.cause

    @classmethod
    def of(
        cls, cause: Cause, field: str | None = None, place: Mapping[str, Any] | None = None, **figures: Any
    ) -> "NotConverged":
        return cls(Finding.of(cause, field, place, **figures))


def reason(findings: Iterable[Finding]) -> str:
    """The text of a report."""
    return " ".join(map(str, findings))
