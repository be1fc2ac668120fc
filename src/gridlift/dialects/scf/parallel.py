"""The loops whose iterations may run in any order."""

from __future__ import annotations

from gridlift.dialects.arith import constant_integer
from gridlift.dialects.mixed_list import check_mixed, mixed, parse_mixed, spell_mixed
from gridlift.dialects.structured import ForLike, check_blocks, check_flow, check_yields
from gridlift.ir.constraints import ANY_ATTR, I64_LIST, INDEX, array_of, instance_of
from gridlift.ir.fields import (
    attribute,
    operand,
    operands,
    optional_attribute,
    region,
    regions,
    results,
)
from gridlift.ir.hints import Self
from gridlift.ir.operation import Op, Value, types_of
from gridlift.ir.traits import (
    GRAPH,
    PURE,
    RECURSIVE_EFFECTS,
    SINGLE_BLOCK,
    TERMINATOR,
    EndsWith,
    HasParent,
)
from gridlift.ir.types import TensorType, index
from gridlift.syntax.format import CustomOp
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer


class ParallelOp(CustomOp, name="scf.parallel", traits=[RECURSIVE_EFFECTS, EndsWith("scf.reduce")]):
    """A nest of loops whose iterations may run in any order."""

    lower, upper, steps, inits = operands(INDEX), operands(INDEX), operands(INDEX), operands()
    outputs = results()
    body = region()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counters = parser.delimited("()", parser.argument_name)
        parser.expect("=")
        groups = [parser.resolve_all(parser.delimited("()", parser.use), index)]
        for word in ("to", "step"):
            parser.expect_keyword(word)
            groups.append(parser.resolve_all(parser.delimited("()", parser.use), index))
        inits = parser.delimited("()", parser.use) if parser.accept_keyword("init") else []
        types = parser.optional_arrow_types()
        groups.append(parser.resolve_all(inits, types))
        body = parser.body("scf.reduce", [(counter, index) for counter in counters])
        attributes = cls.definition.complete(parser.attr_dict(), groups)
        return cls([value for group in groups for value in group], types, attributes, [body])

    def print(self, printer: Printer) -> None:
        groups = (self.body.entry.arguments, self.lower, self.upper, self.steps)
        printer.write(" ({}) = ({}) to ({}) step ({}) ".format(*map(printer.names, groups)))
        if self.results:
            types = printer.result_types(types_of(self.results))
            printer.write(f"init ({printer.names(self.inits)}) -> {types} ")
        printer.region(self.body, arguments=False)
        printer.write(printer.attr_dict(self, self.definition.property_keys))

    def verify(self) -> None:
        check_blocks(self, self.body)
        if not 0 < len(self.steps) == len(self.lower) == len(self.upper):
            raise self.invalid("needs as many lower bounds as upper bounds and steps, at least one")
        if any((size := constant_integer(step)) is not None and size <= 0 for step in self.steps):
            raise self.invalid("constant step operand must be positive")
        check_flow(self, "induction variables", self.body.entry.arguments, "steps", self.steps)
        check_flow(self, "initial values", self.inits, "results", self.results)
        check_yields(self, self.body)


class ReduceOp(
    Op,
    name="scf.reduce",
    traits=[RECURSIVE_EFFECTS, TERMINATOR, SINGLE_BLOCK, HasParent("scf.parallel")],
):
    """Ends an iteration of a parallel loop, and combines its values with the other iterations'."""

    values, reductions = operands(), regions()
    format = "(`(` $values^ `:` type($values) `)`)? $reductions attr-dict"

    def verify(self) -> None:
        check_blocks(self, *self.regions)
        if len(self.values) != len(self.regions):
            raise self.invalid("expects one reduction region for each operand")
        for value, reduction in zip(self.values, self.regions, strict=True):
            block = reduction.entry
            if not isinstance(block.ops[-1], ReduceReturnOp):
                raise self.invalid("reduction bodies must be terminated with 'scf.reduce.return'")
            check_flow(self, "reduction arguments", block.arguments, "operand", [value, value])
            check_flow(self, "reduced values", block.ops[-1].operands, "operand", [value])


class ReduceReturnOp(
    Op, name="scf.reduce.return", traits=[PURE, TERMINATOR, HasParent("scf.reduce")]
):
    """Gives the combination of a reduction's two arguments."""

    value = operand()
    format = "$value attr-dict `:` type($value)"


class ForallOp(
    CustomOp, name="scf.forall", traits=[RECURSIVE_EFFECTS, EndsWith("scf.forall.in_parallel")]
):
    """A nest of parallel loops, each of which `mapping` may assign to a kind of processor."""

    dynamic_lower, dynamic_upper, dynamic_steps = (operands(INDEX) for _ in range(3))
    shared = operands(instance_of("ranked tensor of any type values", TensorType))
    static_lower = attribute(I64_LIST, "staticLowerBound")
    static_upper = attribute(I64_LIST, "staticUpperBound")
    static_steps = attribute(I64_LIST, "staticStep")
    mapping = optional_attribute(array_of(ANY_ATTR, "Device Mapping array attribute"))
    outputs = results()
    body = region()

    @property
    def bounds(self) -> list[list[int | Value]]:
        """The lower bounds, the upper bounds and the steps."""
        return [mixed(static, dynamic) for static, dynamic in self._lists()]

    def _lists(self) -> list[tuple[tuple[int, ...], list[Value]]]:
        return [
            (self.static_lower, self.dynamic_lower),
            (self.static_upper, self.dynamic_upper),
            (self.static_steps, self.dynamic_steps),
        ]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counters = parser.delimited("()", parser.argument_name)
        if parser.accept_keyword("in"):
            lists = [
                ([0] * len(counters), []),
                parse_mixed(parser, "()"),
                ([1] * len(counters), []),
            ]
        else:
            parser.expect("=")
            lists = [parse_mixed(parser, "()")]
            for word in ("to", "step"):
                parser.expect_keyword(word)
                lists.append(parse_mixed(parser, "()"))
        carried, shared = ForLike.parse_carried(parser, "shared_outs")
        groups = [*(parser.resolve_all(uses, index) for _, uses in lists), shared]
        body = parser.body(cls.definition.ends_with, [*((it, index) for it in counters), *carried])
        keys = ("staticLowerBound", "staticUpperBound", "staticStep")
        static = {key: I64_LIST.encode(it) for key, (it, _) in zip(keys, lists, strict=True)}
        attributes = cls.definition.complete({**parser.attr_dict(), **static}, groups)
        return cls([it for group in groups for it in group], types_of(shared), attributes, [body])

    def print(self, printer: Printer) -> None:
        rank, arguments = len(self.static_steps), self.body.entry.arguments
        lower, upper, steps = (spell_mixed(printer, it, "()") for it in self.bounds)
        is_normal = set(self.static_lower) <= {0} and set(self.static_steps) <= {1}
        space = f"in {upper}" if is_normal else f"= {lower} to {upper} step {steps}"
        printer.write(f" ({printer.names(arguments[:rank])}) {space} ")
        if self.results:
            shared = printer.assignments(arguments[rank:], self.shared)
            printer.write(f"shared_outs{shared} -> ({printer.types(self.results)}) ")
        has_effects = bool(self.results or self.body.entry.ops[-1].regions[0].entry.ops)
        printer.region(self.body, arguments=False, terminators=has_effects)
        printer.write(printer.attr_dict(self, self.definition.property_keys - {"mapping"}))

    def verify(self) -> None:
        check_blocks(self, self.body)
        rank, arguments = len(self.static_lower), self.body.entry.arguments
        for what, lists in zip(("lower bound", "upper bound", "step"), self._lists(), strict=True):
            check_mixed(self, what, *lists, rank)
        if types_of(arguments) != [index] * rank + types_of(self.shared):
            raise self.invalid(f"region expects {rank} index arguments, and one for each output")
        check_flow(self, "outputs", self.shared, "results", self.results)
        masks = sum(str(it).startswith("#gpu.mask<") for it in self.mapping or ())
        if self.mapping and len(self.mapping) - masks != rank:
            raise self.invalid("mapping attribute size must match op rank")
        if masks > 1:
            raise self.error('"mapping" supports at most one device masking attribute')


class InParallelOp(
    CustomOp,
    name="scf.forall.in_parallel",
    traits=[TERMINATOR, PURE, GRAPH, HasParent("scf.forall")],
):
    """Ends an iteration of `scf.forall`, and holds the ops that update its shared tensors."""

    body = region()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        body = parser.region_with_block()
        return cls(attributes=cls.definition.complete(parser.attr_dict()), regions=[body])

    def print(self, printer: Printer) -> None:
        printer.write(" ")
        printer.region(self.body)
        printer.write(printer.attr_dict(self))

    def verify(self) -> None:
        check_blocks(self, self.body)
