"""The largest trajectories that are read. A small file can declare any size, so these come before memory."""

import math
from collections.abc import Mapping

MOST_ALONG_AN_AXIS = 10_000_000
MOST_FRAMES = 100_000_000
MOST_IN_A_FRAME = 2**31
MOST_CHANNELS = 100_000
_SURE_TO_FIT = 2**29


class TooLarge(ValueError):
    """Not to be taken for damage, or for another layout."""


def check_count(what: str, count: int, counted: str, most: int) -> None:
    if count > most:
        raise TooLarge(
            f"{what} declares {count:,} {counted}, and the limit is {most:,}. Check that the file is whole, "
            "or save a part of it."
        )


def check_sizes(what: str, sizes: Mapping[str, int], channels: int) -> None:
    """Of one variable, whose `sizes` go by letters."""
    check_count(what, sizes.get("n", 1) * sizes.get("t", 1), "frames in all", MOST_FRAMES)
    check_count(what, channels, "channels", MOST_CHANNELS)
    points = math.prod(sizes.get(letter, 1) for letter in "xyz")
    check_count(what, points * channels, "values in a frame", MOST_IN_A_FRAME)


def check_memory(work: str, needed: int, remedy: str) -> None:
    if needed > _SURE_TO_FIT:  # asking the machine imports JAX
        from jaxpde.training.machine import check_fits

        try:
            check_fits(work, needed, remedy)
        except ValueError as error:
            raise TooLarge(*error.args) from None
