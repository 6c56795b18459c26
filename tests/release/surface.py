"""What a program can depend on: public names, their arguments and defaults, and the commands' flags.

`0.1.0.json` is this file's output in a checkout of that release. Never write it again.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import runpy
from pathlib import Path
from unittest import mock

import typer

import jaxpde

# Users are handed these, and no `__all__` lists them.
HANDED_OUT = ["jaxpde.physics.at:At", "jaxpde.geometry.domain:Domain", "jaxpde.piano.model:Report"]


def shown(default):
    if isinstance(default, Path) and default.is_absolute():
        return f"<path to {default.name}>"
    return re.sub(r" at 0x\w+", "", repr(default))


def arguments(function):
    """Each public argument's name, kind and default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in base class
        return []
    return [
        [p.name, p.kind.name, None if p.default is p.empty else shown(p.default)]
        for p in parameters
        if not p.name.startswith("_")
    ]


def members(kind):
    """A class's public attributes, less those that other libraries gave it."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("jaxpde")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    operators = {"__call__", "__getitem__", "__len__", "__iter__", "__sub__", "__or__", "__mul__"}
    return sorted(name for name in names if not name.startswith("_") or name in operators)


def described(thing):
    found = {"arguments": arguments(thing)} if callable(thing) else {}
    if inspect.isclass(thing):
        attributes = {name: getattr(thing, name, None) for name in members(thing)}
        is_data = {f.name for f in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else ()
        found["members"] = {
            name: arguments(value) if inspect.isroutine(value) and name not in is_data else []
            for name, value in attributes.items()
        }
    return found


def names(module=jaxpde):
    """Each public object, with the module that defines it."""
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from names(thing)
        else:
            yield f"{module.__name__}:{name}", described(thing)


def commands(command=None, path="jaxpde"):
    command = command or typer.main.get_command(importlib.import_module("jaxpde.cli.main").app)
    yield (
        path,
        {
            flag: [shown(option.default), [], option.required]
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
        },
    )
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def experiment_flags(name):
    """Run `python -m experiments.NAME` as far as the reading of its flags."""
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True) as parse,
        mock.patch.dict("os.environ", JAXPDE_REFERENCE_DATA="."),
    ):
        parse.side_effect = InterruptedError
        try:
            runpy.run_module(f"experiments.{name}", run_name="__main__")
        except InterruptedError:
            return {
                flag: [shown(action.default), [*(action.choices or ())], action.required]
                for action in parse.call_args.args[0]._actions
                for flag in action.option_strings
            }
    return None


if __name__ == "__main__":
    scripts = {
        found.name: experiment_flags(found.name)
        for found in pkgutil.iter_modules(["experiments"])
        if not found.ispkg
    }
    surface = {
        "names": dict(names()) | {path: described(pkgutil.resolve_name(path)) for path in HANDED_OUT},
        "commands": dict(commands()),
        "experiments": {name: flags for name, flags in scripts.items() if flags},
    }
    lines = {
        part: ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
        for part, entries in surface.items()
    }
    print("{\n" + ",\n".join(f' "{part}": {{\n{text}\n }}' for part, text in lines.items()) + "\n}")
