"""Families, their functions, sensitivities and data sets: errors and times.

The cases that end in "_coordinate" state the range by hand as one more coordinate, for comparison.
"""

import gc
import os
import time
from collections.abc import Callable, Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np
import psutil

import jaxpde as jp
from benchmarks.solving import answers, running, targets
from benchmarks.solving.running import Figures, Options, digits
from benchmarks.solving.scoring import SIDES, Exact

FRESH_MEMBERS, TOLERANCE, SECONDS = 20, 1e-5, 180
# The coordinate's design gets this long, unless --max-seconds is given.
SECONDS_FOR_A_COORDINATE = 90
VISCOSITY, FIN_NUMBER = jp.Range(0.003, 0.1, log=True), jp.Range(0.5, 20, log=True)
BOARD_RANGES = {"k": jp.Range(0.5, 2, log=True), "wind": jp.Range(0, 4), "h": jp.Range(1, 10, log=True)}


def board() -> jp.Problem:
    """A warm spot on a board, cooled by a draught along it and at its edges."""

    def heat(at, c):
        spot = 100 * jnp.exp(-((at.x - 0.35) ** 2 + (at.y - 0.55) ** 2) / 0.2**2)
        return c["k"] * at.laplacian("u") - c["wind"] * at.u_x + spot

    edges = jp.Condition(SIDES, lambda at, c: c["k"] * at.u_n + c["h"] * at.u)
    values = {"k": 1.0, "wind": 2.0, "h": 3.0}
    return jp.Problem(jp.Box(x=(0, 1), y=(0, 1)), "u", heat, coefficients=values, conditions={"edges": edges})


def fin(by_hand: bool = False) -> jp.Problem:
    span = {"s": np.log([FIN_NUMBER.low, FIN_NUMBER.high])} if by_hand else {}
    return jp.Problem(
        jp.Box(x=(0, 1), **span),
        "u",
        lambda at, c: at.u_xx - (jnp.exp(at.s) if by_hand else c["m"]) ** 2 * at.u,
        coefficients={} if by_hand else {"m": FIN_NUMBER},
        conditions={
            "base": jp.Condition("x_min", lambda at, c: at.u - 1),
            "tip": jp.Condition("x_max", lambda at, c: at.u_x),
        },
    )


def burgers_by_hand() -> jp.Problem:
    return jp.Problem(
        jp.Box(x=(-1, 1), s=np.log([VISCOSITY.low, VISCOSITY.high]), t=(0, 1)),
        "u",
        lambda at, c: at.u_t + at.u * at.u_x - jnp.exp(at.s) * at.u_xx,
        conditions=targets.burgers().problem.conditions,
    )


def ring() -> jp.Problem:
    """Burgers with growth, on a ring, from a start of four random waves."""
    waves = np.arange(1, 5)

    def start(at, c):
        return at.u - c["start"][0] @ jnp.cos(waves * at.x) - c["start"][1] @ jnp.sin(waves * at.x)

    return jp.Problem(
        jp.Box(x=(0, 2 * np.pi), t=(0, 2)),
        "u",
        lambda at, c: at.u_t + at.u * at.u_x - c["nu"] * at.u_xx - 0.5 * (at.u - at.u**3),
        coefficients={"nu": 0.1, "start": np.zeros((2, 4))},
        conditions={"start": jp.Condition("t_min", start), "ring": jp.Periodic("x")},
    )


def ring_by_fourier(nu: float, start: np.ndarray, times: np.ndarray, points: int) -> np.ndarray:
    x, k, waves = np.arange(8 * points) * np.pi / (4 * points), np.arange(4 * points + 1), np.arange(1, 5)

    def slope(_: float, u: np.ndarray) -> np.ndarray:
        return np.fft.irfft(-0.5j * k * np.fft.rfft(u**2) - nu * k**2 * np.fft.rfft(u)) + 0.5 * (u - u**3)

    first = start[0] @ np.cos(np.outer(waves, x)) + start[1] @ np.sin(np.outer(waves, x))
    return answers.trajectory(slope, first, times, rtol=1e-9)[::8].T


def drawn(ranges: Mapping[str, jp.Range], count: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)
    return {
        name: own.low * (own.high / own.low) ** rng.random(count)
        if own.log
        else rng.uniform(own.low, own.high, count)
        for name, own in ranges.items()
    }


def family(name: str, options: Options) -> Iterator[Figures]:
    """The error is the worst of fresh members: against exact answers or, for the board, solves to 1e-8."""
    kind, _, by_hand = name.partition("_")
    clock = running.Clock(of_process=True)
    ranges = {"burgers": {"nu": VISCOSITY}, "fin": {"m": FIN_NUMBER}, "board": BOARD_RANGES}[kind]
    plain = {"burgers": lambda: targets.burgers().problem, "fin": fin, "board": board}[kind]()
    problem = plain.with_coefficients(**ranges)
    if by_hand:
        problem = fin(by_hand=True) if kind == "fin" else burgers_by_hand()
    seconds = options["max_seconds"] or (SECONDS_FOR_A_COORDINATE if by_hand else None)
    running.end_after(running.PATIENCE * SECONDS)
    solution = jp.solve(
        problem, tolerance=TOLERANCE, **running.solver_options(options) | {"max_seconds": seconds}
    )
    yield clock.read() | running.reported(solution)
    if not by_hand:
        yield {"members": int(solution.history["members"][-1])} | speeds(solution, ranges)

    def error(**values: float) -> float:
        answer = {
            "burgers": lambda: lambda x, t: answers.cole_hopf(x, t, values["nu"]),
            "fin": lambda: lambda x: np.cosh(values["m"] * (1 - x)) / np.cosh(values["m"]),
            "board": lambda: jp.solve(plain.with_coefficients(**values), tolerance=1e-8, progress=False),
        }[kind]()
        chosen = {"s": np.log(*values.values())} if by_hand else values
        return Exact(plain.domain, answer, {"x": [0]}, 2**12)(lambda **at: solution(**at, **chosen))["u"]

    fresh = drawn(ranges, options["members"])
    yield {
        "errors": {
            "u": np.max(
                [error(**dict(zip(fresh, row, strict=True))) for row in zip(*fresh.values(), strict=True)]
            ).item()
        }
    }


def speeds(solution: jp.Solution, ranges: Mapping[str, jp.Range], count: int = 2**19) -> Figures:
    """Points a second of processor time, in float64, at random points."""
    domain, found = solution.domain, {}
    points = dict(zip(domain.coordinates, domain.sample(count, method="uniform").T, strict=True))
    with jax.enable_x64():
        for label, members in ("one member", 1), ("a member each", count):
            arguments = jax.device_put(points | drawn(ranges, members))
            compiled = jax.jit(solution.function).lower(**arguments).compile()
            found[label] = count / min(
                _timed(lambda f=compiled, a=arguments: f(**a)["u"].block_until_ready()) for _ in range(2)
            )
    return found


def second_member(name: str, options: Options) -> Iterator[Figures]:
    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compilations.extend(
            [seconds] * event.endswith("backend_compile_duration")
        )
    )
    problem, change = (
        (board(), {"wind": 2.5}) if name.endswith("board") else (targets.burgers(0.01).problem, {"nu": 0.011})
    )
    first = _timed(lambda: jp.solve(problem, progress=False))
    compilations.clear()
    second = _timed(lambda: jp.solve(problem.with_coefficients(**change), progress=False))
    yield {"first": first, "second": second, "compilations": len(compilations)}


def sensitivity(name: str, options: Options) -> Iterator[Figures]:
    """Of the integral of u squared, from a solve at the default tolerance."""
    problem = board() if name.endswith("board") else targets.burgers(0.01).problem

    def squared(at, c):
        return at.u**2

    def tight(coefficient: str, value: float) -> float:
        member = problem.with_coefficients(**{coefficient: value})
        return jp.solve(member, tolerance=1e-9, progress=False).integral(squared)

    solutions, slopes = [], {}
    solves = [_timed(lambda: solutions.append(jp.solve(problem, progress=False))) for _ in range(2)]
    calls = [_timed(lambda own=own: slopes.update(own.sensitivity(squared))) for own in solutions]
    yield {"solves": solves, "calls": calls}
    central = {
        n: (tight(n, v * 1.0005) - tight(n, v * 0.9995)) / (1e-3 * v) for n, v in problem.coefficients.items()
    }
    yield {"error": max(abs(slopes[n] / central[n] - 1) for n in central)}


def trajectories(name: str, options: Options) -> Iterator[Figures]:
    """The error is the worst of five runs, against a Fourier method."""
    clock, rng, problem = running.Clock(of_process=True), np.random.default_rng(0), ring()
    if "BENCHMARK_BEGAN" in os.environ and hasattr(os, "sched_setaffinity"):  # a cold case starts on one core
        os.sched_setaffinity(0, range(os.cpu_count() or 1)[-2:])
    running.end_after(running.PATIENCE * 300)
    members = [
        problem.with_coefficients(
            nu=rng.uniform(0.05, 0.2), start=rng.normal(size=(2, 4)) / np.arange(2, 10, 2)
        )
        for _ in range(options["runs"])
    ]
    data = jp.datasets.simulate(members, points=64, frames=100, progress=options["progress"])
    yield clock.read() | {"runs": len(data), "failed": int(np.isnan(data.values[:, 0, 0, 0]).sum())}
    exact = [ring_by_fourier(*member.coefficients.values(), data.times, 64) for member in members[:5]]
    yield {
        "error": max(
            float(np.linalg.norm(a[..., 0] - b) / np.linalg.norm(b))
            for a, b in zip(data.values, exact, strict=False)
        )
    }


def memory(name: str, options: Options) -> Iterator[Figures]:
    problem, fresh, resident = board(), drawn(BOARD_RANGES, options["runs"]), []
    for row in zip(*fresh.values(), strict=True):
        jp.solve(
            problem.with_coefficients(**dict(zip(fresh, row, strict=True))), tolerance=1e-4, progress=False
        )
        resident.append(psutil.Process().memory_info().rss / 1e6)
    yield {"runs": len(resident), "tenth": max(resident[:10]), "most": max(resident), "last": resident[-1]}


CASES: dict[str, tuple[str, Callable[[str, Options], Iterator[Figures]]]] = {
    "burgers": ("Burgers, viscosity 0.003 to 0.1", family),
    "board": ("A board with three ranges", family),
    "fin": ("A fin, m from 0.5 to 20", family),
    "burgers_coordinate": ("Burgers, the range as a coordinate", family),
    "fin_coordinate": ("The fin, the range as a coordinate", family),
    "second_burgers": ("A second member of Burgers", second_member),
    "second_board": ("A second member of the board", second_member),
    "sensitivity_burgers": ("The sensitivity of Burgers", sensitivity),
    "sensitivity_board": ("The sensitivities of the board", sensitivity),
    "trajectories": ("Trajectories on a ring, on two cores", trajectories),
    "memory": ("Solves of the board in one process", memory),
}


def measure(name: str, options: Options) -> Iterator[Figures]:
    return CASES[name][1](name, options)


def report(results: Mapping[str, Figures]) -> str:
    from experiments.cells import table

    rows = [row for name, found in results.items() for row in _rows(*CASES[name], found)]
    return table(["Work", "Result"], rows)


def _rows(title: str, kind: Callable, found: Figures) -> Iterator[list[str]]:
    if "failure" in found:
        yield [title, found["failure"].replace("|", "/")]
    elif kind is family:
        error, estimate = (digits(running.worst(found[own])) or "NaN" for own in ("errors", "estimates"))
        members = f", from {found['members']} members" if "members" in found else ""
        yield [title, f"{error} (estimate {estimate}) in {found['seconds']:.0f} s{members}"]
        for label in ("one member", "a member each") if members else ():
            yield [f"Its function, {label}", f"{found[label] / 1e6:.1f} million points a second"]
    elif kind is second_member:
        yield [title, "{compilations} compilations; {second:.2f} s after {first:.2f} s".format_map(found)]
    elif kind is sensitivity:
        (first, again), (cold, warm) = found["calls"], found["solves"]
        result = f"{digits(found['error'])} in {again:.2f} s, against a solve's {warm:.2f} s"
        yield [title, f"{result}; with compilation {first:.2f} s, against {cold:.2f} s"]
    elif kind is trajectories:
        yield [
            title,
            f"{found['runs'] - found['failed']} to {digits(found['error'])} in {found['seconds']:.0f} s",
        ]
    else:
        yield [title, "{tenth:.0f} MB by the tenth, and at most {most:.0f} MB in {runs}".format_map(found)]


def _timed(work: Callable[[], object]) -> float:
    gc.collect()
    began = time.process_time()
    work()
    return time.process_time() - began


if __name__ == "__main__":
    parser = running.arguments(__doc__, CASES)
    parser.add_argument(
        "--members", type=int, default=FRESH_MEMBERS, help="fresh members to score a family on"
    )
    parser.add_argument("--runs", type=int, default=200, help="for the trajectories and the memory")
    running.main("benchmarks.solving.families", list(CASES), report, parser)
