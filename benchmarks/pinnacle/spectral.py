"""References by spectral methods. Each takes `fine`, and is run at both resolutions."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft, linalg, sparse, special
from scipy.sparse.linalg import splu

from benchmarks.pinnacle import given
from benchmarks.solving.references import Line
from benchmarks.solving.scoring import Sample

Array = np.ndarray


def marcher(rates: Array, forcing: Callable[[float, Array], Array], step: float) -> Callable:
    """Cox and Matthews' fourth-order exponential steps for u' = rates u + forcing(t, u)."""

    def phi(z: Array, order: int) -> Array:
        safe = np.where(np.abs(z) < 0.5, 1, z.astype(float))
        closed = (np.exp(safe) - sum(safe**n / special.factorial(n) for n in range(order))) / safe**order
        series = np.polyval(1 / special.factorial(np.arange(14, -1, -1) + order), z)
        return np.where(np.abs(z) < 0.5, series, closed)

    z = step * rates
    one, two, three = (step * phi(z, order) for order in (1, 2, 3))
    factors = np.exp(z), np.exp(z / 2), step / 2 * phi(z / 2, 1), one - 3 * two + 4 * three
    whole, half, midway, first, middle, last = (
        factor.astype(rates.dtype) for factor in (*factors, 2 * two - 4 * three, 4 * three - two)
    )

    def march(u: Array, t: float, steps: int) -> Array:
        for now in t + step * np.arange(steps):
            at_u, halfway = forcing(now, u), half * u
            a = halfway + midway * at_u
            at_a = forcing(now + step / 2, a)
            at_b = forcing(now + step / 2, halfway + midway * at_a)
            at_c = forcing(now + step, half * a + midway * (2 * at_b - at_u))
            u = whole * u + first * at_u + middle * (at_a + at_b) + last * at_c
        return u

    return march


def burgers_2d(fine: bool) -> Sample:
    """The start repeats every unit, so one cell is solved, in a frame that moves with its mean."""
    means, factors = given.burgers_start()
    means, factors[:, 0, 0] = means + factors[:, 0, 0].real, 0
    (x, y), times = _strewn(0, 4, 50), np.linspace(0, 1, 11)
    waves = np.exp(2j * np.pi * np.outer(np.arange(4), np.arange(16) / 16))
    state, frames = fft.rfft2((waves.T @ factors @ waves).real, norm="forward"), []
    for interval in range(21):
        t, size = interval / 20, (64 if fine else 48) * ([14] * 4 + [10] * 4 + [8] * 13)[interval]
        state = _resized(state, size)
        if interval % 2 == 0:
            frames.append(_series(state, x - means[0] * t, y - means[1] * t, 1) + means[:, None, None])
        if interval == 20:
            break
        k_x, k_y = (k.astype(np.float32) for k in _wavenumbers(size, 1))
        speed = np.abs(fft.irfft2(state, norm="forward")).sum(axis=0).max()
        steps = int(0.05 * speed * np.pi * size / 3) + 1
        forcing = partial(_advection, 1j * k_x, 1j * k_y)
        state = marcher(-1e-3 * (k_x**2 + k_y**2), forcing, 0.05 / steps)(state, t, steps)
    return _gridded(x, y, times, dict(zip("uv", np.moveaxis(frames, 0, -1), strict=True)))


def _advection(along_x: Array, along_y: Array, t: float, state: Array) -> Array:
    """As a gradient plus a rotation, which needs the fewest transforms."""
    back, forth = partial(fft.irfft2, norm="forward"), partial(fft.rfft2, norm="forward")
    u, v, spin = back(state[0]), back(state[1]), back(along_x * state[1] - along_y * state[0])
    energy = forth((u * u + v * v) / 2)
    return np.stack([forth(spin * v) - along_x * energy, -forth(spin * u) - along_y * energy])


def gray_scott(fine: bool) -> Sample:
    """Nothing happens beyond 0.6 from the centre, so only that square is solved."""
    size, steps = (384, 50) if fine else (288, 32)
    nodes, (k_x, k_y) = np.arange(size) * 1.2 / size - 0.6, _wavenumbers(size, 1.2)
    u, v = given.gray_scott_start(nodes[:, None], nodes, np)
    state = fft.rfft2([u - 1, v], norm="forward").astype(np.complex64)

    def reaction(t: float, state: Array) -> Array:
        lack, v = fft.irfft2(state, norm="forward")
        made = fft.rfft2((1 + lack) * v * v, norm="forward")
        return np.stack([-made, made])

    rates = np.float32([-1e-5 * (k_x**2 + k_y**2) - 0.04, -5e-6 * (k_x**2 + k_y**2) - 0.1])
    march, (x, y), frames = marcher(rates, reaction, 20 / steps), _strewn(-1, 1, 80), []
    for frame in range(11):
        state = march(state, 0, steps if frame else 0)
        frames.append(_series(state, x + 0.6, y + 0.6, 1.2) * np.outer(abs(x) < 0.6, abs(y) < 0.6))
    lack, v = np.moveaxis(frames, 0, -1)
    return _gridded(x, y, np.linspace(0, 200, 11), {"u": 1 + lack, "v": v})


def kuramoto(fine: bool) -> Sample:
    size, steps = (384, 400) if fine else (288, 200)
    k, nodes = np.arange(size // 2 + 1.0), 2 * np.pi * np.arange(size) / size
    slope = -50j / 16 * k * (k < size / 3)
    march = marcher(
        100 * (k / 16) ** 2 - 100 * (k / 16) ** 4,
        lambda t, u: slope * fft.rfft(fft.irfft(u, norm="forward") ** 2, norm="forward"),
        0.01 / steps,
    )
    states = [fft.rfft(np.cos(nodes) * (1 + np.sin(nodes)), norm="forward")]
    for _ in range(100):
        states.append(march(states[-1], 0, steps))
    points = {"x": 2 * np.pi * np.arange(512)[:, None] / 512, "t": np.linspace(0, 1, 101)}
    return Sample(points, {"u": np.float32(fft.irfft(states, 512, norm="forward").T)})


def long_heat(fine: bool) -> Sample:
    """Along x, the solution's symmetries leave only the odd multiples of the first sine."""
    count, steps = (32, 16) if fine else (24, 10)
    k_x, k_y = 4 * np.pi * (2 * np.arange(count) + 1), np.pi * np.arange(1, 8 * count)
    x, y = (np.arange(count) + 0.5) / (8 * count), np.arange(1, 8 * count) / (8 * count)
    sines = np.sin(np.outer(x, k_x))
    inverse, shape = np.linalg.inv(sines), 5 * np.outer(np.sin(4 * np.pi * x), np.sin(2 * np.pi * y))

    def source(t: float, state: Array) -> Array:
        u = sines @ fft.dst(state, 1) / 2
        return (1 + 2 * np.sin(np.pi * t / 4)) * 2 * inverse @ fft.idst(shape * np.sin(u * u), 1)

    march, state = marcher(-1e-3 * np.add.outer(k_x**2, k_y**2), source, 0.2 / steps), np.zeros(shape.shape)
    state[0, 2], points, frames = 1, given.their_file("long_heat").points, []
    for t in points["t"]:
        frames.append(((np.sin(points["x"] * k_x) @ state) * np.sin(points["y"] * k_y)).sum(axis=1))
        state = march(state, t, steps)
    # Rounded, so that the file stays small.
    return Sample({}, {"u": np.float32(np.round(np.transpose(frames) * 2**14) / 2**14)})


def varying_heat(fine: bool, nearest: bool = True) -> Sample:
    """Galerkin's method with sines, on the equation divided by a. Each eigenmode is exact in time."""
    modes = np.arange(1, 49 if fine else 37)
    places, weights, to_places = _pixel_quadrature(nearest)
    cosines = np.cos(np.pi * np.outer(np.arange(2 * len(modes) + 1), places)) * weights
    moments = cosines @ (1 / (to_places @ np.exp(given.random_field()) @ to_places.T)) @ cosines.T
    pairs = (np.abs(np.subtract.outer(modes, modes)), 1), (np.add.outer(modes, modes), -1)
    mass = sum(s * r * moments[i[:, None, :, None], j[:, None, :]] for i, s in pairs for j, r in pairs)
    scale = 1 / (np.pi * np.hypot.outer(modes, modes)).ravel()
    slowness, shapes = linalg.eigh(scale[:, None] * mass.reshape(len(scale), -1) * scale, driver="evd")
    rate, t = 1 / slowness[:, None], np.linspace(0, 5, 41)
    response = (rate * np.sin(np.pi * t) - np.pi * (np.cos(np.pi * t) - np.exp(-rate * t))) / (
        rate**2 + np.pi**2
    )
    forced = 4  # the place of sin(pi x) sin(5 pi y)
    series = scale[:, None] * shapes @ (200 * shapes[forced, :, None] / scale[forced] * response)
    x, y = _strewn(0, 1, 40)
    sines = (np.sin(np.pi * np.outer(axis, modes)) for axis in (x, y))
    u = np.einsum("xm,yn,mnt->xyt", *sines, series.reshape(len(modes), len(modes), -1), optimize=True)
    return _gridded(x, y, t, {"u": u})


def two_speeds(fine: bool) -> Sample:
    """Cosines in space, with each cell's mean of 1 / c; in time, the Chebyshev series of the propagator."""
    kept, stride = 48, 9 if fine else 5
    size, t = kept * stride, np.linspace(0, 5, 26)
    to_places = _hats((np.arange(6 * size) + 0.5) / (6 * size))
    slowness = 1 / (to_places @ given.squared_speeds() @ to_places.T)
    squares = (np.pi / 2 * np.arange(size)) ** 2
    highest = np.sqrt(24 * squares[-1])
    c = np.float32(4 / highest**2 / slowness.reshape(size, 6, size, 6).mean(axis=(1, 3)))
    squares = np.float32(np.add.outer(squares, squares))
    nodes, some = (2 * np.arange(size) + 1) / size - 1, slice(stride // 2, None, stride)
    u = np.exp(-((nodes[:, None] + 0.5) ** 2 + nodes**2) / 0.18)
    change, terms = 0, []
    for term in range(int(highest * t[-1] / 2) + 60):
        terms.append(np.float32(u[some, some]))
        change = change - c * fft.idctn(squares * fft.dctn(np.float32(u))) * (1 if term else 0.5)
        u = u + change
    weights = special.jv(2 * np.arange(len(terms))[:, None], highest * t)
    weights[1:] *= 2
    return _gridded(nodes[some], nodes[some], t, {"u": np.tensordot(terms, weights, (0, 0))})


def materials(fine: bool, divergence: bool) -> Sample:
    """Spectral elements that shrink towards every joint."""
    near = 4 * 0.2 ** np.arange(5 if fine else 3, 0, -1)
    knots = np.append(np.add.outer(np.arange(-10, 10, 4), np.r_[0, near, 4 - near[::-1]]), 10)
    line, (a, even, wavy) = Line(knots, 6 if fine else 5), given.materials()
    if not divergence:
        a, even, wavy = np.ones_like(a), even / a, wavy / a
    blocks = [1.0 * (np.arange(len(line.half)) * 5 // len(line.half) == i) for i in range(5)]
    masses, stiffnesses = np.array([line.mass(b) for b in blocks]), [line.stiffness(b) for b in blocks]
    for end in 0, -1:
        stiffnesses[end] = stiffnesses[end] + sparse.diags_array(1.0 * (line.nodes == line.nodes[end]))
    matrix = sum(
        sparse.kron(stiffnesses[i], sparse.diags_array(a[i] @ masses))
        + sparse.kron(sparse.diags_array(a[:, i] @ masses), stiffnesses[i])
        for i in range(5)
    )
    waves = masses * np.sin(np.pi * (line.nodes + 10) / 4)
    load = masses.T @ even @ masses + waves.T @ wavy @ waves
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    u, (x, y) = factor.solve(load.ravel()).reshape(load.shape), _strewn(-10, 10, 128)
    return Sample({"x": x[:, None], "y": y}, {"u": np.float32(line.at(x) @ u @ line.at(y).T)})


def _strewn(low: float, high: float, count: int) -> Array:
    """Two axes with a random point in each of `count` cells, so that no period of a solution is in step."""
    return low + (high - low) * (np.arange(count) + np.random.default_rng(0).random((2, count))) / count


def _gridded(x: Array, y: Array, t: Array, values: dict[str, Array]) -> Sample:
    points = {"x": x[:, None, None], "y": y[:, None], "t": t}
    return Sample(points, {name: np.float32(array) for name, array in values.items()})


def _wavenumbers(size: int, period: float) -> tuple[Array, Array]:
    return 2 * np.pi * fft.fftfreq(size, period / size)[:, None], 2 * np.pi * fft.rfftfreq(
        size, period / size
    )


def _resized(state: Array, size: int) -> Array:
    half, resized = min(size, state.shape[1]) // 2, np.zeros((len(state), size, size // 2 + 1), np.complex64)
    resized[:, :half, :half], resized[:, 1 - half :, :half] = (
        state[:, :half, :half],
        state[:, 1 - half :, :half],
    )
    return resized


def _series(state: Array, x: Array, y: Array, period: float) -> Array:
    k_x, k_y = _wavenumbers(state.shape[1], period)
    return (np.exp(1j * k_x * x).T @ state @ (np.exp(1j * np.outer(k_y, y)) * (1 + (k_y > 0))[:, None])).real


def _hats(places: Array) -> Array:
    """The matrix that interpolates linearly between pixels."""
    return np.maximum(1 - 255 * np.abs(np.subtract.outer(places, given.PIXELS)), 0)


def _pixel_quadrature(nearest: bool) -> tuple[Array, Array, Array]:
    """Gauss's points in each half of a pixel, their weights, and the matrix from pixels to them."""
    unit, weights = np.polynomial.legendre.leggauss(2)
    places = np.add.outer(np.arange(510), (unit + 1) / 2).ravel() / 510
    return places, np.tile(weights / 1020, 510), np.round(_hats(places)) if nearest else _hats(places)
