"""Building, copying and replacing ops. Each function is linear in the IR that it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from gridlift.ir.hints import Any, TypeVar
from gridlift.ir.limits import bulk_work
from gridlift.ir.location import NOWHERE, Location
from gridlift.ir.operation import Block, Op, Region, Value, blank_op

OpT = TypeVar("OpT", bound=Op)


class Builder:
    """Collects new ops, all with one location."""

    def __init__(self, location: Location = NOWHERE) -> None:
        self.location = location
        self.ops: list[Op] = []

    def add(self, cls: type[OpT], /, **fields: Any) -> OpT:
        op = cls.build(self.location, **fields)
        self.ops.append(op)
        return op

    def take(self) -> list[Op]:
        """The ops so far, which the builder then forgets."""
        ops, self.ops = self.ops, []
        return ops

    def value(self, cls: type[Op], /, **fields: Any) -> Value:
        """Adds an op and gives its first result."""
        return self.add(cls, **fields).results[0]


def replace_uses(ops: Iterable[Op], replacements: Mapping[Value, Value]) -> None:
    for op in ops:
        operands = op.operands
        for position, operand in enumerate(operands):
            if operand in replacements:
                operands[position] = replacements[operand]


def users_in(root: Op) -> dict[Value, list[Op]]:
    """The ops that use each value, once for each use. A value with no use is not listed."""
    users: dict[Value, list[Op]] = {}
    for op in root.walk():
        for value in op.operands:
            users.setdefault(value, []).append(op)
    return users


def rewrite(root: Op, expand: Callable[[Op, Builder], Sequence[Value] | None]) -> None:
    """Offers every op inside `root` to `expand`, inner ops first.

    To replace an op, `expand` adds ops to the builder and returns the values that stand for the
    op's results. To keep the op, it returns None; any ops that it added then go before the op.
    """
    replacements: dict[Value, Value] = {}

    def visit(parent: Op) -> None:
        for block in [block for region in parent.regions for block in region.blocks]:
            builder = Builder()
            for op in block.ops:
                if replacements:
                    replace_uses([op], replacements)
                visit(op)
                builder.location = op.location
                values = expand(op, builder)
                if values is None:
                    builder.ops.append(op)
                else:
                    replacements.update(zip(op.results, values, strict=True))
            block.set_ops(builder.ops)

    visit(root)
    if replacements:
        replace_uses(root.walk(), resolved(replacements))


def resolved(replacements: dict[Value, Value]) -> dict[Value, Value]:
    """Follows each replacement to a value that is not replaced in turn."""
    for old, new in replacements.items():
        seen = {old}
        while new in replacements and new not in seen:
            seen.add(new)
            new = replacements[new]
        replacements[old] = new
    return replacements


def captured_values(region: Region) -> list[Value]:
    """The values from outside that a region uses, in MLIR's order: inner ops come first."""
    defined: set[Value] = set()
    ops = ops_inner_first(region, defined)
    return list(dict.fromkeys(it for op in ops for it in op.operands if it not in defined))


def ops_inner_first(region: Region, defined: set[Value]) -> list[Op]:
    """Each op after those inside it. Adds the values that the region defines to `defined`."""
    ops: list[Op] = []

    def visit(region: Region) -> None:
        for block in region.blocks:
            defined.update(block.arguments)
            for op in block.ops:
                for inner in op.regions:
                    visit(inner)
                defined.update(op.results)
                ops.append(op)

    visit(region)
    return ops


def clone(op: OpT, mapping: dict[Value, Value] | None = None) -> OpT:
    """A deep copy, with operands as `mapping` gives them. The copy's values are added to it."""
    values = {} if mapping is None else mapping
    blocks: dict[Block, Block] = {}
    unresolved: list[tuple[list[Value], int]] = []
    """The uses of values from outside, and of those that are defined further down."""

    def copy_region(region: Region) -> Region:
        copy = Region()
        for block in region.blocks:
            twin = blocks[block] = copy.append(Block())
            for old in block.arguments:
                new = values[old] = Value(old.type, twin)
                new.location = old.location
                twin.arguments.append(new)
        for block in region.blocks:
            blocks[block].set_ops(map(copy_op, block.ops))
        return copy

    def copy_op(old: Any) -> Any:
        new = blank_op(type(old), old.attributes, old._source, old._offset, old._written)
        operands = new.operands
        for value in old.operands:
            if value not in values:
                unresolved.append((operands, len(operands)))
            operands.append(values.get(value, value))
        for region in old.regions:
            new.regions += (copy_region(region),)
            new.regions[-1].parent = new
        if old.successors:
            new.successors = tuple([blocks.get(block, block) for block in old.successors])
        results = []
        for value in old.results:
            results.append(Value(value.type, new))
            values[value] = results[-1]
        new.results = tuple(results)
        return new

    with bulk_work:
        copy: OpT = copy_op(op)
    for operands, position in unresolved:
        operands[position] = values.get(operands[position], operands[position])
    return copy
