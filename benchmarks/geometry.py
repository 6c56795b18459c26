"""The cost of building large domains, and of one quadrature rule: python -m benchmarks.geometry"""

import operator
import time
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

import jaxpde as jp
from jaxpde.geometry import quadrature

BOXES = 100


def polygon(count: int) -> Any:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return jp.Polygon({"x": np.cos(angles), "y": np.sin(angles)})


def balls(count: int, radius: float, names: str = "xy") -> list[Any]:
    """On a lattice of unit pitch, the first at 0.5 on every axis."""
    side = int(np.ceil(count ** (1 / len(names))))
    centers = np.transpose(np.unravel_index(range(count), (side,) * len(names))) + 0.5
    return [jp.Disk(dict(zip(names, center, strict=True)), radius) for center in centers]


def perforated(count: int, names: str = "xy") -> Any:
    ends = 0, np.ceil(count ** (1 / len(names)))
    return reduce(operator.sub, balls(count, 0.3, names), jp.Box(name=None, **dict.fromkeys(names, ends)))


def union(count: int) -> Any:
    return reduce(operator.or_, balls(count, 0.6))


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def use(build: Callable[[int], Any], count: int) -> None:
    domain = build(count)
    domain.contains(dict(zip(domain.coordinates, domain.sample(10_000).T * 1.01, strict=True)))
    domain.sample_boundary(domain.boundaries, 10_000)
    quadrature.flats(domain)


def rules(domain: Any, order: int) -> str:
    """Boxes a sixth of a hole's width, clear of the first hole and then across its edge."""
    dimension = len(domain.bounds)
    spokes = np.random.default_rng(0).normal(size=(BOXES, dimension))
    spokes /= np.linalg.norm(spokes, axis=1, keepdims=True)
    quadrature.is_full(domain, *np.transpose(list(domain.bounds.values())))
    cells = []
    for centers in 0.1 + 0.04 * spokes, 0.5 + 0.3 * spokes:
        start = time.process_time()
        sizes = [len(quadrature.volume_rule(domain, c - 0.05, c + 0.05, order)) for c in centers]
        cells.append(f"{(time.process_time() - start) / BOXES * 1e3:.3f} ms")
    return f"{' | '.join(cells)} | {np.median(sizes) / order**dimension:.1f}"


def main() -> None:
    use(polygon, 10)
    print("| Built, sampled and traced | Count | CPU time |\n| --- | --- | --- |")
    for build, counts in (polygon, (1000, 10_000)), (perforated, (100, 1000)), (union, (100, 1000)):
        for count in counts:
            print(f"| {build.__name__} | {count:,} | {seconds(partial(use, build, count)):.2f} s |")
    print("\n| Axes | Holes | Uncut box | Cut box | Points / order^d |\n| --- | --- | --- | --- | --- |")
    for names, order in ("xy", 12), ("xyz", 8):
        for count in 1, 1000:
            print(f"| {names} | {count:,} | {rules(perforated(count, names), order)} |")


if __name__ == "__main__":
    main()
