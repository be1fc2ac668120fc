"""Learns from the general parser how to build an op from a text in which only the names are new.

The text is the op's own lines, without those inside its regions. Its *shape* is what is left when
the names of values, symbols and blocks, and a constant's number, are cut out. To learn a shape, the
general parser reads it with a different name in each place, which shows where each goes. A name
that goes nowhere, such as one in a string, makes the shape unfit. So a recipe can only repeat what
the general parser does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from gridlift.errors import Error, Note
from gridlift.ir.attributes import (
    DictAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    is_bare,
)
from gridlift.ir.hints import Any
from gridlift.ir.likeness import Likeness, likeness_of
from gridlift.ir.limits import bulk_work
from gridlift.ir.location import Source
from gridlift.ir.operation import Block, Op, Region, Value, types_of
from gridlift.ir.types import Attribute, Type
from gridlift.ir.verifier import is_valid
from gridlift.syntax.numbers import number_from_text
from gridlift.syntax.parser import Parser
from gridlift.syntax.scanner import SUFFIX_ID, skip_blanks
from gridlift.syntax.scopes import Argument

_split_at_names = re.compile(rf"([%@^!#]{SUFFIX_ID}(?:#\d{{1,9}}+)?+)", re.ASCII).split
_constant = re.compile(r"(?as)( = [a-z.]++[ (])(-?\d[\w.+\-]*+)( : .*|\n)").fullmatch

# What some lines are. PLAIN is an op of one line with no regions and at most one result.
PLAIN, OP, OPENING, UNFINISHED, BLANK, END, UNKNOWN = (object() for _ in range(7))

# The kind, the length without the indentation, and the name and type of each operand. Then, for a
# PLAIN op: its result's name and type, its class, its attributes and its likeness. For others: the
# names that the lines define, the pieces of the text, the recipe and the attributes. Last comes
# the alias of the location, if the op ends with one.
Lines = tuple[object, int, Sequence[tuple[str, Type]], Any, Any, Any, Any, Any, Any]
# The text between the names, and then what each alias or dialect name stands for. A recipe's key
# ends with the default dialect, if the op's name depends on that.
Key = tuple[object, ...]
# For values: the position of the name among the pieces of the text, and the type.
_Places = list[tuple[int, Type]]


def bare(kind: object, length: int) -> Lines:
    return kind, length, (), None, None, None, None, None, None


def cut(
    text: str, aliases: Mapping[str, Attribute], earlier: Lines | None = None
) -> tuple[Key, list[str]]:
    """A text's shape, and its pieces, of which every second one is a name or a number.

    `earlier` is what all lines but the last are.
    """
    if earlier is None:
        pieces = _split_at_names(text)
    else:
        *pieces, last = earlier[4]
        pieces += _split_at_names(last + text[earlier[1] :])
    if "constant" in text and len(pieces) > 1 and (found := _constant(pieces[2])):
        pieces[2:3] = found.groups()
    shape: list[object] = pieces[::2]
    if "!" in text or "#" in text:
        for place in range(1, len(pieces), 2):
            name = pieces[place]
            if name[0] in "!#" and not (name[0] == "#" and _is_location(pieces, place)):
                is_alias = '"' not in text and pieces[place + 1][:1] != "<"
                shape += (place, aliases.get(name, name) if is_alias else name)
    return tuple(shape), pieces


def _is_location(pieces: list[str], place: int) -> bool:
    return place == len(pieces) - 2 and pieces[place - 1].endswith(" loc(")


class Recipe:
    """What to do for a shape. This one is for an op that goes on in the next line."""

    def bind(self, pieces: list[str], length: int) -> Lines | None:
        """None if some name is not of the sort that its place takes."""
        return UNFINISHED, length, (), None, pieces, None, None, None, None


class Opening(Recipe):
    """For an op up to the brace of a region."""

    def __init__(self, uses: _Places, arguments: _Places, dialect: str, is_generic: bool) -> None:
        self.uses = uses
        self.arguments = arguments
        self.dialect = dialect
        self.is_generic = is_generic
        """If not, the op's syntax may treat an empty region in a way of its own."""

    def bind(self, pieces: list[str], length: int) -> Lines | None:
        offsets = list(accumulate(map(len, pieces), initial=0)) if self.arguments else []
        arguments = []
        for place, type in self.arguments:
            if (name := pieces[place])[0] != "%" or "#" in name:
                return None
            arguments.append(((name, offsets[place]), type))
        return OPENING, length, _uses(self.uses, pieces), arguments, pieces, self, None, None, None


class Whole(Recipe):
    def __init__(self, op: Op) -> None:
        self.cls = type(op)
        self.attributes = op.attributes
        self.uses: _Places = []
        self.results: list[tuple[int, str]] = []
        """The place of each result's name, and what follows it in a group, such as `#1`."""
        self.types = types_of(op.results)
        self.symbols: list[tuple[int, list[int]]] = []
        """The positions among the attributes of those that are names, with the names' places."""
        self.regions: list[tuple[int | None, str]] = []
        """Which of the written regions each is, if any, and the terminator that it may omit."""
        self.successors: list[int] = []
        self.location = self.number = 0
        """The places of a location's alias and of a constant's number, if there are any."""
        self.likeness = likeness_of(op, bulk_work.likenesses)
        self.kind = OP
        self._numbers: dict[str, tuple[DictAttr, Likeness]] = {}

    def bind(self, pieces: list[str], length: int) -> Lines | None:
        names = []
        for place, number in self.results:
            if (name := pieces[place])[0] != "%" or "#" in name:
                return None
            names.append(name + number)
        attributes = self._with_symbols(pieces) if self.symbols else self.attributes
        likeness = self.likeness
        if self.number:
            text = pieces[self.number]
            attributes, likeness = self._numbers.get(text) or self._with_number(text)
        if attributes is None:
            return None
        uses = _uses(self.uses, pieces)
        location = pieces[self.location] if self.location else None
        if location and not _is_alias(location):
            return None
        if self.kind is PLAIN:
            result, type = (name, self.types[0]) if names else (None, None)
            return PLAIN, length, uses, result, type, self.cls, attributes, likeness, location
        for place in self.successors:
            if pieces[place][0] != "^" or "#" in pieces[place]:
                return None
        return OP, length, uses, names, pieces, self, attributes, None, location

    def _with_number(self, text: str) -> tuple[DictAttr | None, Likeness]:
        """The constant has passed the verifier with another number, and so would with any."""
        [(key, old)] = self.attributes.entries
        assert isinstance(old, IntegerAttr | FloatAttr)
        if (new := number_from_text(text, old.type)) is None:
            return None, self.likeness
        likeness = Likeness(True, False, [])
        likeness.is_declared_well = likeness.is_sound = True
        found = self._numbers[text] = DictAttr(((key, new),)), likeness
        return found

    def _with_symbols(self, pieces: list[str]) -> DictAttr | None:
        entries = list(self.attributes.entries)
        for position, places in self.symbols:
            path = []
            for place in places:
                if pieces[place][0] != "@" or not is_bare(name := pieces[place][1:]):
                    return None
                path.append(name)
            key, old = entries[position]
            is_string = type(old) is StringAttr
            entries[position] = key, StringAttr(name) if is_string else SymbolRefAttr(tuple(path))
        return DictAttr(tuple(entries))


def _is_alias(name: str) -> bool:
    return name.rfind("#") == 0 and "." not in name


def _uses(places: _Places, pieces: list[str]) -> list[tuple[str, Type]]:
    uses = []
    for place, type in places:
        uses.append((pieces[place].removesuffix("#0"), type))
    return uses


def learn(lines: list[str], parser: Parser) -> Iterator[tuple[Key, Recipe]]:
    """The recipes for the first line of an op, the first two, and so on. None if it is unfit."""
    text = "".join(lines)
    shape, pieces = cut(text, parser.aliases)
    stem = "name"
    while stem in text:
        stem += "_"
    places = {}
    for place in range(1, len(pieces), 2):
        if pieces[place][0] in "%@^" or _is_location(pieces, place):
            pieces[place] = f"{pieces[place][0]}{stem}{place}"
            places[pieces[place]] = place
    try:
        probe = _Probe("".join(pieces), places, parser)
        probed = probe._operation()
        whole = probe.whole(probed)
    except (Error, KeyError):
        return
    if whole is None:
        return
    is_plain = not (whole.regions or whole.successors or lines[1:])
    if len(pieces) > 3 and pieces[3][0] not in "%@^!#":
        values = [value for _, value in whole.attributes.entries]
        is_number = len(values) == 1 and isinstance(values[0], IntegerAttr | FloatAttr)
        definition = probed.definition
        if not (is_number and definition.is_constant and not definition.is_placed):
            return
        if not is_valid(probed):
            return
        whole.number = 3
    if is_plain and len(whole.results) == len(whole.types) <= 1:
        whole.kind = PLAIN
    scope = (parser._default_dialect,) if probe.omits_dialect else ()
    for count in range(1, len(lines)):
        start = cut("".join(lines[:count]), parser.aliases)[0]
        yield (*start, *scope), probe.openings.get(count, Recipe())
    yield (*shape, *scope), whole


def learn_arguments(pieces: list[str], arguments: list[Argument]) -> Recipe | None:
    """A recipe for a block's list of arguments, unless it has other names or any location."""
    places = [place for place in range(1, len(pieces), 2) if pieces[place][0] not in "!#"]
    if len(places) != len(arguments) or any("loc" in it for it in pieces[::2]):
        return None
    return Opening([], [*zip(places, [type for _, type in arguments], strict=True)], "", True)


class _Probe(Parser):
    """Reads one op whose regions are empty, and whose operands are all forward references."""

    def __init__(self, text: str, places: dict[str, int], outer: Parser) -> None:
        source = Source("", text)
        source.resources = outer.source.resources
        super().__init__(source, outer.allow_unregistered)
        self.aliases, self._types, self._distinct = outer.aliases, outer._types, outer._distinct
        self._default_dialect = outer._default_dialect
        self.places = places
        self.omits_dialect = False
        self._is_generic = True
        self.openings: dict[int, Recipe] = {}
        """By the number of lines up to the region."""
        self._regions: list[Region] = []
        self._terminators: dict[Region, str] = {}
        self._named: list[int] = []

    def error(self, message: str, offset: int | None = None, *notes: Note) -> Error:
        return Error(message)  # Nobody sees it, so its place is not worth finding.

    def _custom_operation(self) -> Op:
        self._is_generic = False
        self.omits_dialect |= "." not in self.peek_keyword()
        return super()._custom_operation()

    def region(self, arguments: Sequence[Argument] = ()) -> Region:
        if not arguments and self.accept("{}"):
            return Region()
        brace = self.position
        self.expect("{")
        is_alone = self.text.count("\n", brace, self.position) == 1
        if not is_alone or self.text[self.position - 1] != "\n" or (arguments and self._regions):
            self.is_repeatable = False
        named = [(self.places[name], type) for (name, _), type in arguments]
        self._named += [place for place, _ in named]
        uses = [(self.places[name], value.type) for name, (value, _) in self.forward.items()]
        lines = self.text.count("\n", 0, self.position)
        self.openings[lines] = Opening(uses, named, self._default_dialect, self._is_generic)
        self.expect("}")
        self._regions.append(Region(Block(type for _, type in arguments)))
        return self._regions[-1]

    def body(self, terminator: str, arguments: Sequence[Argument] = ()) -> Region:
        region = self.region(arguments)
        self._terminators[region] = terminator
        self.is_repeatable &= bool(region.blocks)
        return region

    def whole(self, op: Op) -> Whole | None:
        places = self.places
        is_untouched = not self._regions or not any(it.entry.ops for it in self._regions)
        if not (self.is_repeatable and is_untouched and self.position == len(self.text)):
            return None
        if self.argument_locations:
            return None
        place_of: dict[Value | Block, int] = {}
        for name, (value, _) in self.forward.items():
            place_of[value] = places[name]
        for name, block in self.labels.blocks.items():
            place_of[block] = places[name]
        whole, found = Whole(op), self._named
        for value in op.operands:
            whole.uses.append((place_of[value], value.type))
            found.append(place_of[value])
        for name in self.values:
            group, mark, number = name.partition("#")
            whole.results.append((places[group], mark + number))
            found += [] if number else [places[group]]
        whole.successors = [*map(place_of.__getitem__, op.successors)]
        for holder, alias, _ in self._late_locations:
            whole.location = places[alias] if holder is op else 0
        for region in op.regions:
            written = self._regions.index(region) if region in self._regions else None
            if written is None and region.blocks:
                return None
            whole.regions.append((written, self._terminators.get(region, "")))
        for position, (key, held) in enumerate(op.attributes.entries):
            path = held.path if isinstance(held, SymbolRefAttr) else ()
            if key == "sym_name" and isinstance(held, StringAttr) and held.type is None:
                path = (held.value,)
            if path and all(f"@{name}" in places for name in path):
                whole.symbols.append((position, [places[f"@{name}"] for name in path]))
                found += whole.symbols[-1][1]
        found += whole.successors + [whole.location] * bool(whole.location)
        return whole if sorted(found) == sorted(places.values()) else None


def lines_of(text: str) -> list[str]:
    """An op's lines without the blanks and comments after it, or none if it ends inside a line."""
    *lines, rest = text.split("\n")
    while lines and skip_blanks(lines[-1], 0).end() == len(lines[-1]):
        lines.pop()
    return [] if rest.strip() else [f"{line}\n" for line in lines]
