"""What the cases and their references share: shapes, starts, random fields and PINNacle's own files."""

from pathlib import Path

import numpy as np

from benchmarks.solving.scoring import Sample, reference_file

SAMPLES = Path(__file__).parent / "samples"
# A hole is its centre and then its radius.
CLASSIC_HOLES = [(x, y, 0.1) for x in (-0.3, 0.3) for y in (-0.3, 0.3)]
BOLTZMANN_HOLES = [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)]
BALLS = [(0.4, 0.3, 0.6, 0.2), (0.6, 0.7, 0.6, 0.2), (0.2, 0.8, 0.7, 0.1), (0.6, 0.2, 0.3, 0.1)]
LARGE_HOLES = [(x, y, 1.0) for x in (-4, 4) for y in (-9, -3, 3, 9)] + [(0, y, 1.0) for y in (-6, 0, 6)]
SMALL_HOLES = [(x, y, 0.4) for x in (-3.2, 3.2) for y in (-6, 0, 6)]
PIXELS = np.linspace(0, 1, 256)


def boltzmann_source(x, y, library):
    return 10 * (17 + x**2 + y**2) * library.sin(np.pi * x) * library.sin(4 * np.pi * y)


def source_3d(x, y, z, library):
    a, b, c = library.sin(np.pi * x), library.sin(10 * np.pi * y), library.sin(5 * np.pi * z)
    squared = x**2 + y**2 + z**2
    return 20 * library.exp(a + b + c) * (squared - 1) / (squared + 1) + 100 * a * b * c


def inflow(y, t, library):
    return library.sin(np.pi * y) * sum(library.sin(n * np.pi * t) for n in (1, 3, 5))


def gray_scott_start(x, y, library):
    u = 1 - library.exp(-80 * ((x + 0.05) ** 2 + (y + 0.02) ** 2))
    return u, library.exp(-80 * ((x - 0.05) ** 2 + (y - 0.02) ** 2))


def burgers_start() -> tuple[np.ndarray, np.ndarray]:
    """Our own draw: each component's mean, and its factors of exp(2 pi i (m x + n y)), to take real parts."""
    random = np.random.default_rng(0)
    sines, cosines = random.normal(size=(2, 2, 4, 4))
    waves = np.exp(2j * np.pi * np.outer(np.arange(4), np.arange(256) / 256))
    factors = cosines - 1j * sines
    return random.normal(size=2), 2 * factors / (waves.T @ factors @ waves).real.max()


def random_field() -> np.ndarray:
    """The field g, over x and then y."""
    random = np.random.RandomState(20220722)
    noise = random.normal(size=(256, 256)) + 1j * random.normal(size=(256, 256))
    squares = np.fft.fftfreq(256, 1 / 256) ** 2
    squares = np.add.outer(squares, squares)
    squares[0, 0] = np.inf
    field = np.fft.ifft2(noise / squares).real
    return ((field - field.mean()) / field.std()).T


def squared_speeds() -> np.ndarray:
    return np.where(random_field() > 0, 12.0, 1.0)


def materials() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of the 5 x 5 blocks: a, the even source, and the factor of sin(pi (x + 10) / 4) and y's."""
    a = np.loadtxt(reference_file("pinnacle/poisson_a_coef.dat"))
    sources = np.loadtxt(reference_file("pinnacle/poisson_f_coef.dat")).reshape(5, 5, 4)
    return a, sources[..., 0], sources[..., 3] * (-1) ** np.add.outer(range(5), range(5))


FILES = {
    "classic": "pinn/poisson1_cg_data.dat",
    "boltzmann": "pinnacle/poisson_boltzmann2d.dat",
    "long_heat": "pinnacle/heat_longtime.dat",
    "cavity": "pinnacle/lid_driven_a4.dat",
    "step": "pinnacle/ns_0_obstacle.dat",
}
# The true pressure is infinite at these corners, so their nodes are left out.
SINGULAR = {"cavity": [1j, 1 + 1j], "step": [2 + 1j]}


def their_file(name: str) -> Sample:
    x, y, *columns = np.loadtxt(reference_file(FILES[name]), comments="%", encoding="utf-8").T
    if name == "long_heat":
        points = {"x": x[:, None], "y": y[:, None], "t": np.linspace(0, 100, 501)}
        return Sample(points, {"u": np.transpose(columns)})
    kept = np.abs(np.subtract.outer(x + 1j * y, SINGULAR.get(name, []))).min(axis=1, initial=1) > 1e-9
    fields = {field: column[kept] for field, column in zip("uvp", columns, strict=False)}
    return Sample({"x": x[kept], "y": y[kept]}, fields)
