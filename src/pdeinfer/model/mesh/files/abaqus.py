"""Read the mesh of an Abaqus input file. meshio's reader lacks surfaces, instances and most element types."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdeinfer.errors import InputError, quoted
from pdeinfer.model.mesh.files import elements
from pdeinfer.model.mesh.files.elements import FACET_KINDS, MAX_FILE_BYTES, Block, Elements, Kind, damaged

# For the element types of each dimension: a pattern that finds the number of nodes, and the kind for each.
_TYPES = {
    re.compile(r"[A-Z]*C3D(\d+)"): {
        **dict.fromkeys([4, 10], elements.TETRAHEDRON),
        **dict.fromkeys([5, 13], elements.PYRAMID),
        **dict.fromkeys([6, 15], elements.WEDGE),
        **dict.fromkeys([8, 20, 27], elements.HEXAHEDRON),
    },
    re.compile(r"(?:CPS|CPEG?|[A-Z]*CG?AX|[A-Z]*C2D|D?S|STRI(?=3)|S?F?M3D|R3D)(\d)"): {
        **dict.fromkeys([3, 6], elements.TRIANGLE),
        **dict.fromkeys([4, 8, 9], elements.QUADRILATERAL),
    },
    re.compile(r"(?:T[23]D|R2D|DC1D)(\d)"): dict.fromkeys([2, 3], elements.LINE),
}
_MAX_INCLUDES = 100


class _Keyword(NamedTuple):
    name: str  # in lower case, as the keys of the options are
    options: dict[str, str]
    lines: list[str]

    @property
    def rows(self) -> list[list[str]]:
        return [[word for cell in line.split(",") if (word := _word(cell))] for line in self.lines]


class _Labels:
    """The file's own numbers and names within one instance, as positions among all nodes or elements."""

    def __init__(self) -> None:
        self.positions: dict[int, int] = {}
        self.sets: dict[str, list[int]] = defaultdict(list)  # by name, in lower case

    def of(self, word: str) -> list[int]:
        if word.isdigit():
            return [self.positions[int(word)]]
        return dict(self.sets)[word.lower()]


def read_abaqus(path: Path) -> Elements:
    model = _Model()
    try:
        model.read(_keywords(path))
    except InputError:
        raise
    except (ValueError, LookupError, OverflowError):
        raise damaged("Abaqus") from None
    element_sets, node_sets = (
        {model.spellings[key]: np.array(members, int) for key, members in sets.items()}
        for sets in (model.named["element"], model.named["node"])
    )
    return Elements(np.reshape(model.points, (-1, 3)), model.blocks, element_sets, node_sets)


def _word(cell: str) -> str:
    return cell.strip().strip('"')


def _keyword(line: str) -> _Keyword:
    name, *options = line[1:].split(",")
    pairs = (option.partition("=") for option in options)
    return _Keyword(" ".join(name.lower().split()), {_word(k).lower(): _word(v) for k, _, v in pairs}, [])


def _lines(path: Path, opened: list[Path]) -> Iterator[str]:
    """The lines that are no comments, with those of the files that it includes."""
    opened.append(path)
    if not path.is_file():
        raise InputError(f"it includes {quoted(path)}, which is not there. Put that file beside it.")
    if len(opened) > _MAX_INCLUDES or sum(file.stat().st_size for file in opened) > MAX_FILE_BYTES:
        raise InputError("it includes too much, or itself. Export the mesh as one file.")
    for line in map(str.strip, path.read_text("utf-8-sig", errors="replace").splitlines()):
        if line.lower().startswith("*include"):
            yield from _lines(path.parent / _keyword(line).options["input"], opened)
        elif line and not line.startswith("**"):
            yield line


def _keywords(path: Path) -> list[_Keyword]:
    keywords = [_Keyword("", {}, [])]
    for line in _lines(path, []):
        if line.startswith("*"):
            keywords.append(_keyword(line))
        else:
            keywords[-1].lines.append(line)
    return keywords


def _parts(keywords: list[_Keyword]) -> tuple[dict[str, list[_Keyword]], list[_Keyword]]:
    """The keywords of each part, and the rest. A file with no instance gets one of each part."""
    parts: dict[str, list[_Keyword]] = {}
    rest = current = list[_Keyword]()
    for keyword in keywords:
        if keyword.name == "part":
            current = parts[keyword.options["name"].lower()] = []
        elif keyword.name == "end part":
            current = rest
        else:
            current.append(keyword)
    if not any(keyword.name == "instance" for keyword in rest):
        for name in parts:
            rest[:0] = _Keyword("instance", {"name": name, "part": name}, []), _keyword("*end instance")
    return parts, rest


class _Model:
    """The nodes, elements and sets of all instances together."""

    def __init__(self) -> None:
        self.points: list[np.ndarray] = []
        self.blocks: list[Block] = []
        self.named: dict[str, dict[str, list[int]]] = {"node": {}, "element": {}}  # by name, in lower case
        self.spellings: dict[str, str] = {}
        self._elements: list[tuple[Kind, list[int]]] = []
        # By the instance, and by "node" or "element".
        self._labels: dict[tuple[str, str], _Labels] = defaultdict(_Labels)

    def read(self, keywords: list[_Keyword]) -> None:
        parts, outside_parts = _parts(keywords)
        instance, placement, first = "", [], 0
        for keyword in outside_parts:
            if keyword.name == "instance":
                instance, placement, first = keyword.options["name"].lower(), keyword.rows, len(self.points)
                for of_part in parts[keyword.options["part"].lower()]:
                    self._add(of_part, instance)
            elif keyword.name == "end instance":
                self.points[first:] = _placed(np.reshape(self.points[first:], (-1, 3)), placement)
                instance = ""
            else:
                self._add(keyword, instance)

    def _add(self, keyword: _Keyword, instance: str) -> None:
        if keyword.name == "node":
            self._add_nodes(keyword, instance)
        elif keyword.name == "element":
            self._add_elements(keyword, instance)
        elif keyword.name in ("nset", "elset"):
            self._add_set(keyword, instance)
        elif keyword.name == "surface":
            self._add_surface(keyword, instance)

    def _add_nodes(self, keyword: _Keyword, instance: str) -> None:
        first = len(self.points)
        for line in keyword.lines:
            label, *cells = line.split(",")
            self._labels[instance, "node"].positions[int(label)] = len(self.points)
            self.points.append(np.array([float(cell.strip() or 0) for cell in [*cells, "", "", ""][:3]]))
        self._name("node", keyword.options.get("nset"), instance, list(range(first, len(self.points))))

    def _add_elements(self, keyword: _Keyword, instance: str) -> None:
        kind, count = _kind(keyword.options["type"])
        # An element may run over several lines.
        table = np.array(" ".join(keyword.lines).replace(",", " ").split(), int).reshape(-1, 1 + count)
        positions = self._labels[instance, "node"].positions
        nodes = [[positions[label] for label in row] for row in table[:, 1:].tolist()]
        if kind == elements.LINE:
            nodes = [[row[0], row[-1]] for row in nodes]
        members = self._append(kind, nodes)
        self._labels[instance, "element"].positions.update(zip(table[:, 0].tolist(), members, strict=True))
        self._name("element", keyword.options.get("elset"), instance, members)

    def _add_set(self, keyword: _Keyword, instance: str) -> None:
        what = "node" if keyword.name == "nset" else "element"
        source = keyword.options.get("instance", instance).lower()
        members = []
        for row in keyword.rows:
            if "generate" in keyword.options:
                first, last, step = map(int, [*row, "1"][:3])
                labels, positions = range(first, last + 1, step), self._labels[source, what].positions
                members += [position for label, position in positions.items() if label in labels]
            else:
                members += [member for word in row for member in self._members(what, word, source)]
        self._name(what, keyword.options[keyword.name], instance, members, "internal" in keyword.options)

    def _add_surface(self, keyword: _Keyword, instance: str) -> None:
        """A surface is given by its nodes, or by sides of elements, which become elements of their own."""
        what = keyword.options.get("type", "element").lower()
        if what not in self.named:
            return
        members = []
        for word, *rest in keyword.rows:
            selected = self._members(what, word, instance)
            if what == "element":
                selected = self._add_sides(selected, rest[0] if rest else "")
            members += selected
        self._name(what, keyword.options["name"], instance, members)

    def _add_sides(self, selected: list[int], label: str) -> list[int]:
        """Add the side such as S3 of each element. With no number, all its sides are meant."""
        by_count = defaultdict(list)
        for kind, nodes in map(self._elements.__getitem__, selected):
            for side in [kind.sides[int(label[1:]) - 1]] if label[1:].isdigit() else kind.sides:
                by_count[len(side)].append([nodes[corner] for corner in side])
        return [
            member for count, sides in by_count.items() for member in self._append(FACET_KINDS[count], sides)
        ]

    def _append(self, kind: Kind, nodes: list[list[int]]) -> list[int]:
        first = len(self._elements)
        self._elements += [(kind, row) for row in nodes]
        if nodes:
            self.blocks.append(Block(kind, np.array(nodes)))
        return list(range(first, len(self._elements)))

    def _members(self, what: str, word: str, instance: str) -> list[int]:
        """What a number or a name stands for. It may begin with an instance, as Part-1.7 does."""
        prefix, _, rest = word.rpartition(".")
        if prefix and (prefix.lower(), what) in self._labels:
            instance, word = prefix.lower(), rest
        return self._labels[instance, what].of(word)

    def _name(
        self, what: str, name: str | None, instance: str, members: list[int], hidden: bool = False
    ) -> None:
        if name:
            self._labels[instance, what].sets[name.lower()] += members
        if name and not hidden:
            self.named[what].setdefault(name.lower(), []).extend(members)
            self.spellings.setdefault(name.lower(), name)


def _kind(element_type: str) -> tuple[Kind, int]:
    """The kind of a type such as CPS4R, and its number of nodes."""
    for pattern, kinds in _TYPES.items():
        match = pattern.match(element_type.upper())
        if match and int(match[1]) in kinds:
            return kinds[int(match[1])], int(match[1])
    raise InputError(
        f"it has elements of the type {quoted(element_type)}. "
        "Export only continuum elements, such as CPS4, CAX6, DC2D3 or C3D10."
    )


def _placed(points: np.ndarray, placement: list[list[str]]) -> np.ndarray:
    """Move an instance. The first row is a translation, and the second an axis's two ends and an angle."""
    from scipy.spatial.transform import Rotation

    if placement:
        points = points + np.array([*placement[0], "0"][:3], float)
    if len(placement) > 1:
        start, end, degrees = np.split(np.array(placement[1], float), [3, 6])
        axis = (end - start) / np.linalg.norm(end - start)
        points = start + Rotation.from_rotvec(degrees * axis, degrees=True).apply(points - start)
    return points
