"""Properties that op declarations share. The verifier enforces them."""

from __future__ import annotations

from collections.abc import Callable

from gridlift.ir.hints import Any
from gridlift.ir.types import Type


class Trait:
    pass


TERMINATOR = Trait()
"""The op ends a block."""
ISOLATED = Trait()
"""The op's regions use no value that is defined outside them."""
SYMBOL = Trait()
"""The op's `sym_name` names it in the symbol table around it."""
SYMBOL_TABLE = Trait()
"""The op's one block holds symbols, in any order and with no terminator."""
GRAPH = Trait()
"""The op's one block holds ops in any order, with no terminator."""
SINGLE_BLOCK = Trait()
"""Each region of the op has at most one block."""
DECIDED_BY_OUTLINE = Trait()
"""The op's `verify` and `print` see no more of a region than `gridlift.ir.likeness` does."""
PURE = Trait()
"""The op touches no memory and does nothing but give its results."""
CONSTANT = Trait()
"""The op is pure, has no operands, and always gives the same result. Any number of a type
that it takes is as valid as another."""
COMMUTATIVE = Trait()
"""The op's two operands may change places."""
RECURSIVE_EFFECTS = Trait()
"""The op does to memory only what the ops in its regions do."""


class Effect(Trait):
    """What the op does to the memory of a field's values, or without a field to any memory.

    An op that is not pure and declares no effect may do anything.
    """

    def __init__(self, kind: str, field: str = "") -> None:
        self.kind = kind
        """`read`, `write`, `allocate` or `free`."""
        self.field = field


def reads(field: str) -> Effect:
    return Effect("read", field)


def writes(field: str = "") -> Effect:
    return Effect("write", field)


class HasParent(Trait):
    def __init__(self, *names: str) -> None:
        self.names = names


class EndsWith(Trait):
    """Each region is one block that ends in this op, which the custom form may leave out."""

    def __init__(self, name: str) -> None:
        self.name = name


class TypeRule(Trait):
    """The type of each target field follows from that of the source field.

    The parser and the builder infer types by the rule; the verifier holds the op to it. For a
    variadic target, `derive` may give a list. It gives None where the source has no such type.
    """

    def __init__(
        self,
        targets: str,
        source: str,
        derive: Callable[[Any], Type | list[Type] | None],
        complaint: str,
    ) -> None:
        self.targets = targets.split()
        self.target_set = set(self.targets)
        self.source = source
        self.derive = derive
        self.complaint = complaint


def same_type(names: str, complaint: str = "") -> list[Trait]:
    """The named operands and results all have one type."""
    fields = names.split()
    complaint = complaint or f"failed to verify that all of {{{', '.join(fields)}}} have same type"
    return [TypeRule(names, field, lambda type: type, complaint) for field in fields]


def all_same_type(names: str) -> list[Trait]:
    return same_type(names, "requires the same type for all operands and results")


def derived_type(
    target: str, source: str, derive: Callable[[Any], Type | list[Type] | None], summary: str
) -> Trait:
    return TypeRule(target, source, derive, f"failed to verify that {summary}")
