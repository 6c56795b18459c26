"""Getting from a cold start to where Newton's method converges.

A problem that is too hard to start on is first solved with more diffusion, which is then taken away in steps.
"""

from dataclasses import replace

import numpy as np

from jaxpde.drivers.accuracy import Goal
from jaxpde.drivers.budget import EXHAUSTED
from jaxpde.drivers.newton import descend
from jaxpde.drivers.refinement import Refinement
from jaxpde.solution.findings import NO_SOLUTION, Cause, NotConverged

_ON_THE_WAY = Goal(0.05)  # a milder problem is only a start for the next
# The ratio of transport to diffusion across the domain: the most that is tried directly, and where to begin.
MOST_PECLET, _FIRST_PECLET = 40.0, 12.0
_MILD = (10.0, 1e3, 1e6)  # the factors on the diffusion to try, where transport is not the trouble
# The factor by which the diffusion falls in a step. Where even the shortest fails, the branch has ended.
_LONGEST_STRIDE, _SHORTEST_STRIDE = 4.0, 1.03
# As powers of a stride: the next one after a success, and how far the last may stretch to leave no sliver.
_LENGTHENING, _LAST_STRIDE = 1.3, 1.2


def reach(refinement: Refinement, warm: bool) -> None:
    """Move its mesh and fields to where Newton's method converges. It has a result if that was at once."""
    discretisation, start, parameters = refinement.discretisation, refinement.weights, refinement.parameters
    diffusive = parameters.is_diffusive.any() and not refinement.scheme.survey.evolves
    if not warm and diffusive and (peclet := discretisation.peclet(start, parameters)) > MOST_PECLET:
        return _follow(refinement, peclet / _FIRST_PECLET)
    try:
        refinement.solve()
        return None
    except NotConverged as stop:
        if stop.cause is not Cause.DIVERGED:
            raise
    for diffusion in _MILD if diffusive else ():
        try:
            _milder(refinement, diffusion).solve()
        except NotConverged as stop:
            if stop.cause in EXHAUSTED:
                raise
        else:
            return _follow(refinement, diffusion)
    refinement.weights = descend(discretisation, start, parameters)
    return None


def _milder(refinement: Refinement, diffusion: float) -> Refinement:
    return refinement.afresh(parameters=replace(refinement.parameters, diffusion=diffusion), goal=_ON_THE_WAY)


def _follow(refinement: Refinement, diffusion: float) -> None:
    """Solve roughly at that diffusion, and then at ever less, down to the user's own."""
    stride, reached = _LONGEST_STRIDE, None
    while reached != 1:
        trial = _milder(refinement, diffusion)
        try:
            if diffusion == 1:
                trial.solve()
            else:
                list(trial.run())
        except NotConverged as stop:
            if stop.cause in NO_SOLUTION and reached is None:
                return  # the user's own problem will say so, in its own terms
            if reached is None or stop.cause not in {Cause.DIVERGED, *NO_SOLUTION}:
                raise
            if (stride := np.sqrt(reached / diffusion)) < _SHORTEST_STRIDE:
                raise NotConverged.of(Cause.FOLD, diffusion=reached) from None
        else:
            refinement.discretisation, refinement.weights = trial.discretisation, trial.weights
            stride, reached = min(stride**_LENGTHENING, _LONGEST_STRIDE), diffusion
        diffusion = reached / stride if reached > stride**_LAST_STRIDE else 1.0
