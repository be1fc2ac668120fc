"""Verifies IR after a pass, without redoing the checks whose outcome cannot have changed."""

from __future__ import annotations

from gridlift.ir.likeness import likeness_of
from gridlift.ir.limits import bulk_work
from gridlift.ir.operation import Block, Op
from gridlift.ir.verifier import verify, verify_parsed


class Changes(list[Op]):
    """What a pass may return: each op that is new, that is edited, or whose surroundings matter
    and are new. A new op that has been given a sound likeness and is not placed needs no entry.
    """


def verify_changes(root: Op, changes: Changes) -> None:
    """Like `verify`, for IR that had just passed it. The scope of every operand is checked anew."""
    with bulk_work:
        if not _is_plainly_scoped([root], {}):
            verify(root)
            return
        ops = [*dict.fromkeys(changes)]
        for op in ops:
            op.likeness = likeness_of(op, bulk_work.likenesses)
        verify_parsed(root, ops)


def _is_plainly_scoped(ops: list[Op], owners: dict[Op | Block, None]) -> bool:
    """Whether nothing branches, and each operand comes from earlier in a block around it."""
    for op in ops:
        for value in op.operands:
            if value.owner not in owners:
                return False
        if op.regions:
            inner = {} if op.definition.is_isolated else owners
            for region in op.regions:
                for block in region.blocks:
                    inner[block] = None
                    if len(region.blocks) > 1 or not _is_plainly_scoped(block.ops, inner):
                        return False
                    while inner is owners and inner.popitem()[0] is not block:
                        continue
        owners[op] = None
    return True
