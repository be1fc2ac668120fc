"""The types, attributes and syntax that the gpu ops share."""

from __future__ import annotations

from collections.abc import Sequence

from gridlift.dialects.function_like import Parameters, spell_parameters
from gridlift.ir.attributes import DictAttr, Enum, EnumAttr, IntegerAttr
from gridlift.ir.constraints import I32_LIST, exactly
from gridlift.ir.fields import operands, optional_result
from gridlift.ir.hints import Self
from gridlift.ir.operation import Op, Value, types_of
from gridlift.ir.types import Attribute, MemRefType
from gridlift.syntax.elements import Directive, Parsed
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer
from gridlift.syntax.scopes import Use
from gridlift.syntax.type_parser import plain_type

AXES = ("x", "y", "z")
SUBGROUP_SIZE = 32
# CUDA's limits, which hold on every device.
MOST_THREADS = 1024
BLOCK_LIMITS = (1024, 1024, 64)
GRID_LIMITS = (2**31 - 1, 65535, 65535)
CONTAINER_MODULE = "gpu.container_module"
ADDRESS_SPACE = Enum("gpu.address_space", "global workgroup private")
WORKGROUP = ADDRESS_SPACE("workgroup")
TOKEN_TYPE = plain_type("gpu.async.token")
TOKEN = exactly(TOKEN_TYPE, "async token type")

_NUMBERED_SPACES = {1: "global", 3: "workgroup", 5: "private"}


def address_space(space: Attribute | None) -> str | None:
    """A memory space as `global`, `workgroup` or `private`; None if it is none of these."""
    if isinstance(space, EnumAttr) and space.enum == ADDRESS_SPACE.name:
        return space.cases[0]
    return _NUMBERED_SPACES.get(space.value) if isinstance(space, IntegerAttr) else None


class AsyncOp(Op):
    """An op that waits for tokens, and gives one if it is marked `async`."""

    dependencies = operands(TOKEN)

    def with_dependencies(self, dependencies: Sequence[Value], *, is_async: bool) -> Self:
        """A copy, which takes over the regions, with other dependencies and maybe with a token."""
        groups = [
            list(dependencies),
            *(it.all(self) for it in self.definition.parts["operands"][1:]),
        ]
        types = types_of(self.results)[: -1 if self.token else None] + [TOKEN_TYPE] * is_async
        attributes: dict[str, Attribute | None] = dict(self.attributes.entries)
        if "resultSegmentSizes" in self.definition.property_keys:
            attributes["resultSegmentSizes"] = I32_LIST.encode(
                [len(types) - is_async, int(is_async)]
            )
        values = [value for group in groups for value in group]
        complete = self.definition.complete(attributes, groups)
        return type(self)(values, types, complete, self.regions, location=self.location)

    @property
    def token(self) -> Value | None:
        return self.results[-1] if self.results and self.results[-1].type is TOKEN_TYPE else None


class TokenOnlyOp(AsyncOp):
    async_token = optional_result(TOKEN)


def parse_async(parser: Parser) -> tuple[bool, list[Use]]:
    start, is_async = parser.position, parser.accept_keyword("async")
    if is_async and not parser.result_names:
        raise parser.op_error("needs to be named when marked 'async'", start)
    return is_async, parser.delimited("[]", parser.use) if parser.at("[") else []


def spell_async(printer: Printer, op: AsyncOp) -> str:
    waits = [f"[{printer.names(op.dependencies)}]"] if op.dependencies else []
    return " ".join(["async"] * bool(op.token) + waits)


class AsyncDependencies(Directive):
    def parse(self, parser: Parser, parsed: Parsed) -> None:
        is_async, parsed.parts["dependencies"] = parse_async(parser)
        if is_async:
            parsed.types["async_token"] = TOKEN_TYPE

    def spell(self, printer: Printer, op: Op) -> str:
        assert isinstance(op, AsyncOp)
        return spell_async(printer, op)


def parse_attributions(parser: Parser, space: str) -> Parameters | None:
    start = parser.position
    if not parser.accept_keyword(space):
        return None
    buffers = Parameters(parser)
    if len(buffers.named) != len(buffers.types):
        raise parser.error("expected a name for each attribution", start)
    return buffers


def spell_attributions(
    printer: Printer, space: str, buffers: list[Value], attributes: Sequence[DictAttr] | None = None
) -> str:
    listed = spell_parameters(printer, types_of(buffers), attributes, buffers, are_buffers=True)
    return f" {space}({listed})" if buffers else ""


def check_attributions(op: Op, space: str, buffers: list[Value]) -> None:
    for buffer in buffers:
        if not isinstance(buffer.type, MemRefType):
            raise op.invalid("expected memref type in attribution")
        if address_space(buffer.type.space) not in (None, space):
            raise op.invalid(f"expected memory space {space} in attribution")
