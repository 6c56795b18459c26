"""Observations matched to a problem: its columns, its domain, and the uncertainty of each reading."""

from typing import Any

import numpy as np

from jaxpde.data.observations import Observations, as_observations
from jaxpde.geometry.domain import Domain
from jaxpde.geometry.regions import locate
from jaxpde.physics.at import Names
from jaxpde.physics.fields import parted, whole
from jaxpde.physics.terms.kinds import SENSOR_TOLERANCE, regions_of_sensors
from jaxpde.physics.terms.scope import Scope
from jaxpde.validation import check_choice, check_mapping, choices


def matched(
    observations: Any, uncertainty: Any, domain: Domain, scope: Scope
) -> tuple[Observations | None, np.ndarray | None]:
    """The readings in use, and their deviations if those are stated."""
    if observations is None:
        if uncertainty is not None:
            raise ValueError("uncertainty describes the observations, and there are none. Pass both.")
        return None, None
    names = scope.names
    given = as_observations(_in_parts(observations, names))
    if unparted := [name for name in names.declared if name not in names.fields and name in given]:
        raise ValueError(
            f"{(name := unparted[0])!r} is complex, and its readings are not. Give them as complex numbers, "
            f"or as the two columns {' and '.join(names.parts(name))}."
        )
    used = given.select(domain.coordinates, names.fields + names.unknown_fields)
    given.check_units(domain.bounds, names.fields)
    _check_inside(used, domain)
    if scope.homes:
        _check_at_home(used, scope)
    fields = [name for name in used if name not in domain.bounds]
    return used, None if uncertainty is None else _deviations(uncertainty, given, used, fields)


def _in_parts(observations: Any, names: Names) -> Any:
    """Columns in memory, with one for each part of a complex field."""
    if isinstance(observations, Observations) or not hasattr(observations, "keys"):
        return observations
    whole_ones = [name for name in names.declared if name not in names.fields and name in observations]
    if not whole_ones:
        return observations
    columns = observations.copy() if hasattr(observations, "index") else dict(observations)
    for name in whole_ones:
        values = np.ma.asarray(columns.pop(name))
        for part, own in parted({name: values}).items():
            columns[part] = own if part == name else np.where(np.isnan(values).filled(True), np.nan, own)
    return columns


def _check_inside(readings: Observations, domain: Domain) -> None:
    outside = np.flatnonzero(~domain.contains(readings, SENSOR_TOLERANCE))
    if outside.size:
        place = ", ".join(f"{name} = {readings[name][outside[0]]:g}" for name in domain.coordinates)
        others = f" So do {outside.size - 1} more." if outside.size > 1 else ""
        raise ValueError(
            f"The sensor in {readings.locate(outside[0])} ({place}) lies outside the domain "
            f"{domain!r}.{others} Check its position and units."
        )


def _check_at_home(readings: Observations, scope: Scope) -> None:
    points = np.column_stack([readings[name] for name in scope.names.coordinates])
    seen = {name: ~np.isnan(column) for name, column in readings.items()}
    if len(strays := np.flatnonzero(regions_of_sensors(scope, points, seen) < 0)):
        reads = [(name, ()) for name, own in seen.items() if own[strays[0]]]
        region = locate(scope.regions, points[strays[:1]]).tolist()
        remedy = "Check its position, or write NaN for no reading."
        scope.check_present(reads, region, f"The sensor in {readings.locate(strays[0])}", remedy)


def _deviations(uncertainty: Any, given: Observations, used: Observations, fields: list[str]) -> np.ndarray:
    """The standard deviation of each reading in use, and NaN where there is no reading."""
    check_mapping("uncertainty", uncertainty, '{"T": 0.5}')
    for name in uncertainty:
        check_choice("observed field in uncertainty:", name, dict.fromkeys([*map(whole, fields), *fields]))
    uncertainty = {name: uncertainty[whole(name)] for name in fields if whole(name) in uncertainty} | dict(
        uncertainty
    )
    columns = []
    for name in fields:
        if name not in uncertainty:
            raise ValueError(f"uncertainty has nothing for {name!r}. Give it for every observed field.")
        if isinstance(stated := uncertainty[name], str) and stated not in given:
            raise ValueError(f"No column holds the uncertainty {stated!r}. {choices(stated, given)}")
        column = np.ravel(given.uncertainty(stated, name) if isinstance(stated, str) else stated)
        if column.dtype.kind not in "iuf" or column.size not in (1, len(given.rows)):
            raise ValueError(
                f"The uncertainty of {name!r} must be a number, or one for each of {len(given.rows)} rows."
            )
        column = np.broadcast_to(column, given.rows.shape)[np.isin(given.rows, used.rows)]
        if (bad := np.flatnonzero(~np.isnan(used[name]) & ~((column > 0) & np.isfinite(column)))).size:
            raise ValueError(
                f"The uncertainty of {name!r} must be above zero, and is not in {used.locate(bad[0])}."
            )
        columns.append(np.where(np.isnan(used[name]), np.nan, column))
    return np.column_stack(columns)
