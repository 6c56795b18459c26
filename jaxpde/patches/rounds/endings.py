"""Why a solve stopped short of its tolerance."""

from enum import Enum, auto


class Cause(Enum):
    TIME = auto()
    MEMORY = auto()
    STALLED = auto()
    DIVERGED = auto()
    NOT_FINITE = auto()
    NO_SOLUTION = auto()
    MANY_SOLUTIONS = auto()
    SHOCK = auto()
    MISSTATED = auto()
    UNDETERMINED = auto()
    UNEXPLAINED = auto()


class Ending(Exception):
    """The text names the cause and the remedy, for the report."""

    def __init__(self, cause: Cause, text: str) -> None:
        super().__init__(text)
        self.cause, self.text = cause, text


def out_of_time() -> Ending:
    return Ending(Cause.TIME, "The time ran out. Raise max_seconds.")


def out_of_memory(error: object) -> Ending:
    return Ending(Cause.MEMORY, f"{error} Ask for a looser tolerance, or solve on a part of the domain.")


def diverged() -> Ending:
    return Ending(
        Cause.DIVERGED,
        "Newton's method found no solution from any of its starts, so there may be none. If you expect one, "
        "pass the solution of an easier member as init.",
    )
