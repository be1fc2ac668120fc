"""The arith ops that turn a number into one of another type."""

from __future__ import annotations

from collections.abc import Callable

from gridlift.dialects.arith import FAST_MATH, FAST_MATH_FORMAT, OVERFLOW, OVERFLOW_FORMAT
from gridlift.ir.attributes import NumberType
from gridlift.ir.constraints import FLOAT_LIKE, KeywordKind, is_float, is_signless
from gridlift.ir.fields import default_attribute, operand, optional_attribute, result
from gridlift.ir.hints import ClassVar
from gridlift.ir.operation import Op
from gridlift.ir.traits import PURE
from gridlift.ir.types import MemRefType, element_of, i32, index, with_element
from gridlift.syntax.format import CAST_FORMAT

ROUNDING_MODE = KeywordKind("to_nearest_even downward upward toward_zero to_nearest_away", i32)


class Cast(Op, traits=[PURE]):
    source = operand()
    result = result()
    format = f"$source {CAST_FORMAT}"
    converts: ClassVar[Callable[..., bool]]
    """Whether the op can turn the first element type into the second."""
    takes_memrefs = False

    def verify(self) -> None:
        source, target = self.source.type, self.result.type
        old, new = element_of(source), element_of(target)
        are_numbers = isinstance(old, NumberType) and isinstance(new, NumberType)
        fits = with_element(source, new) is target
        if self.takes_memrefs and isinstance(source, MemRefType) and isinstance(target, MemRefType):
            fits = source.shape == target.shape
        if not (are_numbers and fits and type(self).converts(old, new)):
            raise self.invalid(
                f"operand type '{source}' and result type '{target}' are cast incompatible"
            )


class IntegerExtension(Cast):
    converts = staticmethod(lambda a, b: is_signless(a) and is_signless(b) and a.width < b.width)


class IntegerToFloat(Cast):
    converts = staticmethod(lambda a, b: is_signless(a) and is_float(b))


class FloatToInteger(Cast):
    converts = staticmethod(lambda a, b: is_float(a) and is_signless(b))


class IndexCast(Cast):
    takes_memrefs = True
    converts = staticmethod(lambda a, b: index in (a, b) and (is_signless(a) or is_signless(b)))


class ExtSIOp(IntegerExtension, name="arith.extsi"):
    """Sign extension."""


class ExtUIOp(IntegerExtension, name="arith.extui"):
    """Zero extension."""


class SIToFPOp(IntegerToFloat, name="arith.sitofp"):
    """A signed integer as the nearest float."""


class UIToFPOp(IntegerToFloat, name="arith.uitofp"):
    """An unsigned integer as the nearest float."""


class FPToSIOp(FloatToInteger, name="arith.fptosi"):
    """A float as a signed integer, rounded towards zero."""


class FPToUIOp(FloatToInteger, name="arith.fptoui"):
    """A float as an unsigned integer, rounded towards zero."""


class IndexCastOp(IndexCast, name="arith.index_cast"):
    """Between index and integer, extending the sign."""


class IndexCastUIOp(IndexCast, name="arith.index_castui"):
    """Between index and integer, extending with zeros."""


class TruncIOp(Cast, name="arith.trunci"):
    """The low bits of an integer."""

    overflow = default_attribute(OVERFLOW, "", "overflowFlags")
    format = f"$source {OVERFLOW_FORMAT} {CAST_FORMAT}"
    converts = staticmethod(lambda a, b: is_signless(a) and is_signless(b) and a.width > b.width)


class ExtFOp(Cast, name="arith.extf"):
    """A float in a wider type."""

    fastmath = optional_attribute(FAST_MATH)
    format = f"$source {FAST_MATH_FORMAT} {CAST_FORMAT}"
    converts = staticmethod(lambda a, b: is_float(a) and is_float(b) and a.width < b.width)


class TruncFOp(Cast, name="arith.truncf"):
    """A float rounded to a narrower type."""

    roundingmode = optional_attribute(ROUNDING_MODE)
    fastmath = optional_attribute(FAST_MATH)
    format = f"$source ($roundingmode^)? {FAST_MATH_FORMAT} {CAST_FORMAT}"
    converts = staticmethod(lambda a, b: is_float(a) and is_float(b) and a.width > b.width)


class BitcastOp(Cast, name="arith.bitcast"):
    """The same bits as another type."""

    takes_memrefs = True
    converts = staticmethod(lambda a, b: index not in (a, b) and a.width == b.width)


class ScalingCast(Cast):
    scale = operand(FLOAT_LIKE)
    fastmath = optional_attribute(FAST_MATH)


_SCALING_FORMAT = (
    f"{FAST_MATH_FORMAT} attr-dict `:` type($source) `,` type($scale) `to` type($result)"
)


class ScalingExtFOp(ScalingCast, name="arith.scaling_extf"):
    """A float in a wider type, times the power of two in `scale`."""

    format = f"$source `,` $scale {_SCALING_FORMAT}"
    converts = staticmethod(ExtFOp.converts)


class ScalingTruncFOp(ScalingCast, name="arith.scaling_truncf"):
    """A float over the power of two in `scale`, rounded to a narrower type."""

    roundingmode = optional_attribute(ROUNDING_MODE)
    format = f"$source `,` $scale ($roundingmode^)? {_SCALING_FORMAT}"
    converts = staticmethod(TruncFOp.converts)
