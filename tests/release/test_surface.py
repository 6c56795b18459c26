"""A program written against a release keeps working."""

import json
import pkgutil
from pathlib import Path

import pytest
from release import surface

RELEASED = json.loads(Path(__file__).with_name("0.1.0.json").read_text())
# Defaults that changed on purpose. The changelog has the upgrade step of each.
CHANGED = {"jaxpde.piano:Recipe": ["backbone defaults to 'auto', not 'gated'"]}
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def broken_calls(then, now):
    """Why some call that suited the arguments `then` would fail, or mean something else, `now`."""
    places = {name: place for place, (name, _, _) in enumerate(now)}
    for place, (name, kind, default) in enumerate(then):
        if name not in places:
            yield f"{name} is gone"
            continue
        _, new_kind, new_default = now[places[name]]
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD") or (kind in BY_POSITION and places[name] != place):
            yield f"{name} has moved"
        if default is not None and new_default != default:
            yield f"{name} defaults to {new_default}, not {default}"
    old = [name for name, _, _ in then]
    for name, kind, default in now:
        if name not in old and default is None and not kind.startswith("VAR"):
            yield f"{name} is new and has no default"


def broken_flags(then, now):
    for flag, (default, choices, required) in then.items():
        if flag not in now:
            yield f"{flag} is gone"
        elif not (required or now[flag][0] == default) or (now[flag][1] and {*choices} - {*now[flag][1]}):
            yield f"{flag} was {then[flag]} and is {now[flag]}"
    yield from (f"{f} is now required" for f, new in now.items() if new[2] and not then.get(f, [0] * 3)[2])


def test_the_comparison_sees_each_kind_of_break():
    then = surface.arguments(lambda a, b=1, *, c=2: 0)
    assert not [*broken_calls(then, surface.arguments(lambda a, b=1, c=2, d=3: 0))]
    for changed in (
        lambda a, b=1: 0,
        lambda a, c=2, b=1: 0,
        lambda a, b=2, c=2: 0,
        lambda a, b=1, *, c=2, d: 0,
    ):
        assert [*broken_calls(then, surface.arguments(changed))]


@pytest.mark.parametrize("path", RELEASED["names"])
def test_a_released_name_keeps_its_arguments_and_members(path):
    then, thing = RELEASED["names"][path], pkgutil.resolve_name(path)
    now = surface.described(thing)
    if path not in (
        *surface.HANDED_OUT,
        "jaxpde.pinn:Solution",
        "jaxpde.piano:Model",
    ):  # no user builds these
        assert [*broken_calls(then.get("arguments", []), now.get("arguments", []))] == CHANGED.get(path, [])
    for name, arguments in then.get("members", {}).items():
        assert name in now["members"] or hasattr(thing, name)
        assert not [*broken_calls(arguments, now["members"].get(name, arguments))], name


def test_the_released_commands_keep_their_flags():
    now = dict(surface.commands())
    assert not {
        path: faults
        for path, flags in RELEASED["commands"].items()
        if (faults := [*broken_flags(flags, now[path])])
    }


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("name", RELEASED["experiments"])
def test_a_released_experiment_keeps_its_flags(name):
    assert not [*broken_flags(RELEASED["experiments"][name], surface.experiment_flags(name))]
