"""Prints IR in custom or generic form, byte for byte as mlir-opt does.

Ops that are alike differ only in names, so one of them is printed with holes for the names, and
later ones fill the holes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from gridlift.ir.attributes import quote, spell_entries, spell_name
from gridlift.ir.likeness import Likeness, likeness_of
from gridlift.ir.limits import bulk_work
from gridlift.ir.location import Source
from gridlift.ir.operation import Block, Op, Region, Value, types_of
from gridlift.ir.registry import PROPERTIES
from gridlift.ir.types import Attribute, Type, spell_list, spell_results
from gridlift.syntax.aliases import Spellings
from gridlift.syntax.format import syntax_of
from gridlift.syntax.naming import Namer
from gridlift.syntax.templates import (
    BINARY,
    NULLARY,
    SIMPLE,
    Template,
    fill,
    make_template,
    nullary_template,
)

_PATIENCE = 4
"""How many like ops are printed in the general way before a template is likely to pay."""
_MANY_SYMBOLS = 100
"""In a module with so many, almost every likeness comes again."""


def print_ir(
    op: Op,
    *,
    generic: bool = False,
    debug_info: bool = False,
    local_scope: bool = False,
    is_verified: bool = False,
    end: str = "",
) -> str:
    """The text of an op, which must be valid unless `generic` is set.

    An op that has no parent is printed as a file, with aliases unless `local_scope` is set. Any
    other is printed with the names that its values have in the nearest isolated op around it.
    `is_verified` says that the op has passed the verifier and has not changed since.
    """
    with bulk_work:
        scopes = [op, *op.ancestors()]
        scope = next((it for it in scopes if it.definition.is_isolated), scopes[-1])
        is_verified &= scope is op and op.definition.is_isolated and not op.operands
        for inner in () if is_verified else scope.walk():
            inner.likeness = likeness_of(inner, bulk_work.likenesses)
        namer = Namer(generic)
        namer.name_all(scope, may_wait=is_verified)
        for inner in () if is_verified else op.walk():
            for value in inner.operands:
                namer.values.setdefault(value, "<<UNKNOWN SSA VALUE>>")
        is_file = op.parent is None and not local_scope

        def attempt(names: dict[Attribute, str] | None) -> tuple[Spellings, list[str]]:
            spellings = Spellings(use_aliases=is_file, names=names)
            printer = Printer(namer, spellings, generic=generic, debug_info=debug_info)
            printer.print_ops([op])
            return spellings, printer.pieces

        spellings, pieces = attempt(None)
        if names := spellings.final_names():
            spellings, pieces = attempt(names)
        before, after = spellings.definitions()
        if is_file:
            source = op.location.source or Source("", "")
            hidden = source.resources.values() if spellings.hides_resources else ()
            resources = spellings.resources | dict.fromkeys(hidden)
            if resources or source.external_resources:
                from gridlift.syntax.resources import spell_resources

                after += spell_resources(resources, source.external_resources)
        pieces[0] = before + pieces[0]
        pieces.append(after + end)
        return "".join(pieces)


class Printer:
    def __init__(
        self, namer: Namer, spellings: Spellings, *, generic: bool, debug_info: bool
    ) -> None:
        self.pieces: list[str] = []
        self.write = self.pieces.append
        self.show = spellings.show
        self.note_resources = spellings.note_resources
        self.indent = ""
        self._spellings = spellings
        self._namer = namer
        self._names = namer.values
        self._labels = namer.blocks
        self._generic = generic
        self._debug_info = debug_info
        self._default_dialect = "builtin"
        self._templates: dict[str, dict[Likeness, Template | int]] = defaultdict(dict)
        """By default dialect. A likeness without a template counts down to its one try."""
        self._patience = 0 if len(namer.unnamed or ()) >= _MANY_SYMBOLS else _PATIENCE
        self.recorded: list[tuple[int, Region, bool, bool]] | None = None
        """While a template is being made: after how many pieces each region comes, and how."""

    def argument_location(self, value: Value) -> str:
        return f" {self._spellings.inline(value.location.attribute)}" if self._debug_info else ""

    def name(self, value: Value) -> str:
        return self._names[value]

    def names(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._names.__getitem__, values))

    def label(self, block: Block) -> str:
        if block in self._labels:
            return self._labels[block]
        return "^bb0" if block.parent and len(block.parent.blocks) == 1 else "^INVALIDBLOCK"

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.show, types_of(values)))

    def typed(self, values: Iterable[Value], colon: str = ": ") -> str:
        """`%a: i32, %b: f32`"""
        return ", ".join([f"{self.name(it)}{colon}{self.show(it.type)}" for it in values])

    def assignments(self, names: Sequence[Value], values: Sequence[Value]) -> str:
        pairs = zip(map(self.name, names), map(self.name, values), strict=True)
        return f"({', '.join(map(' = '.join, pairs))})"

    def result_types(self, types: Sequence[Type]) -> str:
        return spell_results(types, self.show)

    def function_type(self, inputs: Iterable[Value], results: Iterable[Value]) -> str:
        return f"({spell_list(types_of(inputs), self.show)}) -> " + self.result_types(
            types_of(results)
        )

    def symbol(self, name: str) -> str:
        return f"@{spell_name(name)}"

    def attr_dict(self, op: Op, elided: Collection[str] = (), keyword: bool = False) -> str:
        """` {a = 1}`, or nothing if no attribute is left."""
        entries = [entry for entry in op.attributes.entries if entry[0] not in elided]
        if not entries:
            return ""
        return f"{' attributes' * keyword} {spell_entries(entries, self.show)}"

    def region(self, region: Region, *, arguments: bool = True, terminators: bool = True) -> None:
        """Writes a region. The flags say if to write its entry's arguments and its terminators."""
        if self.recorded is not None:
            self.recorded.append((len(self.pieces), region, arguments, terminators))
            return
        parent, blocks = region.parent, region.blocks
        assert parent is not None
        outer_dialect, self._default_dialect = self._default_dialect, parent.default_dialect
        outer_indent = self.indent
        sources = None
        if len(blocks) > 1:
            from gridlift.ir.dominance import predecessors

            sources = predecessors(blocks)
        self.write("{\n")
        for block in blocks:
            ops = block.ops
            if sources and block is not blocks[0]:
                self._block_header(block, self._predecessor_comment(sources[block]))
            elif (arguments and block.arguments) or (not ops and self._is_generic(parent)):
                self._block_header(block, "")
            # A terminator with attributes stays, since nothing else could carry them.
            if not terminators and ops and not ops[-1].attributes.entries:
                ops = ops[:-1] if ops[-1].definition.is_terminator else ops
            self.indent = outer_indent + "  "
            self.print_ops(self._namer.name_one_by_one(ops) if ops is self._namer.unnamed else ops)
            self.indent = outer_indent
        self.write(outer_indent + "}")
        self._default_dialect = outer_dialect

    def print_ops(self, ops: Iterable[Op]) -> None:
        """Writes each op on a line of its own. This is the printer's hot loop."""
        pieces, indent, names = self.pieces, self.indent, self._names
        templates = self._templates[self._default_dialect]
        for op in ops:
            template = templates.get(op.likeness)
            if type(template) is not Template and not (template := self._learn(op, templates)):
                pieces.append(indent)
                self.operation(op)
                pieces.append("\n")
                # Only now have the op's aliases got their numbers, in the order of the text.
                templates.setdefault(op.likeness, self._patience)
            elif template.kind == BINARY:
                left, right = op.operands
                third, second, first = template.texts
                result = names[op.results[0]]
                pieces += (indent, result, first, names[left], second, names[right], third)
            elif template.kind == NULLARY:
                pieces += (indent, names[op.results[0]], template.texts[0])
            elif template.kind == SIMPLE:
                words = [indent, names[op.results[0]] if op.results else ""]
                for value in op.operands:
                    words.append(names[value])
                pieces += template.steps[0][0](words + template.texts)
            else:
                fill(template, op, names, self)

    def _learn(self, op: Op, templates: dict[Likeness, Template | int]) -> Template | None:
        """The template for an op that has none, if the time has come to make it."""
        if self._debug_info or not op.likeness.is_decisive:
            return None
        has_holes = op.operands or op.regions or op.successors or op.likeness.symbols
        if len(op.results) == 1 and not has_holes:
            nullary = nullary_template(op, self)
            if nullary.texts[0].count("\n") == 1:  # Any further line has this op's indentation.
                templates[op.likeness] = nullary
            return nullary
        # A region's aliases come before those after it, but a symbol's body is its end.
        may_hurry = not op.regions or (op.definition.is_symbol and not self._is_generic(op))
        wait = templates.get(op.likeness, self._patience if may_hurry else None)
        if type(wait) is not int:
            return None
        templates[op.likeness] = wait - 1
        if wait != 0:
            return None
        self.recorded = []
        if template := make_template(op, self._names, self._labels, self):
            templates[op.likeness] = template
        self.recorded = None
        return template

    def _is_generic(self, op: Op) -> bool:
        return self._generic or syntax_of(type(op)) is None

    def operation(self, op: Op) -> None:
        location = ""
        if self._debug_info:
            alias = self._spellings.show_late(op.location.attribute)
            location = f" loc({alias})" if alias.startswith("#") else f" {alias}"
        if op.results:
            self.write(f"{self.result_groups(op)} = ")
        self.bare_operation(op)
        self.write(location)

    def bare_operation(self, op: Op) -> None:
        """Writes an op without the names of its results, and without its location."""
        if self._generic or (syntax := syntax_of(type(op))) is None:
            self._generic_operation(op)
        else:
            dialect, _, mnemonic = op.name.partition(".")
            is_implied = dialect == self._default_dialect and "." not in mnemonic
            self.write(mnemonic if is_implied else op.name)
            syntax.print(op, self)

    def result_groups(self, op: Op) -> str:
        if len(op.results) == 1:
            return self._names[op.results[0]]
        groups = {}
        for value in op.results:
            name, _, number = self.name(value).partition("#")
            groups[name] = f"{name}:{int(number) + 1}" if number else name
        return ", ".join(groups.values())

    def _generic_operation(self, op: Op) -> None:
        self.write(f"{quote(op.name)}({self.names(op.operands)})")
        if op.successors:
            self.write(f"[{', '.join(map(self.label, op.successors))}]")
        # MLIR numbers the aliases in regions and types first, so the properties are spelled last.
        self.write("")
        gap = len(self.pieces) - 1
        for position, region in enumerate(op.regions):
            self.write(", " if position else " (")
            self.region(region)
        signature = self.function_type(op.operands, op.results)
        keys = op.definition.property_keys
        if opaque := op.attributes.get(PROPERTIES):
            self.pieces[gap] = f" <{self.show(opaque)}>"
        elif properties := [entry for entry in op.attributes.entries if entry[0] in keys]:
            self.pieces[gap] = f" <{spell_entries(properties, self.show)}>"
        attributes = self.attr_dict(op, {PROPERTIES, *keys})
        self.write(f"{')' * bool(op.regions)}{attributes} : {signature}")

    def _block_header(self, block: Block, comment: str) -> None:
        listed = []
        for it in block.arguments:
            listed.append(f"{self._names[it]}: {self.show(it.type)}{self.argument_location(it)}")
        arguments = f"({', '.join(listed)})" if listed else ""
        self.write(f"{self.indent}{self.label(block)}{arguments}:{comment}\n")

    def _predecessor_comment(self, sources: list[Block]) -> str:
        if not sources:
            return "  // no predecessors"
        count = "pred" if len(sources) == 1 else f"{len(sources)} preds"
        return f"  // {count}: {', '.join(map(self.label, sources))}"
