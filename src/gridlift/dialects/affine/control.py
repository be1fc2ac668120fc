"""The affine loops and conditions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

from gridlift.dialects.affine.maps import (
    MAP,
    InlineMap,
    check_inputs,
    parse_application,
    parse_inputs,
    spell_application,
    spell_inline,
)
from gridlift.dialects.function_like import YieldLike
from gridlift.dialects.memref.atomics import ATOMIC_KIND
from gridlift.dialects.structured import ForLike, IfLike, check_blocks, check_yields
from gridlift.ir.affine import AffineMap, Constant, Expr, IntegerSet, Symbol
from gridlift.ir.constraints import I64_ARRAY, INDEX, INDEX_ATTR, AttrKind, array_of, kind_of
from gridlift.ir.elements import DenseElementsAttr
from gridlift.ir.fields import attribute, operands, region, results
from gridlift.ir.hints import Self
from gridlift.ir.operation import Value, types_of
from gridlift.ir.traits import RECURSIVE_EFFECTS, EndsWith
from gridlift.ir.types import TensorType, i32, index
from gridlift.syntax.format import CustomOp
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer

_SYMBOL_IDENTITY = AffineMap(0, 1, (Symbol(0),))
_GROUPS = AttrKind[Sequence[int]](
    "32-bit signless integer elements attribute",
    lambda it: isinstance(it, DenseElementsAttr) and it.element is i32 and len(it.shape) == 1,
    lambda it: it.values() if it.shape[0] <= 1 << 16 else (),
    lambda sizes: DenseElementsAttr.of(TensorType((len(sizes),), i32), sizes),
)


class YieldOp(YieldLike, name="affine.yield"):
    """Ends a region and gives its values."""


class ForOp(ForLike, name="affine.for", traits=[EndsWith("affine.yield")]):
    """Counts from the greatest lower bound while below the least upper bound."""

    lower_inputs, upper_inputs, inits = operands(INDEX), operands(INDEX), operands()
    lower, upper = attribute(MAP, "lowerBoundMap"), attribute(MAP, "upperBoundMap")
    step = attribute(INDEX_ATTR)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.argument_name()
        parser.expect("=")
        lower, lower_inputs = cls._parse_bound(parser, "max")
        parser.expect_keyword("to")
        upper, upper_inputs = cls._parse_bound(parser, "min")
        step = parser.integer() if parser.accept_keyword("step") else 1
        carried, inits = cls.parse_carried(parser)
        op = cls.build(
            lower=lower,
            lower_inputs=lower_inputs,
            upper=upper,
            upper_inputs=upper_inputs,
            step=step,
            inits=inits,
            outputs=types_of(inits),
            body=parser.body("affine.yield", [(counter, index), *carried]),
        )
        op.attributes = op.attributes.updated(parser.attr_dict())
        return op

    @staticmethod
    def _parse_bound(parser: Parser, prefix: str) -> tuple[AffineMap, list[Value]]:
        start, has_prefix = parser.position, parser.accept_keyword(prefix)
        if parser.at("%"):
            return _SYMBOL_IDENTITY, [parser.resolve(parser.use(), index)]
        if not parser.at(("#", "affine_map")):
            return AffineMap(0, 0, (Constant(parser.integer()),)), []
        map, inputs = parse_application(parser)
        if len(map.results) > 1 and not has_prefix:
            raise parser.error(
                f"a loop bound with multiple results requires '{prefix}' prefix", start
            )
        return map, inputs

    def print(self, printer: Printer) -> None:
        def bound(prefix: str, map: AffineMap, inputs: list[Value]) -> str:
            if map is _SYMBOL_IDENTITY:
                return printer.name(inputs[0])
            if len(map.results) > 1:
                return f"{prefix} {spell_application(printer, map, inputs)}"
            return spell_application(printer, map, inputs) if inputs else str(map.results[0])

        counter = self.body.entry.arguments[0]
        printer.write(
            f" {printer.name(counter)}{printer.argument_location(counter)}"
            f" = {bound('max', self.lower, self.lower_inputs)}"
            f" to {bound('min', self.upper, self.upper_inputs)}"
            f"{f' step {self.step}' * (self.step != 1)}{self.spell_carried(printer, self.inits)} "
        )
        printer.region(self.body, arguments=False, terminators=bool(self.results))
        printer.write(printer.attr_dict(self, self.definition.property_keys))

    def verify(self) -> None:
        check_inputs(self, self.lower, self.lower_inputs)
        check_inputs(self, self.upper, self.upper_inputs)
        if not self.lower.results or not self.upper.results:
            raise self.invalid("expected each bound's map to have at least one result")
        if self.step <= 0:
            raise self.invalid("expected step to be a positive integer")
        self.check_loop(index, self.inits)


class IfOp(IfLike, name="affine.if", traits=[EndsWith("affine.yield")]):
    """Runs one of two regions, by whether a point is in an integer set."""

    condition = attribute(kind_of(IntegerSet, "IntegerSet attribute"))
    inputs = operands(INDEX)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, condition = parser.position, parser.attribute()
        if not isinstance(condition, IntegerSet):
            raise parser.error("expected an integer set", start)
        inputs = parse_inputs(parser, condition)
        types, branches = parser.optional_arrow_types(), cls.parse_branches(parser)
        attributes = cls.definition.complete({**parser.attr_dict(), "condition": condition})
        return cls(inputs, types, attributes, branches)

    def print(self, printer: Printer) -> None:
        types = f"-> {printer.result_types(types_of(self.results))} " if self.results else ""
        printer.write(f" {spell_application(printer, self.condition, self.operands)} {types}")
        self.print_branches(printer, ["condition"])

    def verify(self) -> None:
        check_inputs(self, self.condition, self.operands)
        super().verify()


class ParallelOp(
    CustomOp, name="affine.parallel", traits=[RECURSIVE_EFFECTS, EndsWith("affine.yield")]
):
    """A nest of loops whose iterations may run in any order, and whose yields are combined."""

    inputs = operands(INDEX)
    lower, upper = attribute(MAP, "lowerBoundsMap"), attribute(MAP, "upperBoundsMap")
    lower_groups = attribute(_GROUPS, "lowerBoundsGroups")
    upper_groups = attribute(_GROUPS, "upperBoundsGroups")
    steps = attribute(I64_ARRAY)
    reductions = attribute(array_of(ATOMIC_KIND, "Reduction ops"))
    outputs = results()
    body = region()

    def sides(self) -> list[tuple[AffineMap, list[Value], list[slice]]]:
        """For the lower and the upper bounds: the map, its inputs, and each loop's results."""
        count = self.lower.inputs
        return [
            (map, inputs, [slice(*ends) for ends in pairwise([0, *accumulate(groups)])])
            for map, inputs, groups in (
                (self.lower, self.operands[:count], self.lower_groups),
                (self.upper, self.operands[count:], self.upper_groups),
            )
        ]

    @staticmethod
    def _parse_side(parser: Parser, word: str) -> tuple[AffineMap, list[Value], list[int]]:
        inline = InlineMap(parser)

        def group() -> list[Expr]:
            if parser.accept_keyword(word):
                return parser.delimited("()", inline.expression)
            return [inline.expression()]

        groups = parser.delimited("()", group)
        return *inline.finish([it for group in groups for it in group]), list(map(len, groups))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def reduction() -> str:
            parser.expect('"')
            kind = parser.one_of(ATOMIC_KIND.keywords)
            parser.expect('"')
            return kind

        counters = parser.delimited("()", parser.argument_name)
        parser.expect("=")
        lower, lower_inputs, lower_groups = cls._parse_side(parser, "max")
        parser.expect_keyword("to")
        upper, upper_inputs, upper_groups = cls._parse_side(parser, "min")
        has_steps = parser.accept_keyword("step")
        op = cls.build(
            inputs=lower_inputs + upper_inputs,
            lower=lower,
            upper=upper,
            lower_groups=lower_groups,
            upper_groups=upper_groups,
            steps=parser.delimited("()", parser.integer) if has_steps else [1] * len(counters),
            reductions=parser.delimited("()", reduction) if parser.accept_keyword("reduce") else [],
            outputs=parser.optional_arrow_types(),
            body=parser.body("affine.yield", [(counter, index) for counter in counters]),
        )
        op.attributes = op.attributes.updated(parser.attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        sides = []
        for word, (map, inputs, groups) in zip(("max", "min"), self.sides(), strict=True):
            bounds = [spell_inline(printer, map, inputs)[group] for group in groups]
            sides.append(
                ", ".join(f"{word}({', '.join(it)})" if it[1:] else it[0] for it in bounds)
            )
        printer.write(
            " ({}) = ({}) to ({}) ".format(printer.names(self.body.entry.arguments), *sides)
        )
        if set(self.steps) - {1}:
            printer.write(f"step ({', '.join(str(step) for step in self.steps)}) ")
        if self.results:
            kinds = ", ".join(f'"{kind}"' for kind in self.reductions)
            printer.write(f"reduce ({kinds}) -> ({printer.types(self.results)}) ")
        printer.region(self.body, arguments=False, terminators=bool(self.results))
        printer.write(printer.attr_dict(self, self.definition.property_keys))

    def verify(self) -> None:
        check_blocks(self, self.body)
        rank = len(self.steps)
        if types_of(self.body.entry.arguments) != [index] * rank or min(self.steps, default=1) < 1:
            raise self.invalid("needs an index argument and a positive step for each loop")
        for map, inputs, groups in self.sides():
            check_inputs(self, map, inputs)
            is_whole = sum(it.stop - it.start for it in groups) == len(map.results)
            if len(groups) != rank or not is_whole or any(it.start >= it.stop for it in groups):
                raise self.invalid("needs a group of lower and of upper bounds for each loop")
        if len(self.reductions) != len(self.results):
            raise self.invalid("a reduction must be specified for each output")
        check_yields(self, self.body)
