"""The vector ops that only rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from gridlift.dialects.mixed_list import check_mixed, known
from gridlift.dialects.vector.common import shape_of, vector_type
from gridlift.ir.constraints import I64_ARRAY, I64_ATTR, I64_LIST, INDEX, VECTOR
from gridlift.ir.fields import attribute, operand, operands, result, results
from gridlift.ir.hints import Self
from gridlift.ir.operation import Op, Value
from gridlift.ir.traits import PURE, derived_type, same_type
from gridlift.ir.types import Type, VectorType, element_of, index
from gridlift.syntax.format import CAST_FORMAT, CustomOp
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer


def _elements(type: Type) -> list[Type] | None:
    # The cap keeps a huge shape from costing memory: no op in a real file has more operands.
    return [type.element] * min(type.count, 1 << 20) if isinstance(type, VectorType) else None


class BroadcastOp(Op, name="vector.broadcast", traits=[PURE]):
    """Repeats a scalar or a vector along new leading dimensions, and along those of size one."""

    source, result = operand(), result(VECTOR)
    format = f"$source {CAST_FORMAT}"

    def verify(self) -> None:
        source, target = self.source.type, vector_type(self.result)
        if element_of(source) is not target.element or len(shape_of(source)) > len(target.shape):
            raise self.invalid(f"cannot broadcast '{source}' to '{target}'")
        for old, new in zip(shape_of(source)[::-1], target.shape[::-1], strict=False):
            if old not in (1, new):
                raise self.invalid(f"dimension mismatch ({old} vs. {new})")


class Positioned(Op, traits=[PURE]):
    static_position = attribute(I64_LIST)

    def check_position(self, whole: VectorType, part: Type, dynamic: list[Value]) -> None:
        position = self.static_position
        check_mixed(self, "position", position, dynamic, len(position))
        is_rest = shape_of(part) == whole.shape[len(position) :]
        if len(position) > len(whole.shape) or not is_rest or element_of(part) is not whole.element:
            raise self.invalid(f"has {len(position)} indices, so '{part}' is no part of '{whole}'")
        for at, size in zip(known(position), whole.shape, strict=False):
            if at is not None and not -1 <= at < size:
                raise self.invalid(f"has the position {at} in a dimension of size {size}")


class ExtractOp(Positioned, name="vector.extract"):
    """An element, or a vector of the trailing dimensions."""

    source, position = operand(VECTOR), operands(INDEX)
    result = result()
    format = """
        $source `` custom<MixedList>($position, $static_position) attr-dict
        `:` type($result) `from` type($source)
    """

    def verify(self) -> None:
        self.check_position(vector_type(self.source), self.result.type, self.position)


class InsertOp(Positioned, name="vector.insert", traits=same_type("dest result")):
    """A vector with one element, or one vector of the trailing dimensions, replaced."""

    value, dest, position = operand(), operand(VECTOR), operands(INDEX)
    result = result(VECTOR)
    format = """
        $value `,` $dest custom<MixedList>($position, $static_position) attr-dict
        `:` type($value) `into` type($dest)
    """

    def verify(self) -> None:
        self.check_position(vector_type(self.dest), self.value.type, self.position)


class FromElementsOp(
    Op,
    name="vector.from_elements",
    traits=[PURE, derived_type("elements", "result", _elements, "operand types match the result")],
):
    """A vector of the given elements, in row-major order."""

    elements, result = operands(), result(VECTOR)
    format = "$elements attr-dict `:` type($result)"


class StepOp(Op, name="vector.step", traits=[PURE]):
    """The indices 0, 1, 2 and so on."""

    result = result(VECTOR)
    format = "attr-dict `:` type($result)"

    def verify(self) -> None:
        type = vector_type(self.result)
        if type.element is not index or len(type.shape) != 1:
            raise self.invalid("result #0 must be vector of index values of ranks 1")


class ShapeCastOp(Op, name="vector.shape_cast", traits=[PURE]):
    """The same elements in another shape."""

    source, result = operand(VECTOR), result(VECTOR)
    format = f"$source {CAST_FORMAT}"

    def verify(self) -> None:
        source, target = vector_type(self.source), vector_type(self.result)
        if (source.count, source.element) != (target.count, target.element):
            raise self.invalid("has different elements at source and result")


class ShuffleOp(CustomOp, name="vector.shuffle", traits=[PURE]):
    """Picks rows, by position, from two vectors laid end to end."""

    first, second = operand(VECTOR), operand(VECTOR)
    mask = attribute(I64_LIST)
    result = result(VECTOR)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        uses, mask = parser.uses(), parser.delimited("[]", parser.integer)
        attributes = cls.definition.complete({**parser.attr_dict(), "mask": I64_LIST.encode(mask)})
        parser.expect(":")
        types = parser.type_list()
        picked = VectorType((len(mask), *shape_of(types[0])[1:]), element_of(types[0]))
        return cls(parser.resolve_all(uses, types), [picked], attributes)

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.names(self.operands)} {list(self.mask)}")
        printer.write(f"{printer.attr_dict(self, ['mask'])} : {printer.types(self.operands)}")

    def verify(self) -> None:
        types = [vector_type(value) for value in (*self.operands, self.result)]
        if len({(type.shape[1:], type.element) for type in types}) != 1:
            raise self.invalid("dimension mismatch")
        rows = sum(type.shape[0] if type.shape else 1 for type in types[:2])
        if types[2].shape[:1] != (len(self.mask),) or not all(-1 <= i < rows for i in self.mask):
            raise self.invalid("mask does not match the operands and the result")


class ToElementsOp(
    Op,
    name="vector.to_elements",
    traits=[PURE, derived_type("elements", "source", _elements, "result types match the source")],
):
    """The elements, in row-major order."""

    source, elements = operand(VECTOR), results()
    format = "$source attr-dict `:` type($source)"


class BitCastOp(Op, name="vector.bitcast", traits=[PURE]):
    """The bits of each row as elements of another type."""

    source, result = operand(VECTOR), result(VECTOR)
    format = f"$source {CAST_FORMAT}"

    def verify(self) -> None:
        types = vector_type(self.source), vector_type(self.result)
        if len({(len(it.shape), it.shape[:-1]) for it in types}) > 1:
            raise self.invalid("dimension size mismatch")
        if len({it.count * getattr(it.element, "width", 64) for it in types}) > 1:
            raise self.invalid("source/result bitwidth of the minor 1-D vectors must be equal")


def _doubled(type: Type) -> Type | None:
    if not isinstance(type, VectorType):
        return None
    return VectorType((*type.shape[:-1], 2 * prod(type.shape[-1:])), type.element, type.scalable)


class InterleaveOp(
    Op,
    name="vector.interleave",
    traits=[
        PURE,
        *same_type("lhs rhs"),
        derived_type("result", "lhs", _doubled, "the width doubles"),
    ],
):
    """Elements from two vectors in turn, along the last dimension."""

    lhs, rhs, result = operand(VECTOR), operand(VECTOR), result(VECTOR)
    format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


class DeinterleaveOp(
    Op,
    name="vector.deinterleave",
    traits=[
        PURE,
        *same_type("even odd"),
        derived_type("source", "even", _doubled, "the width halves"),
    ],
):
    """The even and the odd elements along the last dimension."""

    source = operand(VECTOR)
    even, odd = result(VECTOR, "res1"), result(VECTOR, "res2")
    format = "$source attr-dict `:` type($source) `->` type($even)"


class TransposeOp(Op, name="vector.transpose", traits=[PURE]):
    """The same elements, with the dimensions in another order."""

    source, result = operand(VECTOR), result(VECTOR)
    permutation = attribute(I64_LIST)
    format = f"$source `,` $permutation {CAST_FORMAT}"

    def verify(self) -> None:
        source, target = vector_type(self.source), vector_type(self.result)
        if sorted(self.permutation) != list(range(len(source.shape))):
            raise self.invalid("expects a permutation of the source's dimensions")
        shape = tuple(source.shape[i] for i in self.permutation)
        if (target.shape, target.element) != (shape, source.element):
            raise self.invalid(f"'{target}' is not the transposed '{source}'")


class StridedSlice(Op, traits=[PURE]):
    offsets, strides = attribute(I64_ARRAY), attribute(I64_ARRAY)

    def check_window(self, whole: VectorType, part: VectorType, sizes: Sequence[int]) -> None:
        if set(self.strides) - {1}:
            raise self.invalid("expected strides to be confined to [1, 2)")
        if part.element is not whole.element or not (
            len(self.offsets) == len(sizes) <= len(whole.shape)
        ):
            raise self.invalid(f"has offsets that do not place '{part}' in '{whole}'")
        for offset, size, limit in zip(self.offsets, sizes, whole.shape, strict=False):
            if offset < 0 or size < 1 or offset + size > limit:
                raise self.invalid(f"has {size} elements from {offset}, in a dimension of {limit}")


class ExtractStridedSliceOp(StridedSlice, name="vector.extract_strided_slice"):
    """A window on the leading dimensions."""

    source, result = operand(VECTOR), result(VECTOR)
    sizes = attribute(I64_ARRAY)
    format = f"$source {CAST_FORMAT}"

    def verify(self) -> None:
        source, target, sizes = vector_type(self.source), vector_type(self.result), self.sizes
        self.check_window(source, target, sizes)
        if len(self.strides) != len(sizes) or target.shape != (*sizes, *source.shape[len(sizes) :]):
            raise self.invalid("expected sizes and strides that match the result type")


class InsertStridedSliceOp(
    StridedSlice, name="vector.insert_strided_slice", traits=same_type("dest result")
):
    """A vector with a window on its trailing dimensions replaced."""

    value, dest, result = operand(VECTOR), operand(VECTOR), result(VECTOR)
    format = "$value `,` $dest attr-dict `:` type($value) `into` type($dest)"

    def verify(self) -> None:
        part, whole = vector_type(self.value), vector_type(self.dest)
        self.check_window(whole, part, (1,) * (len(whole.shape) - len(part.shape)) + part.shape)
        if len(self.strides) != len(part.shape):
            raise self.invalid("expected strides of same size as source vector rank")


class VectorScaleOp(Op, name="vector.vscale", traits=[PURE]):
    """The factor in the length of a scalable vector."""

    result = result(INDEX, "vscale")
    format = "attr-dict"


class ScalablePart(Op, traits=[PURE]):
    pos = attribute(I64_ATTR)

    def check_part(self, whole: VectorType, part: VectorType) -> None:
        if not whole.scalable or {len(whole.shape), len(part.shape)} != {1}:
            raise self.invalid("needs a scalable vector and a part of it, both of rank 1")
        if part.element is not whole.element or self.pos % part.count:
            raise self.invalid("needs one element type, and a multiple of the part's length")


class ScalableExtractOp(ScalablePart, name="vector.scalable.extract"):
    """A part of a scalable vector."""

    source, result = operand(VECTOR), result(VECTOR)
    format = "$source `[` $pos `]` attr-dict `:` type($result) `from` type($source)"

    def verify(self) -> None:
        self.check_part(vector_type(self.source), vector_type(self.result))


class ScalableInsertOp(
    ScalablePart, name="vector.scalable.insert", traits=same_type("dest result")
):
    """A scalable vector with a part replaced."""

    value, dest, result = operand(VECTOR), operand(VECTOR), result(VECTOR)
    format = "$value `,` $dest `[` $pos `]` attr-dict `:` type($value) `into` type($dest)"

    def verify(self) -> None:
        self.check_part(vector_type(self.dest), vector_type(self.value))
