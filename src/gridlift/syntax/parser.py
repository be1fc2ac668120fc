"""The general parser of ops, blocks, regions and whole files."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gridlift.errors import Error, Place, did_you_mean
from gridlift.ir.attributes import NO_ATTRIBUTES, DictAttr
from gridlift.ir.fields import ONE
from gridlift.ir.limits import bulk_work
from gridlift.ir.location import ArgumentLocation, FileLoc, Location, LocationAttr, Source
from gridlift.ir.operation import DECLARED_OPS, Block, Op, Region, Value, blank_op
from gridlift.ir.registry import (
    COMPLETE_DIALECTS,
    PROPERTIES,
    UPSTREAM_DIALECTS,
    OpaqueOp,
    declared_names,
    declared_op,
    op_class,
)
from gridlift.ir.types import Attribute
from gridlift.ir.verifier import verify
from gridlift.syntax import older
from gridlift.syntax.format import syntax_of
from gridlift.syntax.scanner import rare_token
from gridlift.syntax.scopes import Argument, ScopeParser, Use

SHORT_FILE = 8000
"""In fewer characters, too few ops repeat for the short cuts of `reader` to pay."""

_location_alias = rare_token(r"#[\w$\-]++(?=\s*+\))")


def parse_module(source: Source, *, allow_unregistered: bool = False) -> Op:
    """Parses and verifies a file. Top-level ops are wrapped in a module."""
    if source.text.startswith("ML\udcefR"):
        raise Error(
            "this is MLIR bytecode, which gridlift does not read; convert it to text with: "
            "mlir-opt FILE -o FILE.mlir",
            Place(source.name, 1, 1),
        )
    with bulk_work:
        if len(source.text) < SHORT_FILE:
            return Parser(source, allow_unregistered).verified_file()
        from gridlift.syntax.reader import Reader

        return Reader(source, allow_unregistered).verified_file()


class Parser(ScopeParser):
    def __init__(self, source: Source, allow_unregistered: bool) -> None:
        super().__init__(source, allow_unregistered)
        self.is_repeatable = True
        """Cleared by syntax whose meaning depends on which of its value names are equal."""
        self._default_dialect = "builtin"
        self.result_names = 0
        """How many results the op that is being read has names for."""
        self._op = ("", 0)
        self._start = 0
        """Where the text of the op that is being read begins."""
        self._late_locations: list[tuple[Op | Value, str, int]] = []
        """An op or argument, its location's alias, and an offset just past that alias."""

    def verified_file(self) -> Op:
        module = self.file()
        verify(module)
        return module

    def file(self) -> Op:
        block = Block()
        while self.position < len(self.text):
            if self.at(("#", "!")):
                self.alias_definition()
            elif self.at("{-#"):
                from gridlift.syntax.resources import parse_resources

                parse_resources(self)
            elif self._at_end_of_ops():
                self._operation()  # This says what is wrong.
            else:
                self._ops(block)
        self.check_all_defined()
        self.check_labels()
        self.resolve_locations()
        module = op_class("builtin.module")
        if len(block.ops) == 1 and type(block.ops[0]) is module:
            block.ops[0].parent = None
            return block.ops[0]
        whole = Location(self.source, written=FileLoc(self.source.name, 0, 0))
        return module(regions=[Region(block)], location=whole)

    def resolve_locations(self) -> None:
        for holder, alias, end in self._late_locations:
            written = self.aliases.get(alias)
            if not isinstance(written, LocationAttr):
                offset = self.text.rindex(alias, 0, end)
                raise self.error("operation location alias was never defined", offset)
            if isinstance(holder, Op):
                holder._written = written
            else:
                holder.location = holder.location._replace(written=written)

    def op_error(self, complaint: str, offset: int | None = None) -> Error:
        """An error in the custom syntax that is being read; by default at the op's name."""
        name, start = self._op
        return self.error(f"custom op '{name}' {complaint}", start if offset is None else offset)

    def region(self, arguments: Sequence[Argument] = ()) -> Region:
        """A region in braces. `arguments` are those of its entry block, if the op named them."""
        self.expect("{")
        region = self._blocks(arguments)
        self.expect("}")
        return region

    def region_with_block(self) -> Region:
        """A region in which `{}` stands for one empty block."""
        region = self.region()
        if not region.blocks:
            region.append(Block())
        return region

    def body(self, terminator: str, arguments: Sequence[Argument] = ()) -> Region:
        """A region whose last op, if it is a terminator with no operands, may be left out."""
        region = self.region(arguments)
        self._terminate(region, terminator, self._start)
        return region

    def argument(self) -> Argument:
        name, type = self.definition_name(), self.colon_type()
        self.argument_location(name)
        return name, type

    def argument_location(self, name: Use | None) -> None:
        written = self._trailing_location()
        if written is not None and name is not None:
            self.argument_locations[name[1]] = written

    def argument_name(self) -> Use:
        """The name of an argument whose type is not written, and any location after it."""
        self.argument_location(name := self.definition_name())
        return name

    def assignments(self, new_name: Callable[[], Use] | None = None) -> tuple[list[Use], list[Use]]:
        """`(%a = %x, %b = %y)`, as the new names and the values that they start from."""

        def assignment() -> tuple[Use, Use]:
            name = (new_name or self.argument_name)()
            self.expect("=")
            return name, self.use()

        pairs = self.delimited("()", assignment)
        return [name for name, _ in pairs], [value for _, value in pairs]

    def _trailing_location(self) -> LocationAttr | Use | None:
        """A location, or an alias that may be defined further down."""
        if not self.accept_keyword("loc"):
            return None
        self.expect("(")
        start, alias = self.position, self.take(_location_alias)
        self.is_repeatable &= alias is not None
        written = self.location() if alias is None else (alias, start)
        self.expect(")")
        return written

    def _locate(self, holder: Op | Value, offset: int, written: LocationAttr | Use | None) -> None:
        if isinstance(written, tuple):
            self._late_locations.append((holder, written[0], written[1] + len(written[0])))
            written = None
        holder.location = (Location if isinstance(holder, Op) else ArgumentLocation)(
            self.source, offset, written
        )

    def _terminate(self, region: Region, terminator: str, offset: int) -> Op | None:
        """Adds the terminator, and gives it, if the region lacks one."""
        block = region.blocks[-1] if region.blocks else region.append(Block())
        if block.ops and block.ops[-1].definition.is_terminator:
            return None
        cls = DECLARED_OPS.get(terminator) or op_class(terminator)
        op = block.append(blank_op(cls, NO_ATTRIBUTES, self.source, offset, None))
        for field in cls.definition.parts["regions"]:
            if field.arity is ONE:
                op.regions += (Region(Block()),)
                op.regions[-1].parent = op
        return op

    def _blocks(self, arguments: Sequence[Argument], shift: int = 0) -> Region:
        """What is between a region's braces. The arguments' offsets count from `shift`."""
        self.enter()
        outer_labels, self._labels = self._labels, None
        values, outer_values = self.values, len(self.values)
        region, block = Region(), Block()
        if arguments:
            self._define_arguments(block, arguments, shift)
        self._ops(block)
        if arguments or block.ops:
            block.parent = region
            region.blocks.append(block)
        if self.text[self.position : self.position + 1] != "}":
            if arguments and not block.ops and self.at("^"):
                raise self.error("invalid block name in region with named arguments")
            self._labelled_blocks(region)
        if self._labels is not None:
            self.check_labels()
        if outer_values:
            for _ in range(len(values) - outer_values):
                values.popitem()
        else:
            values.clear()
        self._labels = outer_labels
        self._depth -= 1
        return region

    def _labelled_blocks(self, region: Region) -> None:
        while self.at("^"):
            block = region.append(self.define_label())
            self._define_arguments(block, self._block_arguments() if self.at("(") else ())
            self.expect(":")
            self._ops(block)
        if self.position == len(self.text):
            raise self.expected("'}' to end the region")
        if not self.at("}"):
            raise self.expected("operation name in quotes")

    def _block_arguments(self) -> list[Argument]:
        return self.delimited("()", self.argument)

    def _define_arguments(self, block: Block, named: Sequence[Argument], shift: int = 0) -> None:
        values, source, arguments = self.values, self.source, block.arguments
        for (name, offset), type in named:
            value = Value(type, block)
            if name in values or name in self.forward:
                value = self.define((name, offset + shift), value)
            values[name] = value
            value._location = source, offset + shift, None
            arguments.append(value)
        if locations := self.argument_locations:
            for value, ((_, offset), _) in zip(arguments, named, strict=True):
                if offset + shift in locations:
                    self._locate(value, offset + shift, locations[offset + shift])

    def _at_end_of_ops(self) -> bool:
        return self.at(("}", "^", "#", "!", "{-#")) or self.position == len(self.text)

    def _ops(self, block: Block) -> None:
        while not self._at_end_of_ops():
            block.append(self._operation())

    def _operation(self) -> Op:
        start = self.position
        names = self.comma_list(self._result_group) if self.at("%") else []
        if names:
            self.expect("=")
        count = 0
        for _, size in names:
            count += size
        outer, self._start, self.result_names = self._start, start, count
        op = self._generic_operation() if self.at('"') else self._custom_operation()
        self._start = outer
        if (written := self._trailing_location()) is None:
            op._source, op._offset, op._written = self.source, start, None
        else:
            self._locate(op, start, written)
        if names:
            if not op.results:
                raise self.error("cannot name an operation with no results", start)
            if count != len(op.results):
                provided = f"{len(op.results)} results but was provided {count} to bind"
                raise self.error(f"operation defines {provided}", start)
            uses = []
            for (name, offset), size in names:
                uses.append((name, offset))
                for number in range(1, size):
                    uses.append((f"{name}#{number}", offset))
            op.results = tuple(map(self.define, uses, op.results))
        return op

    def _result_group(self) -> tuple[Use, int]:
        name = self.definition_name()
        size = self.integer() if self.accept(":") else 1
        if size < 1:
            raise self.error("expected named operation to have at least 1 result", name[1])
        return name, size

    def _custom_operation(self) -> Op:
        start = self.position
        name = self.keyword("operation name in quotes")
        outer = self._default_dialect
        cls = declared_op(name if "." in name else f"{outer}.{name}")
        if cls is None:
            raise self._unknown_op(name, start)
        if (syntax := syntax_of(cls)) is None:
            raise self.error(
                f"'{name}' has no custom assembly form; write it in generic form", start
            )
        around, self._op = self._op, (cls.name, start)
        self._default_dialect = cls.default_dialect
        op = syntax.parse(self)
        self._default_dialect, self._op = outer, around
        return op

    def _unknown_op(self, name: str, offset: int) -> Error:
        if old := older.op(name):
            return self.error(f"custom op '{name}' is unknown: {old}", offset)
        dialect = name.partition(".")[0]
        is_foreign = dialect in UPSTREAM_DIALECTS - COMPLETE_DIALECTS
        hint = ("" if is_foreign else did_you_mean(name, declared_names())) or "."
        return self.error(
            f"custom op '{name}' is unknown{hint} Ops that gridlift does not model can be read "
            "in generic form (mlir-opt --mlir-print-op-generic)",
            offset,
        )

    def _generic_operation(self) -> Op:
        start = self.position
        name = self.string()
        if not name:
            raise self.error("empty operation name is invalid", start)
        if "\0" in name:
            raise self.error("null character not allowed in operation name", start)
        if name.startswith(("std.", "loop.")) and not self.allow_unregistered and older.op(name):
            raise self._unknown_op(name, start)
        self.check_dialect(name, "operation being", start)
        cls = op_class(name)
        is_complete = name.partition(".")[0] in COMPLETE_DIALECTS
        if issubclass(cls, OpaqueOp) and (
            is_complete or (name.startswith("llvm.") and older.op(name))
        ):
            unknown = f"unregistered operation '{name}'{did_you_mean(name, declared_names())}"
            raise self.error(older.op(name) or unknown, start)
        uses = self.delimited("()", self.use)
        successors = self.delimited("[]", self.successor) if self.at("[") else []
        properties = None
        if self.accept("<"):
            properties = self.attribute()
            self.expect(">")
        regions = self.delimited("()", self.region) if self.at("(") else []
        attributes: dict[str, Attribute] = self.attr_dict()
        self.expect(":")
        signature = self.function_type()
        if properties is not None and issubclass(cls, OpaqueOp):
            attributes[PROPERTIES] = properties
        elif isinstance(properties, DictAttr):
            attributes.update(properties.entries)
        elif properties is not None:
            raise self.error(f"the properties of '{name}' must be a dictionary", start)
        for key in () if issubclass(cls, OpaqueOp) else attributes:
            if hint := older.attribute(name, key):
                raise self.error(hint, start)
        operands = self.resolve_all(uses, list(signature.inputs))
        complete = cls.definition.complete(attributes)
        return cls(operands, signature.results, complete, regions, successors)
