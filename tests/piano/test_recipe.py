import re
import warnings

import numpy as np
import pytest

import jaxpde as jp
from jaxpde.piano import Recipe, fitting

DATA = jp.Trajectories(np.random.default_rng(0).random((8, 8, 8)), "n t x", parameters={"k": np.arange(8)})
PLAIN = {"invariant": None}


class Planned(Exception):
    pass


@pytest.mark.parametrize(
    ("settings", "options", "ignored"),
    [
        (Recipe(attention_temperature=10), {}, ["attention_temperature"]),
        (Recipe(attention_temperature=10, backbone="fno"), PLAIN, ["attention_temperature"]),
        (Recipe(attention_temperature=10, backbone="fno"), {"parameters": "k"}, []),
        (Recipe(backbone="unet", modes=3), {}, ["modes"]),
        (Recipe(contrastive=False, encoder_steps=9, temperature=0.1), {}, ["encoder_steps", "temperature"]),
        (Recipe(encoder_steps=0, encoder_batch=4), {}, ["encoder_batch"]),
        (Recipe(encoder="fourier", plain_first=True), PLAIN, ["encoder", "plain_first"]),
        (Recipe(embed_from="start", plain_first=True), {"parameters": "k"}, ["embed_from"]),
        (Recipe(unroll=4), {}, ["unroll"]),
        (Recipe(unroll=1, gradient_calls=2), {}, ["unroll"]),
        (Recipe(gradient_calls=4), {}, ["gradient_calls"]),
        (Recipe(unroll=3, gradient_calls=2, temperature=0.1, modes=3), {}, []),
        (Recipe(), PLAIN, []),
        (Recipe.paper(backbone="lordnet", steps=5), PLAIN, []),
        (Recipe.paper(temperature=0.1), PLAIN, ["temperature"]),
    ],
)
def test_fit_names_the_settings_that_it_ignores(settings, options, ignored, monkeypatch):
    def stop(*_):
        raise Planned

    monkeypatch.setattr(fitting, "check_memory", stop)
    with warnings.catch_warnings(record=True) as caught, pytest.raises(Planned):
        warnings.simplefilter("always")
        jp.piano.fit(DATA, window=2, recipe=settings, **options)
    assert [name for one in caught for name in re.findall(r"(\w+)=\S+ \(", str(one.message))] == ignored
    assert all(one.filename == __file__ for one in caught)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "dmd"}, "method"),
        ({"method": "stencil"}, "a window below 4"),
        ({"method": "equation", "parameters": "k"}, "told its parameters"),
        ({"method": "stencil", "window": 4, "recipe": Recipe.paper()}, "equation=False"),
    ],
)
def test_a_method_that_cannot_serve_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        jp.piano.fit(DATA, **{"window": 2} | options)
