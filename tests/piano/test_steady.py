"""`learn_operator`, against maps that are known in closed form."""

import jax
import numpy as np
import pytest
from flax import linen

import jaxpde as jp
from jaxpde.piano.steady.refining import walls_of

Recipe = jp.piano.Recipe


class Matrix(linen.Module):
    """Any linear map of a line."""

    @linen.compact
    def __call__(self, x):
        return linen.Dense(x.shape[1])(x.reshape(len(x), -1))[..., None]


def poisson(n, x, seed=0, wave=np.sin):
    """The loads f and the solutions of -u'' = f, with noise of 1% in the latter. Sines have held ends."""
    generator, k = np.random.default_rng(seed), np.pi * np.arange(1, 4)
    sizes, modes = generator.normal(size=(n, 3)) * [3, 1, 1], wave(np.outer(k, x))
    solutions = (sizes / k**2) @ modes
    noise = 1 + 0.01 * generator.normal(size=solutions.shape)
    return (sizes @ modes)[..., None], (solutions * noise)[..., None]


def cells(count):
    return (np.arange(count) + 0.5) / count


def error(found, wanted):
    return np.mean([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(found, wanted, strict=True)])


LINEAR = Recipe(backbone=Matrix(), steps=600, learning_rate=0.03)


@pytest.fixture(scope="module")
def rod():
    return jp.learn_operator(*poisson(180, cells(16)), recipe=LINEAR)


def test_it_answers_new_samples_with_intervals_that_hold(rod):
    loads, solutions = poisson(200, cells(16), seed=1)
    assert error(rod(loads), solutions) == pytest.approx(rod.report.validation_error, rel=0.3)
    assert rod.report.validation_error < 0.02 < 0.9 < rod.report.baseline_error
    for coverage in 0.5, 0.9:
        low, high = rod.interval(loads, coverage=coverage)
        assert np.mean((low < solutions) & (solutions < high)) == pytest.approx(coverage, abs=0.07)


def test_its_function_has_the_greens_function_as_its_gradient(rod):
    loads, shape = poisson(1, cells(16))[0], np.float32(np.sin(np.pi * cells(16)))[None, :, None]
    values, slope = jax.jit(lambda own: jax.jvp(rod.function, (own,), (shape,)))(loads)
    np.testing.assert_allclose(values, rod(loads), atol=1e-5)
    np.testing.assert_allclose(slope, shape / np.pi**2, atol=2e-3)
    with pytest.raises(ValueError, match=r"only through operator\.function"):
        jax.jit(rod)(loads)


def test_it_opens_with_its_module(rod, tmp_path):
    rod.save(tmp_path)
    opened, loads = jp.load(tmp_path, network=Matrix()), poisson(2, cells(32))[0]
    np.testing.assert_allclose(opened.interval(loads), rod.interval(loads), atol=1e-6)
    assert opened.report == rod.report


def test_on_a_finer_grid_it_is_right_or_refuses(rod):
    loads, solutions = poisson(50, cells(40), seed=1)
    assert error(rod(loads), solutions) < 1.3 * rod.report.validation_error
    with pytest.raises(ValueError, match=r"sample 1 is uncertain.*too coarse"):
        rod(loads + (np.arange(50) == 1)[:, None, None] * np.sin(31 * np.pi * cells(40))[:, None])
    with pytest.raises(ValueError, match=r"needs \(n, 16, 1\), or a finer grid"):
        rod(loads[:, ::4])


def test_between_free_walls_a_finer_grid_needs_its_coordinates():
    training, (loads, solutions) = poisson(180, cells(16), wave=np.cos), poisson(20, cells(40), 1, np.cos)
    operator = jp.learn_operator(*training, grid=cells(16), recipe=LINEAR)
    assert error(operator(loads, grid=cells(40)), solutions) < 1.3 * operator.report.validation_error
    with pytest.raises(ValueError, match="needs the same domain"):
        operator(loads, grid=2 * cells(40))
    nodes, solutions = poisson(20, np.linspace(0, 1, 40), 1, np.cos)
    with pytest.raises(ValueError, match="uncertain"):
        operator(nodes)


def combined(given, wanted, x, n=180, seed=0):
    """Pairs of the shapes in `given(x)` and `wanted(x)`, in random amounts, with noise of 0.2%."""
    generator = np.random.default_rng(seed)
    sizes = generator.normal(size=(n, len(given(x))))
    noise = 1 + 0.002 * generator.normal(size=(n, len(x)))
    return (sizes @ given(x))[..., None], (sizes @ wanted(x) * noise)[..., None]


@pytest.mark.parametrize("level", [0, 1e3])
@pytest.mark.parametrize("profile", [lambda x: 3.0 + (x > 0.47), lambda x: 3 + np.exp((x - 1) / 0.015)])
def test_a_jump_or_layer_that_only_the_answer_has_is_refused_on_a_finer_grid(profile, level):
    shapes, coarse, fine = (
        (lambda x: [1 + x], lambda x: [profile(x)]),
        *(np.linspace(0, 1, n) for n in (16, 61)),
    )
    given, wanted = combined(*shapes, coarse)
    operator = jp.learn_operator(given, level + wanted, grid=coarse, recipe=LINEAR)
    with pytest.raises(ValueError, match="too coarse"):
        operator(np.float32([1 + fine])[..., None], grid=fine)


def test_where_the_place_on_a_ring_matters_a_finer_grid_needs_its_coordinates():
    def waves(x):
        return np.array([np.cos(2 * np.pi * x), np.sin(2 * np.pi * x)])

    shapes = waves, lambda x: waves(x) * (1 + waves(x)[0])
    operator = jp.learn_operator(*combined(*shapes, cells(16)), grid=cells(16), recipe=LINEAR)
    given, wanted = combined(*shapes, cells(48), 20, 1)
    assert operator.report.periodic == (True,) and error(operator(given, grid=cells(48)), wanted) < 0.01
    with pytest.raises(ValueError, match="Pass grid="):
        operator(given)


def test_fields_that_fade_towards_the_ends_show_neither_a_wall_nor_a_ring():
    def bumps(x):
        return np.exp(-(((x - np.array([[0.45], [0.55]])) / 0.14) ** 2))

    given, wanted = combined(bumps, bumps, cells(16))
    assert np.isnan(walls_of(wanted)).all()
    assert jp.learn_operator(given, wanted, recipe=LINEAR).report.periodic == (False,)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0, 1), (0.5, 0.5), (1, 1)])
def test_held_walls_are_found_from_the_solutions(low, high):
    x = (np.arange(12) + low) / (11 + low + high)
    assert walls_of(300 + x[:, None] + poisson(50, x)[1]).tolist() == [[low, high]]
    assert np.isnan(walls_of(poisson(50, x, wave=np.cos)[1])).all()


def test_other_units_are_warned_of(rod):
    with pytest.warns(UserWarning, match="Check the units"):
        rod(1000 * poisson(2, cells(16))[0])


def rings(n, seed=0):
    """The potential log(r) / log(a) between the radii a and 1, whose points alone tell a."""
    generator, points, potentials = np.random.default_rng(seed), [], []
    for inner in generator.uniform(0.2, 0.6, n):
        count = generator.integers(4, 6)
        z = np.linspace(inner, 1, count)[:, None] * np.exp(2j * np.pi * generator.random((count, 6)))
        points.append(np.column_stack([z.real.ravel(), z.imag.ravel()]))
        potentials.append(np.log(np.abs(z)).reshape(-1, 1) / np.log(inner))
    return points, potentials


@pytest.mark.slow
def test_samples_with_their_own_points_tell_their_shape(tmp_path):
    (points, potentials), (new, truth) = rings(120), rings(16, seed=1)
    recipe = Recipe(steps=400, width=8, modes=4, batch=4, learning_rate=0.02)
    jp.learn_operator(None, potentials, points=points, recipe=recipe).save(tmp_path)
    operator = jp.load(tmp_path)
    found = operator(points=new)
    blind = [np.log(np.hypot(*own.T))[:, None] / np.log(0.4) for own in new]
    assert error(found, truth) < 0.5 * error(blind, truth)
    np.testing.assert_allclose(operator(points=[own[::-1] for own in new])[0][::-1], found[0], atol=1e-4)
    assert [own.shape for own in operator.interval(points=new)[0]] == [own.shape for own in truth]
    with pytest.raises(ValueError, match="has 120 points, and those in training had 24 to 30"):
        operator(points=[np.resize(new[0], (120, 2))])
    with pytest.raises(ValueError, match="Pass those of these as points="):
        operator(np.ones((1, 24, 0)))


GIVEN = np.random.default_rng(0).normal(size=(8, 6, 6, 1))


@pytest.mark.parametrize(
    ("given", "wanted", "options", "message"),
    [
        (GIVEN[..., 0], GIVEN[..., 0], {}, "may lack its channels"),
        (GIVEN.swapaxes(1, 3), GIVEN.swapaxes(1, 3), {}, "Channels come last"),
        (GIVEN, GIVEN[1:], {}, "the same samples"),
        (GIVEN[:4], GIVEN[:4], {}, "at least 6"),
        (GIVEN, np.where(GIVEN > 2, np.inf, GIVEN), {}, "holds infinity"),
        (0 * GIVEN, GIVEN, {}, "no map to learn"),
        (None, GIVEN, {}, "own points"),
        (GIVEN, GIVEN, {"grid": np.arange(6)}, "for each axis"),
        (GIVEN, GIVEN, {"grid": [np.arange(6), np.arange(6) % 3]}, "rise or fall"),
        (GIVEN[:, 0], GIVEN[:, 0], {"points": np.ones((5, 2))}, "the values lie at 6 points"),
        (GIVEN[:, 0], GIVEN[:, 0], {"points": np.ones((8, 5, 2))}, r"points\[0\] has the shape"),
        (GIVEN[:, 0], GIVEN[:, 0], {"points": GIVEN[0, 0], "recipe": Recipe(backbone="fno")}, "needs a grid"),
        (GIVEN, GIVEN, {"recipe": Recipe(unroll=2)}, "no use for the recipe's unroll"),
        (GIVEN, GIVEN, {"recipe": Recipe(backbone=linen.Dense(2))}, r"not the float32 \(2, 6, 6, 1\)"),
    ],
)
def test_bad_input_is_refused(given, wanted, options, message):
    with pytest.raises(ValueError, match=message):
        jp.learn_operator(given, wanted, **options)


@pytest.mark.slow
def test_a_run_on_a_grid_with_holes_resumes_on_devices_as_it_ran(tmp_path):
    given = np.where(GIVEN > 1.5, np.nan, GIVEN).repeat(8, axis=0) + np.arange(64)[:, None, None, None] / 64
    recipe = Recipe(steps=200, width=8, modes=2)
    first, again = (
        jp.learn_operator(given, 2 * given, recipe=recipe, checkpoint_dir=tmp_path, devices=2)
        for _ in range(2)
    )
    np.testing.assert_allclose(first(given), 2 * given, atol=0.2)
    np.testing.assert_array_equal(again(given), jp.load(tmp_path)(given))
    np.testing.assert_array_equal(again(given), first(given))
    with pytest.raises(ValueError, match="belongs to another run"):
        jp.learn_operator(given, 3 * given + 1, recipe=recipe, checkpoint_dir=tmp_path)


@pytest.mark.slow
def test_by_the_clock_a_periodic_map_is_learned_and_refined():
    def pairs(count):
        sizes, k = np.random.default_rng(count).normal(size=(200, 2, 2)) @ [1, 1j], np.array([1, 2])
        modes = np.exp(2j * np.pi * np.outer(k, np.arange(count) / count))
        return (sizes @ modes).real[..., None], (1j * k * sizes @ modes).real[..., None]

    operator = jp.learn_operator(*pairs(16), recipe=Recipe(backbone=Matrix()), max_seconds=10)
    assert operator.report.periodic == (True,)
    assert error(operator(pairs(48)[0]), pairs(48)[1]) < 0.01
