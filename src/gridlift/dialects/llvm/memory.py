"""The llvm ops on pointers and memory."""

from __future__ import annotations

from gridlift.dialects.llvm.arithmetic import INTEGER_LIKE
from gridlift.dialects.llvm.types import (
    POINTER,
    POINTER_LIKE,
    VALUE,
    ArrayType,
    StructType,
    member_type,
)
from gridlift.dialects.mixed_list import spell_mixed
from gridlift.ir.constraints import (
    I32_ATTR,
    I32_LIST,
    I64_ATTR,
    INTEGER,
    STRING,
    TYPE_ATTR,
    KeywordKind,
    is_float,
    is_signless,
)
from gridlift.ir.fields import (
    attribute,
    default_attribute,
    flag,
    operand,
    operands,
    optional_attribute,
    result,
)
from gridlift.ir.hints import Self
from gridlift.ir.operation import Op, Value
from gridlift.ir.traits import PURE, Effect, derived_type, reads, same_type, writes
from gridlift.ir.types import Type, VectorType, element_of, i1
from gridlift.syntax.format import CAST_FORMAT, CustomOp
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer

_ORDERING = KeywordKind("not_atomic unordered monotonic - acquire release acq_rel seq_cst")
_UPDATES = KeywordKind(
    "xchg add sub _and nand _or _xor max min umax umin fadd fsub fmax fmin uinc_wrap udec_wrap "
    "usub_cond usub_sat fmaximum fminimum"
)
_DYNAMIC_INDEX = -(2**31)
_WRAP_FLAGS = {"inbounds": 3, "nusw": 2, "nuw": 4}
_SCOPE = "(`syncscope` `(` $syncscope^ `)`)?"


class PtrToIntOp(Op, name="llvm.ptrtoint", traits=[PURE]):
    """A pointer's address."""

    source, result = operand(POINTER_LIKE), result(INTEGER_LIKE)
    format = f"$source {CAST_FORMAT}"


class IntToPtrOp(Op, name="llvm.inttoptr", traits=[PURE]):
    """The pointer to an address."""

    source, result = operand(INTEGER_LIKE), result(POINTER_LIKE)
    format = f"$source {CAST_FORMAT}"
    other_properties = ("dereferenceable",)


class AddrSpaceCastOp(Op, name="llvm.addrspacecast", traits=[PURE]):
    """The same pointer in another address space."""

    source, result = operand(POINTER_LIKE), result(POINTER_LIKE)
    format = f"$source {CAST_FORMAT}"


class AllocaOp(Op, name="llvm.alloca", traits=[Effect("allocate", "result")]):
    """Room for `count` elements, until the function returns."""

    count = operand(INTEGER)
    element = attribute(TYPE_ATTR, "elem_type")
    alignment = optional_attribute(I64_ATTR)
    inalloca = flag()
    result = result(POINTER)
    format = """
        (`inalloca` $inalloca^)? $count `x` $element attr-dict `:` functional-type($count, $result)
    """


class GEPOp(CustomOp, name="llvm.getelementptr", traits=[PURE]):
    """The address of an element, and of members inside it."""

    base, dynamic_indices = operand(POINTER_LIKE), operands(INTEGER_LIKE)
    static_indices = attribute(I32_LIST, "rawConstantIndices")
    element = attribute(TYPE_ATTR, "elem_type")
    flags = default_attribute(I32_ATTR, 0, "noWrapFlags")
    result = result(POINTER_LIKE)

    @property
    def indices(self) -> list[int | Value]:
        values = iter(self.dynamic_indices)
        return [next(values) if it == _DYNAMIC_INDEX else it for it in self.static_indices]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flags = 0
        while not parser.at("%"):
            flags |= _WRAP_FLAGS[parser.one_of(list(_WRAP_FLAGS))]
            parser.accept("|")
        uses = [parser.use()]

        def index() -> int:
            if not parser.at("%"):
                return parser.integer(32)
            uses.append(parser.use())
            return _DYNAMIC_INDEX

        attributes = {"rawConstantIndices": I32_LIST.encode(parser.delimited("[]", index))}
        attributes |= {**parser.attr_dict(), "noWrapFlags": I32_ATTR.encode(flags)}
        parser.expect(":")
        signature = parser.function_type()
        parser.expect(",")
        complete = cls.definition.complete({**attributes, "elem_type": parser.type()})
        return cls(parser.resolve_all(uses, list(signature.inputs)), signature.results, complete)

    def print(self, printer: Printer) -> None:
        flags = self.flags
        words = ["inbounds" if flags & 1 else "nusw"] * bool(flags & 3) + ["nuw"] * bool(flags & 4)
        printer.write(f" {'|'.join(words)}" * bool(words) + f" {printer.name(self.base)}")
        printer.write(spell_mixed(printer, self.indices, "[]"))
        printer.write(printer.attr_dict(self, self.definition.property_keys))
        printer.write(f" : {printer.function_type(self.operands, self.results)}")
        printer.write(f", {printer.show(self.element)}")

    def verify(self) -> None:
        if self.static_indices.count(_DYNAMIC_INDEX) != len(self.dynamic_indices):
            raise self.invalid(
                "expected as many dynamic indices as specified in 'rawConstantIndices'"
            )
        type: Type | None = self.element
        for position, at in enumerate(self.static_indices[1:], 1):
            type = (
                type.element
                if isinstance(type, ArrayType | VectorType)
                else member_type(type, [at])
            )
            if type is None:
                raise self.invalid(f"index {position} is not a constant that names a member")


class Access(Op):
    alignment = optional_attribute(I64_ATTR)
    volatile = flag("volatile_")
    syncscope = optional_attribute(STRING)
    other_properties = (
        "access_groups",
        "alias_scopes",
        "dereferenceable",
        "noalias_scopes",
        "tbaa",
    )


class PlainAccess(Access):
    ordering = default_attribute(_ORDERING, "not_atomic")
    nontemporal, invariant_group = flag(), flag("invariantGroup")

    @property
    def is_ordered(self) -> bool:
        return self.volatile or self.ordering != "not_atomic"


_ATOMIC = f"(`atomic` {_SCOPE} $ordering^)?"
_GROUP = "(`invariant_group` $invariant_group^)?"


class LoadOp(PlainAccess, name="llvm.load", traits=[reads("address")]):
    """Reads a value."""

    address, value = operand(POINTER), result(VALUE)
    invariant = flag()
    format = f"""
        (`volatile` $volatile^)? $address {_ATOMIC} (`invariant` $invariant^)? {_GROUP} attr-dict
        `:` type($address) `->` type($value)
    """


class StoreOp(PlainAccess, name="llvm.store", traits=[writes("address")]):
    """Writes a value."""

    value, address = operand(VALUE), operand(POINTER)
    format = f"""
        (`volatile` $volatile^)? $value `,` $address {_ATOMIC} {_GROUP} attr-dict
        `:` type($value) `,` type($address)
    """


class AtomicRMWOp(Access, name="llvm.atomicrmw", traits=same_type("value result")):
    """Combines a value into memory in one indivisible step, and gives the old one."""

    kind, ordering = attribute(_UPDATES, "bin_op"), attribute(_ORDERING)
    address, value, result = operand(POINTER), operand(VALUE), result(VALUE)
    format = f"""
        (`volatile` $volatile^)? $kind $address `,` $value {_SCOPE} $ordering attr-dict
        `:` type($address) `,` type($value)
    """

    def verify(self) -> None:
        type = self.value.type
        fits = is_float(element_of(type)) if self.kind[0] == "f" else is_signless(type)
        if not fits and self.kind != "xchg":
            raise self.invalid(f"cannot apply '{self.kind}' to '{type}'")


class AtomicCmpXchgOp(
    Access,
    name="llvm.cmpxchg",
    traits=[
        *same_type("expected value"),
        derived_type(
            "result", "value", lambda it: StructType((it, i1)), "result has a value and i1"
        ),
    ],
):
    """Compare-and-swap. Gives the old value, and whether it was replaced."""

    address, expected, value = operand(POINTER), operand(VALUE), operand(VALUE)
    success_ordering, failure_ordering = attribute(_ORDERING), attribute(_ORDERING)
    weak = flag()
    result = result()
    format = f"""
        (`weak` $weak^)? (`volatile` $volatile^)? $address `,` $expected `,` $value {_SCOPE}
        $success_ordering $failure_ordering attr-dict `:` type($address) `,` type($value)
    """


class FenceOp(Op, name="llvm.fence"):
    """Orders the thread's accesses to memory."""

    ordering, syncscope = attribute(_ORDERING), optional_attribute(STRING)
    format = f"{_SCOPE} $ordering attr-dict"
