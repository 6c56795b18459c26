"""How each library does each work. A driver imports only its own library, in a process of its own."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


class Seconds(float):
    """What a call returns if it has timed itself, to leave out what is no part of the work."""


def added_seconds(call: Callable[[int], Any], few: int, many: int) -> Callable[[], Seconds]:
    """What `call(many)` takes beyond `call(few)`: the steps of a public call, without its set-up."""

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        call(steps)
        return time.perf_counter() - began

    return lambda: Seconds(seconds(many) - seconds(few))


@dataclass(frozen=True)
class Entry:
    """`call` does `units` of work and returns when it is done.

    `answer` gives figures, from the work's first weights, that must equal ours.
    """

    call: Callable[[], Any]
    answer: Callable[[], Mapping[str, Any]]
    units: int = 1
