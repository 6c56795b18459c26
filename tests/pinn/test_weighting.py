"""The weight that `Recipe.paper()` takes from the problem."""

import json
from dataclasses import replace

import numpy as np
import pytest

import jaxpde as jp
from experiments.lein import published
from experiments.lein.families import CONVECTION, FORWARD_WAKE, HELMHOLTZ, INVERSE_WAKE
from experiments.lein.methods import chosen_weight
from jaxpde.pinn import Recipe
from jaxpde.pinn.gradient.weighting import weights_for

TINY = {"hidden": (4,), "points": 8, "boundary_points": 8, "steps": 3, "meta_steps": 3, "tasks_per_step": 1}
ROD = jp.Problem(
    jp.Box(x=(0, 1)),
    "u",
    lambda at, c: at.u_xx + c["source"],
    coefficients={"source": 300.0},
    conditions={"ends": jp.Condition(("x_min", "x_max"), lambda at, c: at.u)},
)


def losses(recipe, **options):
    return jp.pinn.solve(ROD, recipe=recipe, progress=False, **options).history["loss"]


@pytest.mark.parametrize(("source", "weight"), [(0, 0.03), (9, 0.03), (-11, 0.01), (300, 1e-4), (2e5, 1e-10)])
def test_the_weight_falls_with_the_square_of_the_sources_order(source, weight):
    assert weights_for(Recipe.paper(), [ROD.with_coefficients(source=source).formulation]) == {
        "residual": weight
    }


def test_the_results_record_the_weight_that_the_recipe_takes():
    wakes = dict.fromkeys((FORWARD_WAKE, INVERSE_WAKE), published.REYNOLDS)
    for family, cases in {CONVECTION: published.BETAS, HELMHOLTZ: published.MODES, **wakes}.items():
        for group in [*([case] for case in cases), family.tasks]:
            found = weights_for(Recipe.paper(), [family.problem(case).formulation for case in group])
            assert found == {"residual": chosen_weight(family.kind, "lein")}


def test_training_uses_the_rule_unless_a_weight_is_given():
    shipped, lowered, given = (
        losses(Recipe.paper(**TINY, **weights))
        for weights in ({}, {"weights": {"residual": 1e-4}}, {"weights": {"residual": 0.03}})
    )
    np.testing.assert_array_equal(shipped, lowered)
    assert given[0] == pytest.approx(0.03 * 300**2, rel=0.02)


def test_a_saved_start_keeps_the_rule_and_takes_it_from_its_hardest_task(tmp_path):
    tasks = [{"source": 300.0}, {"source": 1.0}]
    start, given = (
        jp.pinn.learn_init(ROD, tasks, recipe=Recipe.paper(**TINY, **weights), progress=False)
        for weights in ({}, {"weights": {"residual": 1e-4}})
    )
    np.testing.assert_array_equal(start.history["loss"], given.history["loss"])
    start.save(tmp_path / "start")
    assert weights_for(jp.load(tmp_path / "start").recipe, [ROD.formulation]) == {"residual": 1e-4}
    assert weights_for(replace(start.recipe, steps=5), [ROD.formulation]) == {"residual": 1e-4}


def test_only_a_run_of_the_first_release_resumes_with_its_fixed_weight(tmp_path):
    before = losses(Recipe.paper(**TINY, weights={"residual": 0.01}), checkpoint_dir=tmp_path)
    with pytest.raises(ValueError, match="weights was"):
        losses(Recipe.paper(**TINY), checkpoint_dir=tmp_path)
    header = json.loads((path := tmp_path / "solve" / "jaxpde.json").read_text())
    del header["description"]["settings"]["tables"]
    path.write_text(json.dumps(header))
    np.testing.assert_array_equal(losses(Recipe.paper(**TINY), checkpoint_dir=tmp_path), before)
