"""What the functions of all dialects share: the signature, its syntax, and returning."""

from __future__ import annotations

from collections.abc import Sequence

from gridlift.ir.attributes import NO_ATTRIBUTES, DictAttr
from gridlift.ir.constraints import DICT_LIST, STRING, AttrKind
from gridlift.ir.fields import AttributeField, attribute, flag, operands, optional_attribute, region
from gridlift.ir.operation import Op, Region, Value, have_types, types_of
from gridlift.ir.traits import DECIDED_BY_OUTLINE, ISOLATED, PURE, SYMBOL, TERMINATOR
from gridlift.ir.types import Attribute, FunctionType, Signature, Type
from gridlift.syntax.format import CustomOp
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer
from gridlift.syntax.scopes import Argument

SIGNATURE_KEYS = ("sym_name", "function_type", "arg_attrs", "res_attrs")


class FunctionLike(CustomOp, traits=[ISOLATED, SYMBOL, DECIDED_BY_OUTLINE]):
    sym_name = attribute(STRING)
    function_type: AttributeField[Signature] = attribute(
        AttrKind("type attribute of function type", lambda type: isinstance(type, FunctionType))
    )
    arg_attrs = optional_attribute(DICT_LIST)
    res_attrs = optional_attribute(DICT_LIST)
    body = region()

    @property
    def arguments(self) -> list[Value]:
        """The entry block's values for the function type's inputs."""
        return self.body.entry.arguments[: len(self.function_type.inputs)]

    def spell_signature(self, printer: Printer) -> str:
        signature = self.function_type
        names = self.arguments if self.body.blocks else None
        inputs = spell_parameters(printer, signature.inputs, self.arg_attrs, names)
        if getattr(signature, "is_variadic", False):
            inputs += ", ..." if inputs else "..."
        text = f"{printer.symbol(self.sym_name)}({inputs})"
        results = spell_results(printer, signature.results, self.res_attrs)
        return f"{text} -> {results}" if signature.results else text

    @property
    def is_public(self) -> bool:
        return self.attributes.get("sym_visibility") in (None, STRING.encode("public"))

    def verify(self) -> None:
        self.verify_header()
        for block in self.body.blocks:
            if isinstance(block.ops[-1], ReturnLike):
                block.ops[-1].check_against(self)

    def verify_header(self) -> None:
        signature = self.function_type
        for what, given, types in (
            ("argument", self.arg_attrs, signature.inputs),
            ("result", self.res_attrs, signature.results),
        ):
            if given is not None and len(given) != len(types):
                raise self.invalid(f"expects {len(types)} {what} attributes, got {len(given)}")
        if not self.body.blocks:
            return
        if len(self.arguments) != len(signature.inputs):
            raise self.wrong_argument_count()
        for position, (value, wanted) in enumerate(
            zip(self.arguments, signature.inputs, strict=True)
        ):
            if value.type is not wanted:
                raise self.invalid(
                    f"type of entry block argument #{position}('{value.type}') must match the "
                    f"type of the corresponding argument in function signature('{wanted}')"
                )

    def print_body(self, printer: Printer) -> None:
        if self.body.blocks:
            printer.write(" ")
            printer.region(self.body, arguments=False)

    def wrong_argument_count(self) -> Exception:
        count = len(self.function_type.inputs)
        return self.invalid(f"entry block must have {count} arguments to match function signature")


class YieldLike(Op, traits=[TERMINATOR, PURE]):
    """Hands values to the op around it."""

    values = operands()
    format = "attr-dict ($values^ `:` type($values))?"


class ReturnLike(YieldLike):
    def check_against(self, function: FunctionLike) -> None:
        wanted = function.function_type.results
        if have_types(self.operands, wanted):
            return
        name = function.sym_name
        if len(self.operands) != len(wanted):
            raise self.invalid(
                f"has {len(self.operands)} operands, but enclosing function (@{name}) "
                f"returns {len(wanted)}"
            )
        for position, (found, type) in enumerate(zip(types_of(self.operands), wanted, strict=True)):
            if found is not type:
                raise self.error(
                    f"type of return operand {position} ('{found}') doesn't match function "
                    f"result type ('{type}') in function @{name}"
                )


class CallLike(Op):
    """Calls the function `callee` of the same symbol table."""

    arg_attrs = optional_attribute(DICT_LIST)
    res_attrs = optional_attribute(DICT_LIST)
    no_inline = flag()

    def check_signature(self, arguments: Sequence[Value], signature: Signature) -> None:
        if have_types(arguments, signature.inputs) and have_types(self.results, signature.results):
            return
        for what, found, wanted in (
            ("operand", types_of(arguments), signature.inputs),
            ("result", types_of(self.results), signature.results),
        ):
            if len(found) != len(wanted):
                raise self.invalid(f"incorrect number of {what}s for callee")
            for position, (given, type) in enumerate(zip(found, wanted, strict=True)):
                if given is not type:
                    raise self.invalid(
                        f"{what} type mismatch: expected {what} type '{type}', "
                        f"but provided '{given}' for {what} number {position}"
                    )


class Parameters:
    """A parenthesized list of `%name: type {attributes}`, in which names may be left out."""

    def __init__(self, parser: Parser, *, may_be_variadic: bool = False) -> None:
        self.is_variadic = False
        self._may_be_variadic = may_be_variadic
        self.named: list[Argument] = []
        self.types: list[Type] = []
        self._attributes: list[DictAttr] = []
        start = parser.position
        parser.delimited("()", lambda: self._parse_one(parser))
        if 0 < len(self.named) < len(self.types):
            raise parser.error("either all arguments have names, or none has", start)

    def _parse_one(self, parser: Parser) -> None:
        if self.is_variadic:
            raise parser.error("variadic arguments must be in the end of the argument list")
        if self._may_be_variadic and parser.accept("..."):
            self.is_variadic = True
            return
        name = parser.definition_name() if parser.at("%") else None
        self.types.append(parser.colon_type() if name else parser.type())
        if name:
            self.named.append((name, self.types[-1]))
        self._attributes.append(DictAttr.of(parser.attr_dict()))
        parser.argument_location(name)

    @property
    def attributes(self) -> Attribute | None:
        is_empty = all(entry is NO_ATTRIBUTES for entry in self._attributes)
        return None if is_empty else DICT_LIST.encode(self._attributes)


class ParsedSignature:
    """`(arguments) -> results`, each with its attributes."""

    def __init__(self, parser: Parser, *, may_be_variadic: bool = False) -> None:
        self.inputs = Parameters(parser, may_be_variadic=may_be_variadic)
        self.results: list[Type] = []
        found = {"arg_attrs": self.inputs.attributes}
        if parser.accept("->"):
            if parser.at("("):
                listed = Parameters(parser)
                self.results, found["res_attrs"] = listed.types, listed.attributes
            else:
                self.results = [parser.type()]
        self.attributes = {key: value for key, value in found.items() if value is not None}
        """Only those that are written here, since the op's dictionary may hold the others."""


def parse_signature(parser: Parser) -> tuple[list[Argument], dict[str, Attribute | None]]:
    """`@name(arguments) -> results`, as the named arguments and the function's attributes."""
    name, parsed = STRING.encode(parser.symbol_name()), ParsedSignature(parser)
    type = FunctionType(tuple(parsed.inputs.types), tuple(parsed.results))
    return parsed.inputs.named, {**parsed.attributes, "sym_name": name, "function_type": type}


def parse_function_body(parser: Parser, arguments: Sequence[Argument]) -> Region:
    """A region, or else the empty one of a declaration."""
    if not parser.at_brace():
        return Region()
    start, body = parser.position, parser.region(arguments)
    if not body.blocks:
        raise parser.error("expected non-empty function body", start)
    return body


def spell_results(
    printer: Printer, types: Sequence[Type], attributes: Sequence[DictAttr] | None
) -> str:
    if attributes and any(entry.entries for entry in attributes):
        return f"({spell_parameters(printer, types, attributes)})"
    return printer.result_types(types)


def spell_parameters(
    printer: Printer,
    types: Sequence[Type],
    attributes: Sequence[DictAttr] | None,
    values: Sequence[Value] | None = None,
    are_buffers: bool = False,
) -> str:
    parts = []
    for position, type in enumerate(types):
        extra = attributes[position] if attributes and position < len(attributes) else NO_ATTRIBUTES
        text = printer.show(type) + (f" {printer.show(extra)}" if extra.entries else "")
        if values and are_buffers:
            text = f"{printer.name(values[position])} : {text}"
        elif values:
            value = values[position]
            text = f"{printer.name(value)}: {text}{printer.argument_location(value)}"
        parts.append(text)
    return ", ".join(parts)
