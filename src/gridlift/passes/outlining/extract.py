"""Turns the body of one `gpu.launch` into a `gpu.func`. The body is moved, not copied."""

from __future__ import annotations

from functools import cache, lru_cache
from operator import attrgetter

from gridlift.dialects.arith import constant_integer
from gridlift.dialects.gpu import device
from gridlift.dialects.gpu.common import AXES
from gridlift.dialects.gpu.launch import Launch, LaunchFuncOp, LaunchOp, TerminatorOp
from gridlift.dialects.gpu.modules import GPUFuncOp, ReturnOp
from gridlift.ir.attributes import NO_ATTRIBUTES, DictAttr, StringAttr
from gridlift.ir.changes import Changes
from gridlift.ir.likeness import Likeness
from gridlift.ir.operation import Block, Op, Region, Value, blank_op, types_of
from gridlift.ir.types import Attribute, FunctionType, Type, index
from gridlift.ir.verifier import verify

_LAUNCHES = {LaunchOp, LaunchFuncOp}
_operands_of, _attributes_of = attrgetter("operands"), attrgetter("attributes")
_Inside = set[Region | Block | None]
_Sizes = tuple[int, ...] | None
# In the order of the launch's block arguments. A launch gives a cluster's size in blocks.
_ID_OPS = (
    device.BlockIdOp,
    device.ThreadIdOp,
    device.GridDimOp,
    device.BlockDimOp,
    device.ClusterIdOp,
    device.ClusterDimBlocksOp,
)


def extract_kernel(
    launch: LaunchOp, name: str, changes: Changes
) -> tuple[GPUFuncOp, list[Value], set[DictAttr]]:
    """The kernel, the host values to pass to it, and the attributes of all ops in it."""
    body, location = launch.regions[0], launch.location
    waits, _, _, _, _, _, _, has_clusters, *_ = launch.definition.sizes(launch, "operands")
    grid_size = _known_sizes(launch.operands[waits : waits + 3])
    block_size = _known_sizes(launch.operands[waits + 3 : waits + 6])
    if block_size and min(block_size) < 1:
        raise launch.error(f"block size {min(block_size)}: each extent must be at least 1")
    ops: list[Op] = []
    inside: _Inside = set()
    _collect(body, ops, inside)
    classes = set(map(type, ops))
    if not _LAUNCHES.isdisjoint(classes):
        inner = next(it for it in ops if isinstance(it, Launch))
        raise inner.error(f"{inner.name} inside device code: a kernel cannot launch a kernel")
    if minding := set(filter(_minds_the_move, classes)):
        changes += (op for op in ops if type(op) in minding)

    entry, used = body.blocks[0], set(map(_attributes_of, ops))
    parameters: dict[Value, Value] = {}
    for operands in map(_operands_of, ops):
        for value in operands:
            if value.owner.parent not in inside:
                _capture(operands, inside, parameters, entry)
                break

    count, (source, offset, written) = 18 if has_clusters else 12, location
    ids = []
    for (cls, axis, likeness), value in zip(_id_ops(count), entry.arguments, strict=False):
        value.owner = op = blank_op(cls, axis, source, offset, written)
        op.results, op.parent, op.likeness = (value,), entry, likeness
        ids.append(op)
    entry.arguments[:count] = parameters.values()
    entry.ops[:0] = ids
    for block in body.blocks:
        if isinstance(block.ops[-1], TerminatorOp):
            block.append(blank_op(ReturnOp, NO_ATTRIBUTES, *block.ops.pop().location))
        changes.append(block.ops[-1])

    entries = _kernel_attributes(
        tuple(types_of(parameters)),
        launch.workgroup_count,
        block_size,
        grid_size if grid_size and min(grid_size) > 0 else None,
    )
    own = DictAttr(tuple(sorted([*entries, ("sym_name", StringAttr(name))])))
    return GPUFuncOp((), (), own, (body,), (), location), [*parameters], used


def _capture(
    operands: list[Value], inside: _Inside, parameters: dict[Value, Value], entry: Block
) -> None:
    for position, value in enumerate(operands):
        if value.owner.parent not in inside:
            if value not in parameters:
                parameters[value] = Value(value.type, entry)
            operands[position] = parameters[value]


def _collect(region: Region, ops: list[Op], inside: _Inside) -> None:
    """Lists the ops, inner ones first as in MLIR, and all that is the parent of a value's owner."""
    inside.add(region)
    for block in region.blocks:
        inside.add(block)
        for op in block.ops:
            if op.regions:
                for inner in op.regions:
                    _collect(inner, ops, inside)
            ops.append(op)


@cache
def _minds_the_move(cls: type[Op]) -> bool:
    """A terminator looks only at its parent, which changes for none but the body's own."""
    return cls.definition.is_placed and not cls.definition.is_plain_terminator


@cache
def _id_ops(count: int) -> list[tuple[type[Op], DictAttr, Likeness]]:
    axes = [device.BlockIdOp.build(dimension=axis).attributes for axis in AXES]
    models = [cls((), (index,), axis) for cls in _ID_OPS[: count // 3] for axis in axes]
    for op in models:
        verify(op)
    return [(type(op), op.attributes, op.likeness) for op in models]


@lru_cache(maxsize=256)
def _kernel_attributes(
    inputs: tuple[Type, ...], buffers: int, block_size: _Sizes, grid_size: _Sizes
) -> tuple[tuple[str, Attribute], ...]:
    return GPUFuncOp.build(
        function_type=FunctionType(inputs, ()),
        is_kernel=True,
        workgroup_count=buffers,
        known_block_size=block_size,
        known_grid_size=grid_size,
    ).attributes.entries


def _known_sizes(values: list[Value]) -> _Sizes:
    sizes = []
    for value in values:
        if (size := constant_integer(value)) is None or abs(size) >= 2**31:
            return None
        sizes.append(size)
    return tuple(sizes)
