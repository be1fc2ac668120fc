"""`convert-parallel-loops-to-gpu`: a nest of mapped `scf.parallel` loops becomes a `gpu.launch`.

A dimension gets one id for each iteration where that is known to fit. Otherwise each id takes
every n-th iteration. Ops between the loops that write memory run in one thread, between barriers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce

from gridlift.analysis.effects import NOTHING, Effects, conflict, union
from gridlift.analysis.linear import LinearForms, combine, constant_of
from gridlift.dialects import arith
from gridlift.dialects.affine import indices
from gridlift.dialects.arith import constant, constant_integer
from gridlift.dialects.gpu import collectives, device
from gridlift.dialects.gpu.common import MOST_THREADS
from gridlift.dialects.gpu.launch import LaunchOp
from gridlift.dialects.gpu.modules import GPUModuleOp
from gridlift.dialects.memref import buffers
from gridlift.dialects.scf import parallel
from gridlift.ir.affine import AffineMap, Constant, Dim, Expr, Symbol
from gridlift.ir.attributes import UNIT
from gridlift.ir.definition import SEGMENT_SIZES
from gridlift.ir.operation import Block, Op, Region, Value
from gridlift.ir.rewrite import Builder, ops_inner_first, replace_uses, rewrite
from gridlift.ir.types import Attribute, index
from gridlift.passes.affine_maps import MapSimplifier
from gridlift.passes.base import Pass
from gridlift.passes.building import (
    Values,
    binary,
    block_of,
    build_for,
    build_if,
    compare,
    inline_copy,
)
from gridlift.passes.loops.plan import Plan, mapping_of, plan_nest, reduction_identity
from gridlift.passes.loops.sizes import LaunchSizes, host_op_in
from gridlift.passes.lower_affine import apply_map

_COUNTER = Dim(0) * Symbol(0) + Symbol(1)
_TRIPS = (Dim(0) - Symbol(0)).ceildiv(Symbol(1))
Body = Callable[[Builder, Values], Values]


class ParallelLoopsToGPU(Pass):
    """Converts mapped scf.parallel loops to gpu.launch."""

    def run(self, op: Op) -> None:
        nests = set(_outermost_mapped(op))
        rewrite(
            op,
            lambda it, builder: (
                _Converter(builder, it).convert()
                if isinstance(it, parallel.ParallelOp) and it in nests
                else None
            ),
        )


def _outermost_mapped(op: Op) -> Iterator[Op]:
    if isinstance(op, LaunchOp | GPUModuleOp):
        return
    if isinstance(op, parallel.ParallelOp):
        if mapping_of(op) is None:
            op.warn(
                "this loop stays on the host: it has no mapping attribute; "
                "run gpu-map-parallel-loops first"
            )
        elif op.results:
            raise op.error(
                "a reduction cannot be mapped to blocks; "
                "nest it in a loop that is, or leave it unmapped"
            )
        elif culprit := host_op_in(op):
            op.warn(
                f"this loop stays on the host, because a kernel cannot run its '{culprit.name}'"
            )
        else:
            yield op
            return
    for inner in op.inner_ops():
        yield from _outermost_mapped(inner)


class _Converter:
    def __init__(self, host: Builder, root: parallel.ParallelOp) -> None:
        self.host = host
        self.root = root
        self.effects, self.forms, self.sizes = Effects(), LinearForms(), LaunchSizes()
        self.inside: set[Value] = set()
        ops_inner_first(root.body, self.inside)
        self.body = Block([index] * 12)
        self.replacements: dict[Value, Value] = {}
        self.attributes: dict[str, Attribute] = {
            "SCFToGPU_visited": UNIT
        }  # MLIR leaves this behind.

    def convert(self) -> Values:
        one, kernel = constant(self.host, 1), Builder(self.root.location)
        self._loop(kernel, plan_nest(self.root, self.effects))
        self.body.set_ops(kernel.ops)
        launch = LaunchOp.around(self.root.location, self.sizes.all(one), self.body)
        launch.attributes = launch.attributes.updated(self.attributes)
        replace_uses(launch.walk(), self.replacements)
        self.host.ops.append(launch)
        return ()

    def _loop(self, builder: Builder, plan: Plan) -> None:
        loop = plan.loop
        self.attributes |= {
            k: v for k, v in loop.attributes.entries if k not in ("mapping", SEGMENT_SIZES)
        }
        if loop.results:
            self._reduction(builder, plan)
        else:
            self._dimensions(builder, plan, 0, (), lambda inner, _: self._ops(inner, plan))

    def _dimensions(
        self, builder: Builder, plan: Plan, position: int, totals: Values, body: Body
    ) -> Values:
        """Emits the dimensions from one on, around a body that may update some totals."""
        if position == len(plan.dimensions):
            return body(builder, totals)
        loop, (processor, mapping) = plan.loop, plan.dimensions[position]
        lower, upper, step = loop.lower[position], loop.upper[position], loop.steps[position]

        def rest(builder: Builder, counter: Value, totals: Values) -> Values:
            self.replacements[loop.body.entry.arguments[position]] = counter
            return self._dimensions(builder, plan, position + 1, totals, body)

        if processor is None:
            return build_for(builder, [lower, upper, step], totals, rest)
        id, size = self.body.arguments[processor], self.body.arguments[6 + processor]
        trips = self._trips(plan, position)
        if not self._has_own_ids(plan, position):
            self.sizes.share(self.host, processor, trips)
            count = _apply(builder, mapping.bound, _TRIPS, [upper, lower, step])
            return build_for(
                builder,
                [id, count, size],
                totals,
                lambda it, at, totals: rest(
                    it, _apply(it, mapping.map, _COUNTER, [at, step, lower]), totals
                ),
            )
        counter = _apply(
            builder,
            mapping.map,
            _COUNTER,
            [id, *(self._outside(builder, it) for it in (step, lower))],
        )
        is_exact = self._is_invariant(upper)
        end = upper if is_exact else self._ceiling(upper, self.host)
        assert isinstance(end, Value)
        bounds = [self._outside(self.host, it) for it in (end, lower, step)]
        self.sizes.set(processor, _apply(self.host, mapping.bound, _TRIPS, bounds), trips)
        if is_exact:
            return rest(builder, counter, totals)
        return build_if(
            builder,
            compare(builder, "slt", counter, upper),
            lambda it: rest(it, counter, totals),
            totals,
        )

    def _has_own_ids(self, plan: Plan, position: int) -> bool:
        loop, (processor, _) = plan.loop, plan.dimensions[position]
        upper, trips = loop.upper[position], self._trips(plan, position)
        return (
            processor is not None
            and self._is_invariant(loop.lower[position])
            and self._is_invariant(loop.steps[position])
            and (self._is_invariant(upper) or self._ceiling(upper, Builder()) is not None)
            and self.sizes.fits(processor, trips)
        )

    def _trips(self, plan: Plan, position: int) -> int | None:
        """The number of ids that a dimension asks for, if that is a constant."""
        loop = plan.loop
        upper = loop.upper[position]
        end = upper if self._is_invariant(upper) else self._ceiling(upper, Builder())
        if end is None:
            return None
        span = constant_of(combine("-", self.forms.of(end), self.forms.of(loop.lower[position])))
        step = self.forms.constant(loop.steps[position])
        if span is None or step is None or step <= 0:
            return None
        [count] = plan.dimensions[position][1].bound.apply([Constant(-(-span // step))])
        return count.value if isinstance(count, Constant) else None

    def _is_invariant(self, value: Value) -> bool:
        return value not in self.inside or constant_integer(value) is not None

    def _outside(self, builder: Builder, value: Value) -> Value:
        return constant(builder, constant_integer(value) or 0) if value in self.inside else value

    def _ceiling(self, value: Value, builder: Builder, depth: int = 0) -> Value | None:
        """A constant that a value does not exceed, unless the value is negative."""
        op = value.owner
        if constant_integer(value) is not None:
            return value
        if isinstance(op, indices.MinOp):
            known = (constant_of(it) for it in self.forms.of_map(op.map, op.operands))
            return next((constant(builder, it) for it in known if it is not None), None)
        if isinstance(op, arith.MinSIOp | arith.MulIOp) and depth < 8:
            sides = (self._ceiling(it, builder, depth + 1) for it in op.operands)
            if isinstance(op, arith.MinSIOp):
                return next(filter(None, sides), None)
            factors = [constant_integer(it) if it else None for it in sides]
            if all(it is not None and it >= 0 for it in factors):
                return constant(builder, math.prod(it or 0 for it in factors))
        return None

    def _ops(self, builder: Builder, plan: Plan) -> Values:
        """Emits a loop's body, with a barrier wherever threads may depend on each other."""
        since_barrier, is_settled = NOTHING, False
        *ops, last = plan.loop.body.entry.ops
        for position, op in enumerate(ops):
            child, accesses = plan.children.get(op), self.effects.of(op)
            if (
                is_settled
                and isinstance(op, buffers.StoreOp)
                and not any(map(self.effects.of, ops[position + 1 :]))
            ):
                builder.ops.append(op)  # All threads store one value, and nothing comes after.
                continue
            is_settled &= not accesses
            if plan.has_barriers and conflict(since_barrier, accesses):
                builder.add(device.BarrierOp)
                since_barrier = NOTHING
            since_barrier = union(since_barrier, accesses)
            emit = partial(self._loop, plan=child) if child else partial(_keep, op=op)
            idle = plan.below - (child.own | child.below if child else set())
            if idle and self.effects.changes_memory(op):
                zero = constant(builder, 0)
                tests = [
                    compare(builder, "eq", self.body.arguments[it], zero) for it in sorted(idle)
                ]
                build_if(builder, reduce(partial(binary, builder, arith.AndIOp), tests), emit)
            else:
                emit(builder)
            is_settled |= bool(child and op.results)
        return last.operands

    def _reduction(self, builder: Builder, plan: Plan) -> None:
        loop = plan.loop
        regions = loop.body.entry.ops[-1].regions
        identities = [reduction_identity(region) for region in regions]
        if self._has_one_iteration_per_thread(plan):
            partials = self._dimensions(
                builder, plan, 0, (), lambda inner, _: self._ops(inner, plan)
            )
        elif None in identities:
            builder.ops.append(loop)  # No other loop of the nest uses threads, so there is one.
            return
        else:

            def accumulate(inner: Builder, totals: Values) -> Values:
                parts = zip(regions, totals, self._ops(inner, plan), strict=True)
                return [inline_copy(inner, region, pair)[0] for region, *pair in parts]

            starts = [builder.value(arith.ConstantOp, value=it) for it in identities]
            partials = self._dimensions(builder, plan, 0, starts, accumulate)
        for result, init, value, region, neutral in zip(
            loop.results, loop.inits, partials, regions, identities, strict=True
        ):
            body = block_of(
                builder, [value.type] * 2, collectives.YieldOp, partial(_copy_of, region)
            )
            total = builder.value(collectives.AllReduceOp, value=value, body=body)
            start = (
                init.owner.attributes.get("value")
                if isinstance(init.owner, arith.ConstantLike)
                else None
            )
            is_neutral = neutral is not None and getattr(start, "value", None) == neutral.value
            self.replacements[result] = (
                total if is_neutral else inline_copy(builder, region, [init, total])[0]
            )

    def _has_one_iteration_per_thread(self, plan: Plan) -> bool:
        positions = range(len(plan.dimensions))
        is_exact = all(
            self._has_own_ids(plan, it) and self._is_invariant(plan.loop.upper[it])
            for it in positions
        )
        return (
            is_exact and math.prod(self._trips(plan, it) or 0 for it in positions) <= MOST_THREADS
        )


def _keep(builder: Builder, op: Op) -> None:
    builder.ops.append(op)


def _copy_of(region: Region, builder: Builder, arguments: Values) -> Values:
    return inline_copy(builder, region, arguments)


def _apply(builder: Builder, outer: AffineMap, inner: Expr, inputs: Values) -> Value:
    """`outer` of `inner`, which has one dimension and two symbols."""
    composed = AffineMap(1, 2, tuple(outer.apply([inner])))
    if any(map(MapSimplifier().is_dimension, inputs[1:])):
        return apply_map(builder, composed, inputs)[0]
    return builder.value(indices.ApplyOp, map=composed, inputs=inputs)
