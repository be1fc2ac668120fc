"""The llvm ops that compute values."""

from __future__ import annotations

from collections.abc import Sequence

from gridlift.dialects import arith
from gridlift.dialects.arith import casts
from gridlift.dialects.llvm.types import POINTER, VALUE, ArrayType, StructType, member_type
from gridlift.dialects.vector.common import vector_type
from gridlift.ir.attributes import ArrayAttr, Enum, FloatAttr, IntegerAttr, StringAttr, to_bytes
from gridlift.ir.constraints import (
    ANY_ATTR,
    BOOL_LIKE,
    FLOAT_LIKE,
    I32_ATTR,
    I32_LIST,
    I64_LIST,
    INTEGER,
    VECTOR,
    EnumKind,
    KeywordKind,
    instance_of,
    is_signless,
    like,
)
from gridlift.ir.elements import ElementsAttr
from gridlift.ir.fields import attribute, default_attribute, flag, operand, result
from gridlift.ir.operation import Op, Value, declare_ops
from gridlift.ir.traits import COMMUTATIVE, CONSTANT, PURE, all_same_type, derived_type, same_type
from gridlift.ir.types import Type, VectorType, element_of, i1, i8
from gridlift.syntax.elements import Directive, Parsed
from gridlift.syntax.format import CAST_FORMAT
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer

FAST_MATH = EnumKind(
    Enum(
        "llvm.fastmath",
        "nnan ninf nsz arcp contract afn reassoc",
        separator=", ",
        everything="fast",
    )
)
INTEGER_LIKE = like("signless integer or vector of signless integer", is_signless)
_BINARY_FORMAT = "attr-dict `:` type($result)"


class Overflow(Directive):
    """Flags that an integer holds as bits."""

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        if parser.accept_keyword("overflow"):
            words = parser.delimited("<>", lambda: parser.one_of(["none", "nsw", "nuw"]))
            bits = ("nsw" in words) + 2 * ("nuw" in words)
            parsed.attributes["overflowFlags"] = I32_ATTR.encode(bits)

    def spell(self, printer: Printer, op: Op) -> str:
        words = ("", "nsw", "nuw", "nsw, nuw")[self.fields[0].read(op) & 3]
        return f" overflow<{words}>" if words else ""


class QuotedKeyword(Directive):
    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parser.expect('"')
        [field] = self.fields
        parsed.attributes[field.key] = field.kind.encode(parser.one_of(field.kind.keywords))
        parser.expect('"')

    def spell(self, printer: Printer, op: Op) -> str:
        return f'"{self.fields[0].read(op)}"'


class IntegerBinary(arith.IntegerBinary):
    lhs, rhs, result = operand(INTEGER_LIKE), operand(INTEGER_LIKE), result(INTEGER_LIKE)


class WrappingBinary(IntegerBinary):
    overflow = default_attribute(I32_ATTR, 0, "overflowFlags")
    format = f"$lhs `,` $rhs `` custom<Overflow>($overflow) {_BINARY_FORMAT}"


class ExactBinary(IntegerBinary):
    exact = flag("isExact")
    format = f"(`exact` $exact^)? $lhs `,` $rhs {_BINARY_FORMAT}"


class FloatBinary(arith.FloatBinary):
    fastmath = default_attribute(FAST_MATH, "", "fastmathFlags")
    format = f"$lhs `,` $rhs {_BINARY_FORMAT}"


declare_ops(WrappingBinary, "llvm.", {"add": "Sum.", "mul": "Product."}, [COMMUTATIVE])
declare_ops(WrappingBinary, "llvm.", {"sub": "Difference.", "shl": "Left shift."})
declare_ops(
    ExactBinary,
    "llvm.",
    {
        "sdiv": "Signed quotient.",
        "udiv": "Unsigned quotient.",
        "ashr": "Right shift that keeps the sign.",
        "lshr": "Right shift that fills with zeros.",
    },
)
declare_ops(
    IntegerBinary,
    "llvm.",
    {
        "srem": "Signed remainder.",
        "urem": "Unsigned remainder.",
        "and": "Bitwise and.",
        "xor": "Bitwise exclusive or.",
    },
)
declare_ops(
    FloatBinary,
    "llvm.",
    {
        "fadd": "Sum.",
        "fsub": "Difference.",
        "fmul": "Product.",
        "fdiv": "Quotient.",
        "frem": "Remainder.",
    },
)


class OrOp(IntegerBinary, name="llvm.or"):
    """Bitwise or."""

    disjoint = flag("isDisjoint")
    format = f"(`disjoint` $disjoint^)? $lhs `,` $rhs {_BINARY_FORMAT}"


class FNegOp(arith.FloatUnary, name="llvm.fneg"):
    """Negation."""

    fastmath = default_attribute(FAST_MATH, "", "fastmathFlags")
    format = f"$source {_BINARY_FORMAT}"


class Comparison(arith.Comparison):
    format = "custom<QuotedKeyword>($predicate) $lhs `,` $rhs attr-dict `:` type($lhs)"


class ICmpOp(Comparison, name="llvm.icmp"):
    """Comparison of integers or pointers."""

    predicate = attribute(KeywordKind(arith.INTEGER_PREDICATES))
    lhs, rhs = (
        operand(
            like("signless integer or pointer", lambda it: is_signless(it) or POINTER.accepts(it))
        )
        for _ in range(2)
    )


class FCmpOp(Comparison, name="llvm.fcmp"):
    """Floating-point comparison."""

    predicate = attribute(KeywordKind(f"_{arith.FLOAT_PREDICATES.replace('true', '_true')}"))
    lhs, rhs = operand(FLOAT_LIKE), operand(FLOAT_LIKE)
    fastmath = default_attribute(FAST_MATH, "", "fastmathFlags")


class SelectOp(Op, name="llvm.select", traits=[PURE, *same_type("true_value false_value result")]):
    """One of two values, by a condition on the whole or on each element."""

    condition, true_value, false_value = operand(BOOL_LIKE), operand(VALUE), operand(VALUE)
    fastmath = default_attribute(FAST_MATH, "", "fastmathFlags")
    result = result(VALUE)
    format = """
        $condition `,` $true_value `,` $false_value attr-dict `:` type($condition) `,` type($result)
    """

    def verify(self) -> None:
        if self.condition.type not in (i1, arith.bool_like(self.result.type)):
            raise self.invalid("expected condition type to have the same shape as the result type")


class FreezeOp(Op, name="llvm.freeze", traits=[PURE, *all_same_type("source result")]):
    """A value, or any fixed one if it is poison."""

    source, result = operand(VALUE), result(VALUE)
    format = f"$source {_BINARY_FORMAT}"


class Unsigned(casts.Cast):
    non_negative = flag("nonNeg")
    format = f"(`nneg` $non_negative^)? $source {CAST_FORMAT}"


class SExtOp(casts.IntegerExtension, name="llvm.sext"):
    """Sign extension."""


class ZExtOp(Unsigned, casts.IntegerExtension, name="llvm.zext"):
    """Zero extension."""


class TruncOp(casts.Cast, name="llvm.trunc"):
    """The low bits of an integer."""

    overflow = default_attribute(I32_ATTR, 0, "overflowFlags")
    format = f"$source `` custom<Overflow>($overflow) {CAST_FORMAT}"
    converts = staticmethod(casts.TruncIOp.converts)


class SIToFPOp(casts.IntegerToFloat, name="llvm.sitofp"):
    """A signed integer as the nearest float."""


class UIToFPOp(Unsigned, casts.IntegerToFloat, name="llvm.uitofp"):
    """An unsigned integer as the nearest float."""


declare_ops(
    casts.FloatToInteger,
    "llvm.",
    {"fptosi": "A float as a signed integer.", "fptoui": "A float as an unsigned integer."},
)


class FPExtOp(casts.Cast, name="llvm.fpext"):
    """A float in a wider type."""

    converts = staticmethod(casts.ExtFOp.converts)


class FPTruncOp(casts.Cast, name="llvm.fptrunc"):
    """A float rounded to a narrower type."""

    converts = staticmethod(casts.TruncFOp.converts)


class BitcastOp(Op, name="llvm.bitcast", traits=[PURE]):
    """The same bits as another type."""

    source, result = operand(VALUE), result(VALUE)
    format = f"$source {CAST_FORMAT}"

    def verify(self) -> None:
        source, target = map(element_of, (self.source.type, self.result.type))
        if (POINTER.accepts(source) or POINTER.accepts(target)) and source is not target:
            raise self.invalid("can only cast pointers from and to pointers of one address space")


class ConstantOp(arith.ConstantLike, name="llvm.mlir.constant"):
    """A number, a vector or array of numbers, or a string."""

    value = attribute(ANY_ATTR)
    result = result(VALUE)
    format = "`(` $value `)` attr-dict `:` type($result)"

    def verify(self) -> None:
        value, type = self.value, self.result.type
        if isinstance(value, IntegerAttr) and not is_signless(type):
            raise self.invalid("expected integer type")
        if isinstance(value, FloatAttr) and getattr(type, "width", None) != value.type.width:
            raise self.invalid(f"expected float type of width {value.type.width}")
        if isinstance(value, StringAttr) and type is not string_type(value):
            raise self.invalid(f"expected '{string_type(value)}' for the string constant")
        if not isinstance(value, IntegerAttr | FloatAttr | StringAttr | ElementsAttr | ArrayAttr):
            raise self.invalid("only supports integer, float, string or elements attributes")


def string_type(text: StringAttr) -> Type:
    return ArrayType(len(to_bytes(text.value)), i8)


class Blank(Op, traits=[CONSTANT]):
    result = result(VALUE)
    format = _BINARY_FORMAT


declare_ops(
    Blank,
    "llvm.mlir.",
    {"undef": "Any value.", "poison": "A value not to be relied on.", "zero": "All bits clear."},
)

_ELEMENT = derived_type("value", "vector", element_of, "the value has the vector's element type")


class ExtractElementOp(Op, name="llvm.extractelement", traits=[PURE, _ELEMENT]):
    """An element of a vector."""

    vector, position = operand(VECTOR), operand(INTEGER)
    value = result()
    format = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


class InsertElementOp(
    Op, name="llvm.insertelement", traits=[PURE, _ELEMENT, *same_type("vector result")]
):
    """A vector with one element replaced."""

    vector, value, position = operand(VECTOR), operand(), operand(INTEGER)
    result = result(VECTOR)
    format = "$value `,` $vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


class DerivedType(Directive):
    """Spells nothing. The first field's type follows from the second's and from positions."""

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        target, source, positions = self.fields
        whole, listed = parsed.types[source.name], parsed.attributes[positions.key]
        assert isinstance(whole, Type)
        if target.name == "result":
            found: Type | None = _shuffled(whole, positions.kind.decode(listed))
        else:
            found = member_type(whole, positions.kind.decode(listed))
        if found is None:
            raise parser.op_error(f"has a position that '{whole}' does not have")
        parsed.types[target.name] = found

    def spell(self, printer: Printer, op: Op) -> str:
        return ""


def _shuffled(type: Type, mask: Sequence[int]) -> Type | None:
    if not isinstance(type, VectorType) or not mask:
        return None
    return VectorType((len(mask),), type.element, type.scalable)


class ShuffleVectorOp(Op, name="llvm.shufflevector", traits=[PURE, *same_type("first second")]):
    """Picks elements, by position, from two vectors laid end to end."""

    first, second = operand(VECTOR), operand(VECTOR)
    mask = attribute(I32_LIST)
    result = result(VECTOR)
    format = """
        $first `,` $second $mask attr-dict
        `:` type($first) custom<DerivedType>($result, $first, $mask)
    """

    def verify(self) -> None:
        count = 2 * vector_type(self.first).count
        is_inside = all(-1 <= position < count for position in self.mask)
        if self.result.type is not _shuffled(self.first.type, self.mask) or not is_inside:
            raise self.invalid("mask does not match the operands and the result")


class MemberAccess(Op, traits=[PURE]):
    container = operand(instance_of("LLVM aggregate type", ArrayType, StructType))
    position = attribute(I64_LIST)

    def check_member(self, value: Value) -> None:
        if member_type(self.container.type, self.position) is not value.type:
            raise self.invalid(f"Type mismatch: that position does not hold a '{value.type}'")


_MEMBER_FORMAT = """
    $container `` $position attr-dict
    `:` type($container) custom<DerivedType>($value, $container, $position)
"""


class ExtractValueOp(MemberAccess, name="llvm.extractvalue"):
    """A member of an array or a struct."""

    value = result()
    format = _MEMBER_FORMAT

    def verify(self) -> None:
        self.check_member(self.value)


class InsertValueOp(MemberAccess, name="llvm.insertvalue", traits=same_type("container result")):
    """An array or a struct with one member replaced."""

    value, result = operand(), result()
    format = f"$value `,` {_MEMBER_FORMAT}"

    def verify(self) -> None:
        self.check_member(self.value)
