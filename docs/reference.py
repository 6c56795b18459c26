"""Write the API reference from the docstrings: python docs/reference.py"""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxpde as jp
from jaxpde.geometry.domain import Domain
from jaxpde.physics.at import At
from jaxpde.piano.model import Report
from jaxpde.piano.steady import operator

PAGE = Path(__file__).with_suffix(".md")
HANDED_OUT = {"at": At, "domain": Domain, "model.report": Report}
HANDED_OUT |= {"operator": operator.LearnedOperator, "operator.report": operator.Report}
_WIDTH = 100


def page() -> str:
    parts = [
        "# API reference",
        "`python docs/reference.py` writes this page from the docstrings.",
        *_module("jp", jp),
        "## Objects that you are handed",
        *(part for name, kind in HANDED_OUT.items() for part in _entry(name, kind, callable_=False)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _module(path: str, module: ModuleType) -> Iterator[str]:
    yield from (f"## {path}", _text(module))
    members = {f"{path}.{name}": getattr(module, name) for name in module.__all__}
    for name, member in sorted(members.items(), key=lambda item: inspect.ismodule(item[1])):
        yield from (_module if inspect.ismodule(member) else _entry)(name, member)


def _entry(name: str, member: Any, callable_: bool = True) -> Iterator[str]:
    yield f"### {name}"
    if not callable(member):
        yield f"`{member!r}`"
        return
    if callable_ and not _is_a_result(member):
        yield f"```text\n{_call(name, member)}\n```"
    yield _text(member)
    for own, method in vars(member).items() if inspect.isclass(member) else ():
        method = getattr(member, own, None)
        if (own.startswith("_") and own != "__call__") or own in getattr(member, "__dataclass_fields__", ()):
            continue
        if isinstance(method, property | cached_property) and method.__doc__:
            yield f"**`.{own}`** {_text(method)}"
        elif inspect.isroutine(method) and method.__doc__ and method.__module__.startswith("jaxpde"):
            yield f"**`.{own}({', '.join(_arguments(method))})`** {_text(method)}"


def _is_a_result(member: Any) -> bool:
    """A class that users get from a function, and do not build."""
    return member in (
        jp.pinn.Solution,
        jp.pinn.LearnedStart,
        jp.pinn.Report,
        jp.piano.Model,
        jp.DivergenceError,
    )


def _call(name: str, member: Any) -> str:
    lines = [f"{name}("]
    for argument in _arguments(member):
        if len(lines[-1]) + len(argument) > _WIDTH:
            lines[-1:] = lines[-1].rstrip(), "    "
        lines[-1] += f"{argument}, "
    return "\n".join(lines).removesuffix(", ") + ")"


def _arguments(member: Any) -> list[str]:
    """Without types, and without the two that Flax adds to every module."""
    signature = inspect.signature(member)
    hidden = {"self", "parent", "name"} if "parent" in signature.parameters else {"self"}
    kept = [p.replace(annotation=p.empty) for name, p in signature.parameters.items() if name not in hidden]
    text = str(inspect.Signature(kept))[1:-1]
    return list(filter(None, re.sub(r"<function (\w+) at \w+>", r"\1", text).split(", ")))


def _text(member: Any) -> str:
    """Sections of arguments become lists, and aligned columns stay aligned."""
    paragraphs = []
    for paragraph in inspect.cleandoc(member.__doc__ or "").split("\n\n"):
        if re.match(r"(Args|Attributes):\n", paragraph):
            entries = re.sub(r"\n {8}", " ", paragraph).splitlines()[1:]
            paragraph = "\n".join(re.sub(r" +([^:]+):", r"- `\1`:", entry, count=1) for entry in entries)
        elif re.search(r"\S  +\S|^    |^>>>", paragraph):
            paragraph = f"```text\n{paragraph}\n```"
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
