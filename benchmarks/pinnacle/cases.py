"""How a case of PINNacle is scored, and the one rule for its target and tolerance."""

from collections.abc import Callable

import jaxpde as jp
from benchmarks.pinnacle import given
from benchmarks.solving.scoring import Case, Exact, Sample

SECONDS = 300


def case(title: str, problem: jp.Problem, published: float, truth: str | Callable, gain: float = 100) -> Case:
    """`truth` is a closed form, or the name of a stored reference. The error is pooled over the fields.

    The target is the best `published` error over `gain`. Where PINNacle has a file, that is scored too, and
    the target is at least 1.1 times its own error. The tolerance is a third of what the file leaves of it.
    """
    facts: dict = {"published": published, "reference": "exact"}
    if callable(truth):
        scores = {"own": lambda solution: Exact(problem.domain, truth).sample().pooled(solution)}
    else:
        if not (path := given.SAMPLES / f"{truth}.npz").exists():
            raise FileNotFoundError(f"Make its reference: python -m benchmarks.pinnacle.references {truth}")
        own = Sample.load(path)
        facts |= {"reference": "own", "reference error": own.error}
        if truth in given.FILES:
            file = given.their_file(truth)
            own = Sample(file.points, own.values)
            facts |= {"reference": "file", "file error": own.distance(file.values)}
        scores = {"own": own.pooled} | ({"file": file.pooled} if truth in given.FILES else {})
    taken = facts.get("file error", 0.0)
    target = max(published / gain, 1.1 * taken)

    def score(solution: Callable) -> dict[str, float]:
        return {name: pooled(solution) for name, pooled in scores.items()}

    return Case(title, problem, (target - taken) / 3, score, SECONDS, target, facts)


def drilled(domain, holes, name: str):
    for *center, radius in holes:
        domain = domain - jp.Disk(center=dict(zip("xyz", center, strict=False)), radius=radius, name=name)
    return domain
