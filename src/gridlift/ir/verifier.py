"""The verifier: declarations, terminators, dominance, isolation and symbols, in one walk."""

from __future__ import annotations

from gridlift.errors import Error
from gridlift.ir.declared_checks import (
    check_attributes,
    check_parts,
    check_single_blocks,
    parts_signature,
)
from gridlift.ir.hints import Any
from gridlift.ir.likeness import Likeness, Likenesses, likeness_of
from gridlift.ir.limits import bulk_work
from gridlift.ir.operation import Block, Op, Region, Value
from gridlift.ir.registry import OpaqueOp
from gridlift.ir.symbols import SymbolTables, symbol_name
from gridlift.ir.types import Type


def verify(root: Op, outer: SymbolTables | None = None) -> None:
    """Raises the first error in an op and in all that it holds.

    `outer` keeps the symbol tables around the op from one call to the next.
    """
    with bulk_work:
        verifier = _Verifier(outer or SymbolTables())
        verifier.check_ops([root], {it: it.type for it in _values_around(root)}, root.parent_op)
        verifier.finish()


def verify_parsed(root: Op, doubtful: list[Op]) -> None:
    """Like `verify`, for IR in which every use is known to be dominated.

    Each op must have its likeness. `doubtful` lists, inner ops first, one op of each decisive
    likeness, and every op whose likeness is placed or is not decisive.
    """
    with bulk_work:
        verifier = _Verifier(SymbolTables())
        try:
            verifier.check_each_alone(doubtful)
            verifier.finish()
        except Error:
            verify(root)  # Of several errors, this finds the first.


def _values_around(root: Op) -> set[Value]:
    visible = set(root.operands)
    for op in () if root.definition.is_isolated else (root, *root.ancestors()):
        if op.definition.is_isolated or op.parent is None or op.parent.parent is None:
            break
        visible.update(value for block in op.parent.parent.blocks for value in block.values)
    return visible


def is_valid(root: Op) -> bool:
    try:
        verify(root)
    except Error:
        return False
    return True


# The values in scope, each with its type, in the order in which they came into it.
_Scope = dict[Value, Type]


class _Verifier:
    def __init__(self, symbols: SymbolTables) -> None:
        self.symbols = symbols
        self.contextual: list[Op] = []
        """Ops whose checks look at others, and so wait until every op is known to be sound."""
        self.misplaced_symbols: list[Error] = []
        """As in MLIR, these errors come after those of the references to the symbols."""
        self._likenesses: Likenesses = bulk_work.likenesses
        self._sound: dict[Any, Any] = bulk_work.sound_ops
        """The likenesses of the plain ops that passed. A trie is quicker than a tuple as a key."""
        self._sound_parts: set[tuple[object, ...]] = set()

    def finish(self) -> None:
        for op in self.contextual:
            op.verify_in_context(self.symbols)
        for error in self.misplaced_symbols:
            raise error

    def check_each_alone(self, ops: list[Op]) -> None:
        for op in ops:
            likeness = op.likeness
            if not likeness.is_sound:
                self._check_new(op, likeness, None)
            if op.definition.is_symbol_table:
                self.symbols.rebuild(op)
            if likeness.is_placed:
                self._check_place(op, op.parent_op)

    def check_ops(
        self, ops: list[Op], visible: _Scope, parent: Op | None, settled: Op | None = None
    ) -> None:
        """Checks ops in order, and brings their results into scope. This is the hot loop.

        `settled` is the last op, if one of its class has passed at the end of a like parent.
        """
        sound = self._sound
        for op in ops:
            if op.regions or op.successors:
                likeness = self._check_op(op, visible)
            else:
                try:
                    node = sound[type(op)]
                    for value in op.operands:
                        node = node[visible[value]]
                    node = node[None]
                    for value in op.results:
                        visible[value] = result_type = value.type
                        node = node[result_type]
                    likeness = node[op.attributes]
                except KeyError:
                    likeness = self._check_op(op, visible)
                    if not likeness.symbols:
                        self._remember(op, likeness)
            op.likeness = likeness
            if likeness.is_placed and (op is not settled or not op.definition.is_plain_terminator):
                self._check_place(op, parent)

    def _remember(self, op: Op, likeness: Likeness) -> None:
        node = self._sound.setdefault(type(op), {})
        for value in (*op.operands, None, *op.results):
            node = node.setdefault(value and value.type, {})
        node[op.attributes] = likeness

    def _check_op(self, op: Op, visible: _Scope) -> Likeness:
        for value in op.operands:
            if value not in visible:
                raise _invisible(op, value)
        likeness, definition = likeness_of(op, self._likenesses), op.definition
        if not likeness.is_sound:
            self._check_new(op, likeness, visible)
        else:
            for region in op.regions:
                for block in region.blocks:
                    self._check_only_block(op, block, visible, block.ops[-1] if block.ops else None)
        if definition.is_symbol_table:
            self.symbols.rebuild(op)
        for value in op.results:
            visible[value] = value.type
        return likeness

    def _check_new(self, op: Op, likeness: Likeness, visible: _Scope | None) -> None:
        """All checks of the op itself. Given the scope, this also checks the ops in it."""
        if not likeness.is_declared_well:
            self._check_declaration(op)
            likeness.is_declared_well = True
        for region in op.regions:
            blocks = region.blocks
            for block in blocks:
                for successor in block.successors:
                    if successor is blocks[0]:
                        raise op.error("entry block of region may not have predecessors")
                    if successor.parent is not region:
                        raise block.ops[-1].error("reference to block defined in another region")
            if visible is not None and len(blocks) == 1:
                self._check_only_block(op, blocks[0], visible)
            elif visible is not None and blocks:
                self._check_branching(region, {} if op.definition.is_isolated else visible)
            for block in () if op.definition.is_graph and len(blocks) == 1 else blocks:
                _check_terminator(op, block)
        op.verify()
        likeness.is_sound = likeness.is_decisive

    def _check_declaration(self, op: Op) -> None:
        if not isinstance(op, OpaqueOp):
            check_attributes(op)
            if (signature := parts_signature(op)) not in self._sound_parts:
                check_parts(op)
                self._sound_parts.add(signature)
            if op.definition.is_single_block:
                check_single_blocks(op)

    def _check_place(self, op: Op, parent: Op | None) -> None:
        definition, block = op.definition, op.parent
        if definition.has_context_check:
            self.contextual.append(op)
        if block is None:
            return
        if (definition.is_terminator or op.successors) and block.ops[-1] is not op:
            raise op.invalid("must be the last operation in the parent block")
        if parent is None:
            return
        if definition.parents and parent.name not in definition.parents:
            choice = "to be one of " * (len(definition.parents) > 1)
            error = op.invalid(f"expects parent op {choice}'{', '.join(definition.parents)}'")
            if not definition.is_symbol:
                raise error
            self.misplaced_symbols.append(error)
        is_stray = definition.is_symbol and not parent.definition.is_symbol_table
        if is_stray and not isinstance(parent, OpaqueOp) and symbol_name(op) is not None:
            raise op.invalid("symbol's parent must have the SymbolTable trait")

    def _check_only_block(
        self, op: Op, block: Block, visible: _Scope, settled: Op | None = None
    ) -> None:
        definition, outer = op.definition, len(visible)
        inner: _Scope = {} if definition.is_isolated else visible
        for value in block.arguments:
            inner[value] = value.type
        # Order means nothing in a graph region.
        for member in block.ops if definition.is_graph else ():
            for value in member.results:
                inner[value] = value.type
        self.check_ops(block.ops, inner, op, settled)
        while len(visible) > outer:
            visible.popitem()

    def _check_branching(self, region: Region, visible: _Scope) -> None:
        from gridlift.ir.dominance import dominator_tree

        tree, outer = dominator_tree(region), len(visible)
        pending = [(region.entry, outer)]
        while pending:
            block, dominating = pending.pop()
            _leave(visible, dominating)
            for value in block.arguments:
                visible[value] = value.type
            self.check_ops(block.ops, visible, region.parent)
            for child in reversed(tree[block]):
                pending.append((child, len(visible)))
        if len(tree) < len(region.blocks):
            # Order means nothing in a block that is never reached.
            visible |= {value: value.type for block in region.blocks for value in block.values}
            for block in region.blocks:
                if block not in tree:
                    self.check_ops(block.ops, visible, region.parent)
        _leave(visible, outer)


def _leave(visible: _Scope, count: int) -> None:
    for _ in range(len(visible) - count):
        visible.popitem()


def _check_terminator(parent: Op, block: Block) -> None:
    if not block.ops:
        raise parent.error("empty block: expect at least a terminator")
    last = block.ops[-1]
    if not last.definition.is_terminator and not isinstance(last, OpaqueOp):
        raise last.error(f"block with no terminator, has '{last.name}' last")


def _invisible(op: Op, value: Value) -> Error:
    holder = value.block and value.block.parent and value.block.parent.parent
    around_value = {holder, *holder.ancestors()} if holder else set()
    for ancestor in op.ancestors():
        if ancestor in around_value:
            break
        if ancestor.definition.is_isolated:
            reason = ancestor.note("required by region isolation constraints")
            return op.invalid("using value defined outside the region", reason)
    notes = [value.owner.note("operand defined here")] if isinstance(value.owner, Op) else []
    return op.error(f"operand #{op.operands.index(value)} does not dominate this use", *notes)
