"""Conditions on the unknowns alone, such as a conductivity that is known on the edge."""

from collections.abc import Sequence

import numpy as np

from jaxpde.drivers.discretisation import SpareConditions
from jaxpde.drivers.parameters import Parameters
from jaxpde.physics.expansion import expand
from jaxpde.physics.scales.survey import Survey, TermPoints
from jaxpde.physics.terms import Term

_POINTS = 512


def spare_conditions(terms: Sequence[Term], survey: Survey, parameters: Parameters) -> list[SpareConditions]:
    problem, basis, found = parameters.problem, parameters.unknowns, []
    names, constants = problem.fields + problem.names.unknown_fields, basis.constants(parameters.vector)
    for term in terms:
        rows = term.draw(problem, _POINTS, np.random.default_rng(survey.seed), "uniform")
        at = TermPoints(
            rows["point"], rows.get("normal"), rows.get("region", np.zeros(len(rows["point"]), int))
        )
        expansion = expand(term.reads, problem.names, basis.axes)
        modes = np.zeros((len(expansion.plains), basis.size, len(at.points)))
        for own, (field, orders) in zip(modes, expansion.plains, strict=True):
            own[basis.places[names[field]]] = basis.table(names[field], at.points, orders)
        linear = parameters.linearise(term, expansion.to_reads(parameters.vector @ modes, at.normals), at)
        by_reads, by_constants = np.split(linear[:, 1:], [len(term.reads)], axis=1)
        slopes = np.einsum("rpn,pkn->rnk", expansion.to_plain(by_reads, at.normals), modes)
        for name, own in zip(problem.scope.sought, by_constants.swapaxes(0, 1), strict=True):
            slopes[..., basis.places[name].start] = own * (
                constants[name] if problem.unknowns[name].positive else 1
            )
        found.append(SpareConditions(linear[:, 0].ravel(), slopes.reshape(-1, basis.size), True))
    return found
