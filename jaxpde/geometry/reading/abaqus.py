"""Abaqus input files. meshio reads neither their parts and instances nor most of their elements."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jaxpde.geometry.reading.kinds import ElementBlock

# An element's type ends in its number of nodes and perhaps some letters, as in C3D8R or DC2D4.
_TYPES = {
    r"(?:[A-Z]*C3D|SC|COH3D)(\d+)": (
        3,
        {4: "tetra", 10: "tetra", 5: "pyramid", 6: "wedge", 15: "wedge", 8: "hexahedron", 20: "hexahedron"},
    ),
    r"(?:[A-Z]*C2D|CPS|CPEG?|[A-Z]*CG?AX|COH2D|D?S|STRI|(?:SF)?M3D|R3D)(\d)": (
        2,
        {3: "triangle", 6: "triangle", 4: "quad", 8: "quad", 9: "quad"},
    ),
    r"(?:T[23]D|R2D|DC1D)(\d)": (1, {2: "line", 3: "line"}),
    r"B[23]([12])": (1, {1: "line", 2: "line"}),
}
# These join or load nodes, and fill no space.
_POINTLIKE = re.compile("MASS|ROTARYI|HEATCAP|SPRING|DASHPOT|CONN|DCOUP|GAP")


@dataclass
class _Scope:
    """A part, an instance of one, or the model's own nodes. Each numbers its nodes and elements afresh."""

    nodes: dict[int, list[float]] = field(default_factory=dict)
    elements: list[tuple[str, int, np.ndarray]] = field(default_factory=list)
    sets: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    moves: list[list[float]] = field(default_factory=list)


def read(path: Path) -> tuple[np.ndarray, list[ElementBlock]]:
    scope = model = _Scope()
    parts, instances, spelling = {}, {}, {}  # type: ignore[var-annotated]
    for keyword, options, rows in _cards(path):
        name, group = options.get("NAME", "").upper(), options.get("ELSET", "")
        group = spelling.setdefault(group.upper(), group)
        if keyword == "PART":
            scope = parts[name] = _Scope()
        elif keyword == "INSTANCE":
            part = parts[options["PART"].upper()]
            sets = defaultdict(list, {key: [*own] for key, own in part.sets.items()})
            scope = instances[name] = _Scope(
                {**part.nodes}, [*part.elements], sets, [[*map(float, row)] for row in rows]
            )
        elif keyword in ("END PART", "END INSTANCE"):
            scope = model
        elif keyword == "NODE" and options.get("SYSTEM", "R").upper() == "R":
            scope.nodes |= {
                int(row[0]): [*(float(x or 0) for x in row[1:]), 0.0, 0.0, 0.0][:3] for row in rows
            }
        elif keyword in ("NODE", "NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY") or (
            keyword == "SYSTEM" and rows
        ):
            raise ValueError(
                f"its *{keyword} generates or moves nodes. Export the mesh with all its nodes listed"
            )
        elif keyword == "ELEMENT" and not _POINTLIKE.match(options["TYPE"].upper()):
            scope.elements.append(_elements(options["TYPE"].upper(), rows))
            scope.sets[group] += scope.elements[-1][2][:, 0].tolist()
        elif keyword == "ELSET" and "INTERNAL" not in options:
            owner = instances[options["INSTANCE"].upper()] if "INSTANCE" in options else scope
            for row in rows if "GENERATE" in options else ():
                owner.sets[group] += range(int(row[0]), int(row[1]) + 1, int([*row, "1"][2]))
            for entry in () if "GENERATE" in options else filter(None, (x for row in rows for x in row)):
                where, _, rest = entry.upper().partition(".")
                own, entry = (instances[where], rest) if where in instances else (owner, entry.upper())
                own.sets[group] += (
                    [int(entry)] if entry.isdigit() else own.sets.get(spelling.get(entry, ""), [])
                )
    return _joined([model, *(instances or parts).values()])


def _lines(path: Path) -> Iterator[str]:
    for line in map(str.strip, path.read_text("utf-8-sig", errors="replace").splitlines()):
        given = re.match(r'(\*(?!\*).*?),\s*INPUT\s*=\s*"?([^",]+)"?(.*)', line, re.I)
        if given and re.match(r"\*(INCLUDE|NODE|ELEMENT)\s*(,|$)", given[1], re.I):
            yield from [] if given[1].upper().startswith("*INCLUDE") else [given[1] + given[3]]
            yield from _lines(path.parent / given[2].strip())
        elif line and not line.startswith("**"):
            yield line


def _cards(path: Path) -> Iterator[tuple[str, dict[str, str], list[list[str]]]]:
    """Each keyword, with its options and its rows of data. A keyword's line goes on after a last comma."""
    text = re.sub(r"^(\*.*,)\n(?=[A-Za-z][\w ]*=)", r"\1", "\n".join(_lines(path)), flags=re.M)
    for card in re.split(r"^\*", text, flags=re.M)[1:]:
        (keyword, *options), *rows = (
            [x.strip(' \t"') for x in line.rstrip(",").split(",")] for line in card.splitlines()
        )
        pairs = (option.partition("=") for option in options)
        yield keyword.upper(), {key.strip().upper(): value.strip(' "') for key, _, value in pairs}, rows


def _elements(kind: str, rows: list[list[str]]) -> tuple[str, int, np.ndarray]:
    """The family and dimension, and rows of a label and nodes."""
    for pattern, (dimension, families) in _TYPES.items():
        if (found := re.match(pattern, kind)) and (count := int(found[1])) in families:
            table = np.array([int(x) for row in rows for x in row]).reshape(-1, count + 1 + (kind[0] == "B"))
            return families[count], dimension, table[:, [0, 1, -1]] if dimension == 1 else table
    raise ValueError(f"its elements of the type {kind} are of no known shape")


def _joined(scopes: list[_Scope]) -> tuple[np.ndarray, list[ElementBlock]]:
    from scipy.spatial.transform import Rotation

    places, blocks = [np.zeros((0, 3))], []
    for scope in (own for own in scopes if own.elements):
        labels = np.array(sorted(scope.nodes), int)
        for family, dimension, table in scope.elements:
            if len(absent := np.setdiff1d(table[:, 1:], labels)):
                raise ValueError(f"an element has the node {absent[0]}, which is not defined")
            groups = [
                (name, np.flatnonzero(np.isin(table[:, 0], own))) for name, own in scope.sets.items() if name
            ]
            nodes = sum(map(len, places)) + np.searchsorted(labels, table[:, 1:])
            blocks.append(ElementBlock(family, dimension, nodes, [own for own in groups if len(own[1])]))
        points = np.array([scope.nodes[label] for label in labels])
        for move in scope.moves:
            if len(move) < 7:
                points += [*move, 0.0, 0.0][:3]
            else:
                axis = np.subtract(move[3:6], move[:3])
                turn = Rotation.from_rotvec(move[6] * axis / np.linalg.norm(axis), degrees=True)
                points = move[:3] + turn.apply(points - move[:3])
        places.append(points)
    return np.vstack(places), blocks
