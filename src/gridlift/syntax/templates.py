"""The text of an op with holes for its names, which prints any op that is like it.

A template comes from printing a double of the op, whose names are marks and whose regions are
left out. So it can only repeat what the general printer does.
"""

from __future__ import annotations

from operator import itemgetter

from gridlift.ir.attributes import StringAttr, SymbolRefAttr, spell_name
from gridlift.ir.hints import TYPE_CHECKING, Any
from gridlift.ir.operation import Block, Op, Region, Value, types_of
from gridlift.ir.types import Attribute

if TYPE_CHECKING:
    from gridlift.syntax.printer import Printer

_MARK = "\0"
# A simple op has no region, successor or symbol, and at most one result. The most common orders of
# holes and texts have kinds of their own.
BINARY, NULLARY, SIMPLE, GENERAL = range(4)
_BINARY_PICKS = [0, 1, -1, 2, -2, 3, -3]


class Template:
    """Its words are picked from a list: the indentation; the names of the results, the operands,
    the arguments, the successors and the symbols; and then `texts`, which has the first text last.
    """

    __slots__ = ("kind", "steps", "symbols", "texts")

    def __init__(self, symbols: list[str]) -> None:
        self.kind = GENERAL
        self.symbols = symbols
        self.texts: list[str] = []
        self.steps: list[tuple[Any, tuple[int, bool, bool] | None]] = []
        """What picks some words, and then maybe a region and how to print it."""


def fill(template: Template, op: Op, names: dict[Value, str], printer: Printer) -> None:
    results, regions = op.results, op.regions
    result = printer.result_groups(op) if results else ""
    words = [printer.indent, result]
    for value in op.operands:
        words.append(names[value])
    for region in regions:
        for block in region.blocks:
            for value in block.arguments:
                words.append(names[value])
    if op.successors:
        words += map(printer.label, op.successors)
    for key in template.symbols:
        words += map(spell_name, _path(op.attributes.get(key)))
    words += template.texts
    for pick, hole in template.steps:
        printer.pieces += pick(words)
        if hole is not None:
            printer.region(regions[hole[0]], arguments=hole[1], terminators=hole[2])


def _path(name: Any) -> tuple[str, ...]:
    return (name.value,) if type(name) is StringAttr else name.path


def nullary_template(op: Op, printer: Printer) -> Template:
    """For an op whose only name is its result's. This costs no more than printing it."""
    template, pieces = Template([]), printer.pieces
    start = len(pieces)
    printer.bare_operation(op)
    template.kind, template.texts = NULLARY, [f" = {''.join(pieces[start:])}\n"]
    del pieces[start:]
    return template


def make_template(
    op: Op, names: dict[Value, str], labels: dict[Block, str], printer: Printer
) -> Template | None:
    """None if the op takes several lines, or prints a symbol other than as `@name`."""
    values, regions, successors = [], [], [*map(_empty_double, op.successors)]
    for value in op.operands:
        values.append(Value(value.type, value.owner))
    for region in op.regions:
        regions.append(Region(*map(_empty_double, region.blocks)))
    double = type(op)(values, types_of(op.results), op.attributes, regions, successors)
    for region in regions:
        for block in region.blocks:
            values += block.arguments
    for hole, value in enumerate(values, 2):
        names[value] = f"{_MARK}{hole}{_MARK}"
    for hole, block in enumerate(successors, len(values) + 2):
        labels[block] = f"{_MARK}{hole}{_MARK}"
    symbols = _mark_symbols(double, op.likeness.symbols, len(values) + len(successors) + 2)

    start = len(printer.pieces)
    printer.write(f"{_MARK}0{_MARK}{_MARK}1{_MARK} = " if op.results else f"{_MARK}0{_MARK}")
    printer.bare_operation(double)
    printer.write("\n")
    pieces, printer.pieces[start:] = printer.pieces[start:], []
    whole = "".join(pieces)
    if whole.count("\n") > 1:
        return None
    for name in symbols:
        if whole.count(name) != 1 or f"@{name}" not in whole:
            return None

    template, end = Template(op.likeness.symbols), 0
    for stop, inner, *how in [*(printer.recorded or ()), (start + len(pieces), None)]:
        text, end = "".join(pieces[end : stop - start]), stop - start
        for name, hole in symbols.items():
            text = text.replace(name, f"{_MARK}{hole}{_MARK}")
        picks = []
        for position, word in enumerate(text.split(_MARK)):
            if position % 2:
                picks.append(int(word))
            elif word:
                template.texts.insert(0, word)
                picks.append(-len(template.texts))
        only = slice(picks[0], picks[0] + 1 or None) if picks else slice(0)
        after = None if inner is None else (regions.index(inner), how[0], how[1])
        template.steps.append((itemgetter(*picks) if picks[1:] else itemgetter(only), after))
    if len(op.results) < 2 and not (regions or successors or symbols):
        template.kind = BINARY if len(values) == 2 and picks == _BINARY_PICKS else SIMPLE
    return template


def _empty_double(block: Block) -> Block:
    return Block(types_of(block.arguments))


def _mark_symbols(double: Op, keys: list[str], first: int) -> dict[str, int]:
    """Gives each name a spelling that the op has nowhere else, and tells the hole of each."""
    holes: dict[str, int] = {}
    for key in keys:
        old = double.attributes.get(key)
        path = tuple(f"hole.{len(holes) + i}.of.template" for i in range(len(_path(old))))
        holes |= {name: first + len(holes) + i for i, name in enumerate(path)}
        new: Attribute = StringAttr(path[0]) if type(old) is StringAttr else SymbolRefAttr(path)
        double.set_attribute(key, new)
    return holes
