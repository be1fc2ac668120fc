"""What ops do to memory, and which values may name the same memory."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from gridlift.ir.operation import Block, Op, Value
from gridlift.ir.types import MemRefType, TensorType, UnrankedMemRefType


class Access(NamedTuple):
    kind: str
    """`read`, `write`, `allocate` or `free`."""
    value: Value | None = None
    """None for any memory."""


Accesses = frozenset[Access]
ANYTHING = frozenset([Access("read"), Access("write")])
NOTHING: Accesses = frozenset()
# Beyond this many, accesses forget their buffers, so that comparing two sets takes bounded time.
_MOST_ACCESSES = 64


def union(*sets: Accesses) -> Accesses:
    found = NOTHING.union(*sets)
    return found if len(found) <= _MOST_ACCESSES else frozenset(Access(it.kind) for it in found)


def own_effects(op: Op) -> Accesses:
    """Leaves out the ops in the op's regions."""
    definition = op.definition
    if definition.is_pure or definition.has_recursive_effects:
        return NOTHING
    if not definition.effects or op.is_ordered:
        return ANYTHING
    accesses = (
        Access(effect.kind, getattr(op, effect.field) if effect.field else None)
        for effect in definition.effects
    )
    return frozenset(
        it for it in accesses if not (it.value and isinstance(it.value.type, TensorType))
    )


class Effects:
    """The effects of ops with all that they hold, each computed once."""

    def __init__(self) -> None:
        self._known: dict[Op, Accesses] = {}
        self._origins: dict[Value, Value] = {}

    def of(self, op: Op) -> Accesses:
        """Each access names the origin of its memory, and not a view."""
        if op.definition.is_pure:
            return NOTHING
        if op not in self._known:
            own = (Access(kind, value and self.origin(value)) for kind, value in own_effects(op))
            inner = op.inner_ops() if op.definition.has_recursive_effects else ()
            self._known[op] = union(frozenset(own), *map(self.of, inner))
        return self._known[op]

    def origin(self, value: Value) -> Value:
        """The value of which a memref is a view, through any number of views."""
        views = []
        while value not in self._origins and (source := viewed(value)):
            views.append(value)
            value = source
        found = self._origins.get(value, value)
        self._origins.update(dict.fromkeys(views, found))
        return found

    def changes_memory(self, op: Op) -> bool:
        return any(access.kind in ("write", "free") for access in self.of(op))

    def is_removable(self, op: Op) -> bool:
        """Whether the op matters only for its results."""
        definition = op.definition
        return not (definition.is_terminator or definition.is_symbol or self.changes_memory(op))


def is_memref(value: Value) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def viewed(value: Value) -> Value | None:
    """The memref whose buffer a view shares."""
    if not (isinstance(op := value.owner, Op) and op.definition.is_pure and is_memref(value)):
        return None
    sources = [it for it in op.operands if is_memref(it)]
    return sources[0] if len(sources) == 1 or op.name == "memref.reshape" else None


class Identity(NamedTuple):
    kind: str
    """`fresh`, `global`, `argument` or `unknown`."""
    name: object
    """What tells the buffer from others of its kind."""


def identity(value: Value) -> Identity:
    """Of a memref that is no view."""
    owner = value.owner
    if isinstance(owner, Op):
        if owner.name == "memref.get_global":
            return Identity("global", owner.attributes.get("name"))
        is_fresh = Access("allocate", value) in own_effects(owner)
        return Identity("fresh" if is_fresh else "unknown", value)
    return Identity(_argument_kind(value, owner), value)


def _argument_kind(value: Value, block: Block) -> str:
    region = block.parent
    holder = region.parent if region else None
    if region is None or holder is None or block is not region.entry:
        return "unknown"
    signature = getattr(holder, "function_type", None)
    if signature is None:
        return "fresh" if holder.name == "gpu.launch" else "unknown"
    position = block.arguments.index(value)
    if position >= len(signature.inputs):
        return "fresh"
    attributes = getattr(holder, "arg_attrs", None)
    return "fresh" if attributes and attributes[position].get("llvm.noalias") else "argument"


def conflict(first: Accesses, second: Accesses) -> bool:
    """Whether the order of two sets of accesses can matter."""

    def touched(accesses: Accesses, kinds: tuple[str, ...]) -> set[Value | None]:
        return {value for kind, value in accesses if kind in kinds}

    return any(
        _overlap(touched(one, ("write", "free")), touched(other, ("read", "write", "free")))
        for one, other in ((first, second), (second, first))
    )


def _overlap(first: set[Value | None], second: set[Value | None]) -> bool:
    if not first or not second:
        return False
    if None in first or None in second or not first.isdisjoint(second):
        return True
    one, other = ({identity(it) for it in side if it} for side in (first, second))
    pairs = product({it.kind for it in one}, {it.kind for it in other})
    return not one.isdisjoint(other) or any(
        "unknown" in pair or ("argument" in pair and "fresh" not in pair) for pair in pairs
    )
