"""The memref ops that inspect a memref, or show its buffer in another way."""

from __future__ import annotations

from collections.abc import Sequence

from gridlift.dialects.memref.buffers import (
    are_compatible,
    check_dynamic_sizes,
    may_be_equal,
    memref_type,
)
from gridlift.dialects.mixed_list import check_mixed, known
from gridlift.ir.affine import AffineMap, Dim
from gridlift.ir.constraints import (
    ANY_MEMREF,
    I32_ATTR,
    I64_ARRAY,
    I64_LIST,
    INDEX,
    MEMREF,
    array_of,
    is_power_of_two,
    is_signless_or_index,
    kind_of,
)
from gridlift.ir.fields import attribute, operand, operands, result, results
from gridlift.ir.operation import Op, types_of
from gridlift.ir.traits import PURE, same_type
from gridlift.ir.types import MemRefType, StridedLayout, Type, element_of, i8, static_product
from gridlift.syntax.affine_parser import parse_map
from gridlift.syntax.elements import Directive, Parsed
from gridlift.syntax.format import CAST_FORMAT
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer

_REASSOCIATION = array_of(I64_ARRAY, "Array of 64-bit integer arrays")


def _layouts_may_be_equal(first: StridedLayout | None, second: StridedLayout | None) -> bool:
    if first is None or second is None:
        return first is second
    return may_be_equal((first.offset, *first.strides), (second.offset, *second.strides))


def _space(type: Type) -> object:
    return getattr(type, "space", None)


class RankOp(Op, name="memref.rank", traits=[PURE]):
    """The number of dimensions."""

    source = operand(ANY_MEMREF)
    result = result(INDEX)
    format = "$source attr-dict `:` type($source)"


class ExtractAlignedPointerAsIndexOp(
    Op, name="memref.extract_aligned_pointer_as_index", traits=[PURE]
):
    """The address of the buffer."""

    source = operand(ANY_MEMREF)
    result = result(INDEX, "intptr")
    format = "$source `:` type($source) `->` type($result) attr-dict"


class ExtractStridedMetadataOp(Op, name="memref.extract_strided_metadata", traits=[PURE]):
    """The buffer, then the offset, the sizes and the strides."""

    source = operand(MEMREF)
    outputs = results()
    format = "$source `:` type($source) `->` type($outputs) attr-dict"

    def verify(self) -> None:
        type = memref_type(self.source)
        base, *numbers = self.results or [self.source]
        is_base = base.type is MemRefType((), type.element, None, type.space)
        are_indices = all(INDEX.accepts(value.type) for value in numbers)
        if not is_base or not are_indices or len(numbers) != 1 + 2 * type.rank:
            raise self.invalid("expects the results: base buffer, offset, sizes and strides")

    def result_hints(self) -> dict[int, str]:
        rank = len(self.results) // 2 - 1
        return {0: "base_buffer", 1: "offset"} | ({2: "sizes", 2 + rank: "strides"} if rank else {})


class View(Op, traits=[PURE]):
    """An op whose result shares the buffer of `source`."""

    source = operand(ANY_MEMREF)

    def verify(self) -> None:
        source, target = self.source.type, self.results[0].type
        if _space(source) is not _space(target):
            raise self.error(f"different memory spaces specified for '{source}' and '{target}'")
        if element_of(source) is not element_of(target):
            raise self.error(f"different element types specified for '{source}' and '{target}'")


class AssumeAlignmentOp(View, name="memref.assume_alignment", traits=same_type("source result")):
    """Promises that the buffer's address is a multiple of a number of bytes."""

    alignment = attribute(I32_ATTR)
    result = result(MEMREF, "assume_align")
    format = "$source `,` $alignment attr-dict `:` type($source)"

    def verify(self) -> None:
        if not is_power_of_two(self.alignment):
            raise self.invalid("alignment must be power of 2")


class CastOp(View, name="memref.cast"):
    """The same memref, with more or less of its shape and layout in its type."""

    result = result(ANY_MEMREF, "cast")
    format = f"$source {CAST_FORMAT}"

    def verify(self) -> None:
        source, target = self.source.type, self.result.type
        fits = are_compatible(source, target) and _space(source) is _space(target)
        if isinstance(source, MemRefType) and isinstance(target, MemRefType):
            fits &= _layouts_may_be_equal(source.strided(), target.strided())
        if not fits:
            raise self.invalid(
                f"operand type '{source}' and result type '{target}' are cast incompatible"
            )


class MemorySpaceCastOp(View, name="memref.memory_space_cast"):
    """The same memref in another memory space."""

    result = result(ANY_MEMREF, "memspacecast")
    format = f"$source {CAST_FORMAT}"

    def verify(self) -> None:
        source, target = self.source.type, self.result.type
        fields = (field for field in source.fields if field != "space")
        if type(source) is not type(target) or any(
            getattr(source, field) != getattr(target, field) for field in fields
        ):
            raise self.invalid("may change only the memory space")


class StridedView(View):
    offsets, sizes, strides = operands(INDEX), operands(INDEX), operands(INDEX)
    static_offsets, static_sizes, static_strides = (attribute(I64_LIST) for _ in range(3))

    def check_lists(self, offsets: int, rank: int) -> None:
        check_mixed(self, "offset", self.static_offsets, self.offsets, offsets)
        check_mixed(self, "size", self.static_sizes, self.sizes, rank)
        check_mixed(self, "stride", self.static_strides, self.strides, rank)
        if any(size is not None and size < 0 for size in known(self.static_sizes)):
            raise self.error("expected sizes to be non-negative")


class SubViewOp(StridedView, name="memref.subview"):
    """A strided window on a memref. Dimensions of size one may be dropped."""

    source = operand(MEMREF)
    result = result(MEMREF, "subview")
    format = f"""
        $source `` custom<MixedList>($offsets, $static_offsets)
        custom<MixedList>($sizes, $static_sizes) custom<MixedList>($strides, $static_strides)
        {CAST_FORMAT}
    """

    def full_layout(self) -> StridedLayout:
        """The layout of the window before any dimension is dropped."""
        layout = memref_type(self.source).strided()
        if layout is None:
            raise self.error(f"base type '{self.source.type}' is not strided")
        starts = zip(known(self.static_offsets), layout.strides, strict=True)
        terms = [layout.offset, *(0 if 0 in pair else static_product(pair) for pair in starts)]
        steps = zip(known(self.static_strides), layout.strides, strict=True)
        offset = None if None in terms else sum(term or 0 for term in terms)
        return StridedLayout(tuple(map(static_product, steps)), offset)

    def kept_dimensions(self) -> list[int] | None:
        """Which of the source's dimensions the result has, or None if its type does not fit."""
        target, full = memref_type(self.result), self.full_layout()
        layout = target.strided()
        if layout is None or not may_be_equal((layout.offset,), (full.offset,)):
            return None
        kept: list[int] = []
        for position, size in enumerate(known(self.static_sizes)):
            at = slice(len(kept), len(kept) + 1)
            has_stride = may_be_equal(layout.strides[at], full.strides[position : position + 1])
            if target.shape[at] == (size,) and has_stride:
                kept.append(position)
            elif size != 1:
                return None
        return kept if len(kept) == target.rank else None

    def verify(self) -> None:
        super().verify()
        rank = memref_type(self.source).rank
        self.check_lists(rank, rank)
        if self.kept_dimensions() is None:
            source = memref_type(self.source)
            full = MemRefType(
                known(self.static_sizes), source.element, self.full_layout(), source.space
            )
            raise self.error(f"expected result type to be '{full}' or a rank-reduced version")


class ReinterpretCastOp(StridedView, name="memref.reinterpret_cast"):
    """The buffer with a new offset, sizes and strides."""

    result = result(MEMREF, "reinterpret_cast")
    format = f"""
        $source `to` `offset` `` `:` custom<MixedList>($offsets, $static_offsets) `` `,`
        `sizes` `` `:` custom<MixedList>($sizes, $static_sizes) `` `,`
        `strides` `` `:` custom<MixedList>($strides, $static_strides) {CAST_FORMAT}
    """

    def verify(self) -> None:
        super().verify()
        target = memref_type(self.result)
        self.check_lists(1, target.rank)
        layout = StridedLayout(known(self.static_strides), known(self.static_offsets)[0])
        has_sizes = may_be_equal(target.shape, known(self.static_sizes))
        if not has_sizes or not _layouts_may_be_equal(target.strided(), layout):
            raise self.error(f"the offset, sizes and strides do not match the type '{target}'")


class ViewOp(View, name="memref.view"):
    """Bytes, from some position on, as a contiguous memref of any type."""

    source, byte_shift, sizes = operand(MEMREF), operand(INDEX), operands(INDEX)
    result = result(MEMREF, "view")
    format = f"$source `[` $byte_shift `]` `` `[` $sizes `]` {CAST_FORMAT}"

    def verify(self) -> None:
        source, target = memref_type(self.source), memref_type(self.result)
        if source.rank != 1 or source.element is not i8:
            raise self.invalid(f"operand #0 must be 1D memref of i8 values, but got '{source}'")
        if source.layout or target.layout or source.space is not target.space:
            raise self.invalid("needs the identity layout and one memory space on both sides")
        check_dynamic_sizes(self, self.result, self.sizes)


class Regrouping(View):
    source = operand(MEMREF)
    reassociation = attribute(_REASSOCIATION)

    def check_groups(self, collapsed: MemRefType, expanded: MemRefType) -> None:
        super().verify()
        groups: Sequence[Sequence[int]] = self.reassociation
        members = [dimension for group in groups for dimension in group]
        is_whole = members == list(range(expanded.rank)) or (
            not groups and set(expanded.shape) <= {1}
        )
        if len(groups) != collapsed.rank or not is_whole or not all(groups):
            raise self.invalid("needs one group of consecutive dimensions per collapsed dimension")
        products = tuple(static_product(expanded.shape[i] for i in group) for group in groups)
        if products != collapsed.shape:
            raise self.invalid("collapsed dim size must equal reassociation group size")


class CollapseShapeOp(Regrouping, name="memref.collapse_shape"):
    """Merges groups of dimensions that are contiguous."""

    result = result(MEMREF, "collapse_shape")
    format = "$source $reassociation attr-dict `:` type($source) `into` type($result)"

    def verify(self) -> None:
        self.check_groups(memref_type(self.result), memref_type(self.source))


class ExpandShapeOp(Regrouping, name="memref.expand_shape"):
    """Splits each dimension into a group of dimensions."""

    output_shape = operands(INDEX)
    static_output_shape = attribute(I64_LIST)
    result = result(MEMREF, "expand_shape")
    format = """
        $source $reassociation `output_shape` custom<MixedList>($output_shape, $static_output_shape)
        attr-dict `:` type($source) `into` type($result)
    """

    def verify(self) -> None:
        target = memref_type(self.result)
        self.check_groups(memref_type(self.source), target)
        check_mixed(self, "size", self.static_output_shape, self.output_shape, target.rank)
        if not may_be_equal(target.shape, known(self.static_output_shape)):
            raise self.invalid("has an output shape that does not match its result type")


class ReshapeOp(Op, name="memref.reshape", traits=[PURE]):
    """A contiguous memref with the sizes that another memref holds."""

    source, shape = operand(ANY_MEMREF), operand(MEMREF)
    result = result(ANY_MEMREF, "reshape")
    format = """
        $source `(` $shape `)` attr-dict
        `:` `(` type($source) `,` type($shape) `)` `->` type($result)
    """

    def verify(self) -> None:
        source, shape, target = self.source.type, memref_type(self.shape), self.result.type
        if shape.rank != 1 or not is_signless_or_index(shape.element):
            raise self.invalid("operand #1 must be 1D memref of signless integer or index values")
        if element_of(source) is not element_of(target):
            raise self.invalid("element types of source and destination should be the same")
        if any(getattr(it, "layout", None) for it in (source, target)):
            raise self.invalid("source and result memref types should have identity affine map")
        if isinstance(target, MemRefType) and shape.shape != (target.rank,):
            raise self.invalid("length of shape operand differs from the result's memref rank")


class BareMap(Directive):
    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parsed.attributes[self.fields[0].key] = parse_map(parser)

    def spell(self, printer: Printer, op: Op) -> str:
        map: AffineMap = self.fields[0].read(op)
        return map.spell_bare()


class TransposeOp(View, name="memref.transpose"):
    """The same elements, with the dimensions in another order."""

    source = operand(MEMREF)
    permutation = attribute(kind_of(AffineMap, "AffineMap attribute"))
    result = result(MEMREF, "transpose")
    format = f"$source custom<BareMap>($permutation) {CAST_FORMAT}"

    @property
    def order(self) -> list[int]:
        return [it.position if isinstance(it, Dim) else -1 for it in self.permutation.results]

    def verify(self) -> None:
        super().verify()
        source, target, order = memref_type(self.source), memref_type(self.result), self.order
        if self.permutation.dims != source.rank or sorted(order) != list(range(source.rank)):
            raise self.invalid("expected a permutation map of same rank as the input")
        layout = source.strided()
        if layout is None or (target.shape, target.strided()) != (
            tuple(source.shape[i] for i in order),
            StridedLayout(tuple(layout.strides[i] for i in order), layout.offset),
        ):
            raise self.invalid(f"result type '{target}' is not the transposed input type")


class SameTypes(Directive):
    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parsed.types |= dict.fromkeys((field.name for field in self.fields), parser.type_list())

    def spell(self, printer: Printer, op: Op) -> str:
        return printer.types(op.operands)


class DistinctObjectsOp(Op, name="memref.distinct_objects", traits=[PURE]):
    """Promises that some memrefs do not overlap."""

    sources, outputs = operands(MEMREF), results(MEMREF)
    format = "$sources attr-dict `:` custom<SameTypes>($sources, $outputs)"

    def verify(self) -> None:
        if not self.operands or types_of(self.operands) != types_of(self.results):
            raise self.invalid("needs at least one operand, and a result of each operand's type")
