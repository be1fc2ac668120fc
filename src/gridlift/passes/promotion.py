"""`gpu-promote-workgroup-memory`: a kernel works on a copy of an argument in workgroup memory."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gridlift.analysis.effects import viewed
from gridlift.analysis.writes import written_memrefs
from gridlift.dialects import cf
from gridlift.dialects.affine import indices
from gridlift.dialects.arith import constant
from gridlift.dialects.gpu import device
from gridlift.dialects.gpu.common import AXES, WORKGROUP
from gridlift.dialects.gpu.modules import GPUFuncOp, ReturnOp
from gridlift.dialects.memref import buffers, views
from gridlift.dialects.memref.buffers import memref_type
from gridlift.errors import Error
from gridlift.ir.affine import AffineMap, Symbol
from gridlift.ir.operation import Block, Op, Value
from gridlift.ir.registry import OpaqueOp
from gridlift.ir.rewrite import Builder, replace_uses, users_in
from gridlift.ir.symbols import SymbolTables, references_in
from gridlift.ir.types import MemRefType, Type, UnrankedMemRefType, element_of
from gridlift.ir.verifier import is_valid
from gridlift.passes.base import Pass
from gridlift.passes.building import build_for
from gridlift.passes.subviews import subview_type

MARK = "gpu.test_promote_workgroup"
# The ops that can make one block differ from another: its place, atomics, and raw code.
_tells_blocks_apart = re.compile(
    r"gpu\.(block|global|cluster|cluster_block)_id$|.*\.(ctaid|clusterid|smid|ctarank)\b"
    r"|.*atomic|llvm\.(cmpxchg|inline_asm|call_intrinsic)|nvvm\.inline_ptx"
).match
_PRODUCT = AffineMap(0, 2, (Symbol(0) * Symbol(1),))
_SUM = AffineMap(0, 2, (Symbol(0) + Symbol(1),))


class PromoteWorkgroupMemory(Pass):
    """Promotes the arguments that are marked gpu.test_promote_workgroup to workgroup memory."""

    anchor = "gpu.func"

    def run(self, op: GPUFuncOp) -> None:
        pairs = zip(op.arguments, op.arg_attrs or (), strict=False)
        copies = {it: _new_buffer(op, it) for it, attributes in pairs if attributes.get(MARK)}
        if not copies:
            return
        _refuse_lost_writes(op, copies)
        _redirect(op, copies)
        before, after = Builder(op.location), Builder(op.location)
        for argument, buffer in reversed(copies.items()):
            _copy(before, argument, buffer)
            before.add(device.BarrierOp)
        for argument, buffer in copies.items():
            after.add(device.BarrierOp)
            _copy(after, buffer, argument)
        op.body.entry.insert(0, before.ops)
        if exit := _single_exit(op):
            exit.insert(-1, after.ops)


def _new_buffer(function: GPUFuncOp, argument: Value) -> Value:
    type = argument.type
    if not isinstance(type, MemRefType) or None in type.shape:
        message = f"only statically shaped memrefs can be promoted, and this is a '{type}'"
        raise Error(message, argument.location.place)
    return function.add_workgroup_buffer(MemRefType(type.shape, type.element, None, WORKGROUP))


def _refuse_lost_writes(function: GPUFuncOp, arguments: Iterable[Value]) -> None:
    """Blocks that cannot tell themselves apart all write the same."""
    grid = function.known_grid_size
    if grid and max(grid) == 1:
        return
    functions = _with_callees(function)
    ops = [op for it in functions for op in it.walk()]
    used = {value.owner for op in ops for value in op.operands}
    live = (op for op in ops if op in used or not op.definition.is_pure)
    suspects = [op for op in live if _tells_blocks_apart(op.name)]
    if suspects and written_memrefs(*functions).intersection(arguments):
        advice = "" if grid else ", or give the kernel a known_grid_size of one block"
        raise function.error(
            "a promoted argument is written by several blocks, and each would copy all of it back "
            f"over what the others wrote; promote only what the kernel reads{advice}",
            suspects[0].note("this makes the blocks differ"),
        )


def _with_callees(function: Op) -> list[Op]:
    symbols, found, seen = SymbolTables(), [function], {function}
    for op in (it for caller in found for it in caller.walk()):
        for reference in references_in(op.attributes):
            if (callee := symbols.resolve(op, *reference.path)) and callee not in seen:
                seen.add(callee)
                found.append(callee)
    return found


def _redirect(function: GPUFuncOp, copies: dict[Value, Value]) -> None:
    """Views move to workgroup space. An op that needs the old type gets a cast to it."""
    users = users_in(function)
    pending = [(argument, buffer, argument.type) for argument, buffer in copies.items()]
    casts: dict[Op, list[Op]] = {}
    while pending:
        old, new, old_type = pending.pop()
        for op in dict.fromkeys(users.get(old, ())):
            made = [it for it in op.results if viewed(it) is old]
            if isinstance(op, views.SubViewOp) and not _lie_alike(old_type, new.type):
                # Which dimensions the view drops shows only against the old strides.
                op.operands[0] = Value(old_type, op)
                kept, op.operands[0] = op.kept_dimensions() or [], new
                pending.append((op.result, op.result, op.result.type))
                op.result.type = subview_type(op, kept)
            elif not _takes_any_memref(op):
                builder = Builder(op.location)
                given = _with_layout_of(builder, op, new, old_type)
                if made and not isinstance(op, views.MemorySpaceCastOp):
                    for view in made:
                        pending.append((view, view, view.type))
                        view.type = _in_workgroup(view.type)
                elif not made and given.type is not old_type:
                    if getattr(old_type, "space", None) is not None:
                        raise op.error(
                            f"this use of a promoted '{old_type}' needs its memory space"
                        )
                    given = builder.value(views.MemorySpaceCastOp, source=given, result=old_type)
                casts.setdefault(op, []).extend(builder.ops)
                replace_uses([op], {old: given})
            replace_uses([op], {old: new})
    for block in {op.parent for op in casts}:
        assert block is not None
        block.set_ops([it for op in block.ops for it in (*casts.get(op, ()), op)])


def _takes_any_memref(op: Op) -> bool:
    return bool(op.definition.effects) or isinstance(op, OpaqueOp | buffers.DimOp | views.RankOp)


def _lie_alike(first: Type, second: Type) -> bool:
    return getattr(first, "layout", None) is getattr(second, "layout", None)


def _with_layout_of(builder: Builder, user: Op, value: Value, type: Type) -> Value:
    """The copy is contiguous, which the old type must allow for."""
    if _lie_alike(value.type, type):
        return value
    cast = builder.add(views.CastOp, source=value, result=_in_workgroup(type))
    if not is_valid(cast) or isinstance(user, views.ReinterpretCastOp):
        raise user.error(f"this use of a promoted '{type}' depends on its layout")
    return cast.result


def _in_workgroup(type: Type) -> Type:
    if isinstance(type, MemRefType):
        return MemRefType(type.shape, type.element, type.layout, WORKGROUP)
    return UnrankedMemRefType(element_of(type), WORKGROUP)


def _single_exit(function: GPUFuncOp) -> Block | None:
    """All threads must meet at one barrier before the copy back, however they came to return."""
    exits = [block for block in function.body.blocks if isinstance(block.ops[-1], ReturnOp)]
    if len(exits) < 2:
        return exits[0] if exits else None
    joined = function.body.append(Block(function.function_type.results))
    joined.append(ReturnOp(joined.arguments, location=function.location))
    for block in exits:
        old = block.ops.pop()
        block.append(cf.BranchOp(old.operands, successors=[joined], location=old.location))
    return joined


def _copy(builder: Builder, source: Value, target: Value) -> None:
    """The block's threads share out the last three dimensions, with x along the last."""
    shape = memref_type(source).shape
    zero, one = constant(builder, 0), constant(builder, 1)
    sizes = [one] * (3 - len(shape))
    for position, size in enumerate(shape):
        constant(builder, position)  # MLIR leaves this behind when it folds a memref.dim.
        sizes.append(constant(builder, size or 0))
    places = [
        [builder.value(cls, dimension=axis) for cls in (device.ThreadIdOp, device.BlockDimOp)]
        for axis in AXES
    ]

    def nest(builder: Builder, counters: list[Value]) -> None:
        left = len(sizes) - len(counters)
        if not left:
            at = counters[len(counters) - len(shape) :]
            value = builder.value(buffers.LoadOp, memref=source, indices=at)
            builder.add(buffers.StoreOp, value=value, memref=target, indices=at)
            return
        lower, step = zero, one
        if left <= 3:
            thread, threads = places[left - 1]
            first = builder.value(indices.ApplyOp, map=_PRODUCT, inputs=[thread, one])
            lower = builder.value(indices.ApplyOp, map=_SUM, inputs=[first, zero])
            step = builder.value(indices.ApplyOp, map=_PRODUCT, inputs=[threads, one])
        build_for(
            builder,
            [lower, sizes[len(counters)], step],
            [],
            lambda inner, at, _: nest(inner, [*counters, at]),
        )

    nest(builder, [])
