"""Operations, blocks, regions and values.

Values keep no list of their uses: that would slow every read of a file, and passes rewrite in one
walk with a mapping instead (see `gridlift.ir.rewrite`).
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from gridlift.errors import Error, Note, PassWarning
from gridlift.ir.attributes import NO_ATTRIBUTES, DictAttr
from gridlift.ir.definition import PARTS, FieldTypes, OpDefinition, adds_to_definition, as_list
from gridlift.ir.fields import VARIADIC, Field
from gridlift.ir.hints import TYPE_CHECKING, Any, ClassVar, Self, TypeVar
from gridlift.ir.location import NOWHERE, ArgumentLocation, Location, LocationAttr, Source
from gridlift.ir.traits import Trait
from gridlift.ir.types import Attribute, Type

if TYPE_CHECKING:
    from gridlift.ir.likeness import Likeness
    from gridlift.ir.symbols import SymbolTables

OpT = TypeVar("OpT", bound="Op")

_type_of = attrgetter("type")
DECLARED_OPS: dict[str, type[Op]] = {}
FAMILY_OPS: dict[str, tuple[type[Op], str, Sequence[Trait]]] = {}
"""The base, summary and traits of each op whose class the registry makes on first use."""


class Value:
    """An op's result or a block's argument."""

    __slots__ = ("_location", "owner", "type")
    _location: tuple[Source | None, int, LocationAttr | None]

    def __init__(self, type: Type, owner: Op | Block) -> None:
        self.type = type
        self.owner = owner

    @property
    def block(self) -> Block | None:
        """The block in which the value is defined."""
        return self.owner if isinstance(self.owner, Block) else self.owner.parent

    @property
    def location(self) -> Location:
        """An argument's own location, if it has one; else that of the op that defines it."""
        if isinstance(self.owner, Op):
            return self.owner.location
        if own := getattr(self, "_location", None):
            return own if isinstance(own, Location) else ArgumentLocation(*own)
        holder = self.owner.parent and self.owner.parent.parent
        return holder.location if holder else NOWHERE

    @location.setter
    def location(self, location: Location) -> None:
        self._location = location

    def __repr__(self) -> str:
        return f"<value of type {self.type}>"


class Block:
    __slots__ = ("arguments", "ops", "parent")

    def __init__(self, argument_types: Iterable[Type] = (), ops: Iterable[Op] = ()) -> None:
        self.arguments = [Value(type, self) for type in argument_types] if argument_types else []
        self.parent: Region | None = None
        self.ops: list[Op] = []
        if ops:
            self.set_ops(ops)

    def set_ops(self, ops: Iterable[Op]) -> None:
        self.ops = list(ops)
        for op in self.ops:
            op.parent = self

    def append(self, op: OpT) -> OpT:
        op.parent = self
        self.ops.append(op)
        return op

    def insert(self, position: int, ops: Iterable[Op]) -> None:
        self.set_ops([*self.ops[:position], *ops, *self.ops[position:]])

    @property
    def values(self) -> list[Value]:
        """The block's arguments, and the results of its ops."""
        return self.arguments + [value for op in self.ops for value in op.results]

    @property
    def successors(self) -> Sequence[Block]:
        return self.ops[-1].successors if self.ops else ()


class Region:
    __slots__ = ("blocks", "parent")

    def __init__(self, *blocks: Block) -> None:
        self.blocks = list(blocks)
        self.parent: Op | None = None
        for block in blocks:
            block.parent = self

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    def append(self, block: Block) -> Block:
        block.parent = self
        self.blocks.append(block)
        return block

    def walk(self) -> Iterator[Op]:
        """Every op in the region at any depth, in the order of the text."""
        return _walk([op for block in self.blocks for op in block.ops])


class _OpClass(type):
    """Gives every op class its own declaration, and no instance dictionary."""

    def __new__(
        mcs, title: str, bases: tuple[type, ...], body: dict[str, Any], **keywords: Any
    ) -> _OpClass:
        body["__slots__"], body["declared_fields"], body["definition"] = (), {}, _LAZY
        return type.__new__(mcs, title, bases, body, **keywords)


class _LazyDefinition:
    """Stands in until first use, so that a dialect is cheap to import."""

    def __get__(self, op: object, cls: type[Op]) -> OpDefinition:
        base, *others = cls.__bases__
        is_same = issubclass(base, Op) and not others and not adds_to_definition(cls)
        cls.definition = base.definition if is_same else OpDefinition(cls)  # type: ignore[attr-defined]
        return cls.definition


_LAZY = _LazyDefinition()


class OpSlots:
    """An op's storage.

    CPython is quickest where one line of code always meets one class. So code that makes very
    many ops fills in an instance of this, and then assigns the op's class to `__class__`.
    """

    __slots__ = (
        "_offset",
        "_source",
        "_written",
        "attributes",
        "likeness",
        "operands",
        "parent",
        "regions",
        "results",
        "successors",
    )


class Op(OpSlots, metaclass=_OpClass):
    """An operation. Each kind of op is a subclass that declares its fields and its format.

    An op with an irregular syntax is a `CustomOp` instead, and one with neither has only the
    generic form.
    """

    _offset: int
    _source: Source | None
    _written: LocationAttr | None
    likeness: Likeness
    """As of the last time that the op was verified or printed."""

    name: ClassVar[str]
    definition: ClassVar[OpDefinition]
    declared_fields: ClassVar[dict[str, Field[Any]]]
    declared_traits: ClassVar[Sequence[Trait]] = ()
    format: ClassVar[str | None] = None
    default_dialect: ClassVar[str] = ""
    """The dialect whose ops need no prefix directly inside this op."""
    discardable: ClassVar[Sequence[str]] = ()
    """Declared attributes that MLIR's generic form does not list among the properties."""
    other_properties: ClassVar[Sequence[str]] = ()
    """Properties that gridlift only carries along."""

    def __init_subclass__(cls, name: str = "", traits: Sequence[Trait] = ()) -> None:
        cls.declared_traits = traits
        if name:
            cls.name = name
            DECLARED_OPS[name] = cls

    def __init__(
        self,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attributes: DictAttr = NO_ATTRIBUTES,
        regions: Iterable[Region] = (),
        successors: Iterable[Block] = (),
        location: Location = NOWHERE,
    ) -> None:
        self.operands = list(operands)
        self.results = tuple([Value(it, self) for it in result_types]) if result_types else ()
        self.attributes = attributes
        self.regions = regions = tuple(regions)
        self.successors = tuple(successors)
        self.parent: Block | None = None
        self._source, self._offset, self._written = location
        for region in regions:
            region.parent = self

    @classmethod
    def build(cls, location: Location = NOWHERE, /, **given: Any) -> Self:
        """Makes an op from its declared fields.

        An operand field takes values, an attribute field the Python value that its accessor
        gives, and a result field types, which may be left out where they can be inferred.
        """
        definition = cls.definition
        if unknown := given.keys() - definition.fields.keys():
            raise TypeError(f"'{cls.name}' has no field named {', '.join(sorted(unknown))}")
        attributes = {
            field.key: field.kind.encode(given[field.name])
            for field in definition.attributes
            if given.get(field.name) is not None
        }
        parts = definition.parts
        groups = {part: [as_list(f, given.get(f.name)) for f in parts[part]] for part in PARTS}
        known: FieldTypes = {}
        for field, values in zip(parts["operands"], groups["operands"], strict=True):
            if values and field.arity is not VARIADIC:
                known[field.name] = values[0].type
        for field, types in zip(parts["results"], groups["results"], strict=True):
            if types:
                known[field.name] = types
        definition.infer_types(known, attributes)
        result_types = definition.result_types(known)
        if result_types is None:
            raise TypeError(f"the result type of '{cls.name}' must be given")
        return cls(
            [value for group in groups["operands"] for value in group],
            result_types,
            definition.complete(attributes, groups["operands"]),
            [region for group in groups["regions"] for region in group or [Region()]],
            [block for group in groups["successors"] for block in group],
            location,
        )

    @property
    def location(self) -> Location:
        return Location(self._source, self._offset, self._written)

    @location.setter
    def location(self, location: Location) -> None:
        self._source, self._offset, self._written = location

    @property
    def is_ordered(self) -> bool:
        """Whether the op must keep its place among all others, whatever effects it declares."""
        return False

    @property
    def parent_op(self) -> Op | None:
        region = self.parent.parent if self.parent else None
        return region.parent if region else None

    def ancestors(self) -> Iterator[Op]:
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    def enclosing(self, cls: type[OpT]) -> OpT | None:
        op = self.parent_op
        while op is not None and not isinstance(op, cls):
            op = op.parent_op
        return op

    def inner_ops(self) -> list[Op]:
        """The ops directly in its regions."""
        return [op for region in self.regions for block in region.blocks for op in block.ops]

    def walk(self) -> Iterator[Op]:
        """This op and every op in it at any depth, in the order of the text."""
        return _walk([self])

    def set_attribute(self, name: str, value: Attribute | None) -> None:
        """Sets an attribute, or removes it if `value` is None."""
        self.attributes = self.attributes.updated({name: value})

    def remove(self) -> None:
        """Takes the op out of its block. To remove many ops, use `rewrite`."""
        if self.parent is not None:
            self.parent.ops.remove(self)
            self.parent = None

    def note(self, message: str) -> Note:
        return Note(message, self.location.place)

    def error(self, message: str, *notes: Note) -> Error:
        """An error at this op, for the caller to raise."""
        return Error(message, self.location.place, notes)

    def invalid(self, complaint: str, *notes: Note) -> Error:
        """An error at this op that begins with the op's name."""
        return self.error(f"'{self.name}' op {complaint}", *notes)

    def warn(self, message: str) -> None:
        warnings.warn(PassWarning(message, self.location.place), stacklevel=2)

    def verify(self) -> None:
        """Checks what the declaration cannot express, looking only at this op and into it.

        Without regions, or with the trait `DECIDED_BY_OUTLINE`, the outcome must be the same for
        ops that are alike (see `gridlift.ir.likeness`): it is remembered.
        """

    def verify_in_context(self, symbols: SymbolTables) -> None:
        """Checks the op against the ops around it, which have all passed `verify`."""

    def result_hints(self) -> dict[int, str]:
        """Names for the printer, by result position. Each starts a group of results."""
        definition = self.definition
        return {
            definition.span(self, field).indices(len(self.results))[0]: field.hint
            for field in definition.parts["results"]
            if field.hint and field.all(self)
        }

    def __str__(self) -> str:
        from gridlift.ir.verifier import is_valid
        from gridlift.syntax.printer import print_ir

        return print_ir(self, generic=not is_valid(self)).rstrip("\n")

    def __repr__(self) -> str:
        return f"<{self.name} op>"


def blank_op(
    cls: type[OpT],
    attributes: DictAttr,
    source: Source | None,
    offset: int,
    written: LocationAttr | None,
) -> OpT:
    """An op with only attributes and a location, in a third of the constructor's time."""
    op: Any = OpSlots()
    op.operands = []
    op.results = op.regions = op.successors = ()
    op.attributes = attributes
    op.parent = None
    op._source = source
    op._offset = offset
    op._written = written
    op.__class__ = cls
    return op  # type: ignore[no-any-return]


def declare_ops(
    base: type[Op], prefix: str, summaries: dict[str, str], traits: Sequence[Trait] = ()
) -> None:
    """Declares a family of ops that differ only in name."""
    for name, summary in summaries.items():
        FAMILY_OPS[prefix + name] = base, summary, traits


def family_member(name: str) -> Any:
    """A new class for one of `FAMILY_OPS`, which the caller enters among `DECLARED_OPS`."""
    base, summary, traits = FAMILY_OPS[name]
    title = name.partition(".")[2].title().replace(".", "").replace("_", "")
    body = {"name": name, "__doc__": summary, "__module__": base.__module__}
    return _OpClass(f"{title}Op", (base,), body, traits=traits)


def types_of(values: Iterable[Value]) -> list[Type]:
    return [*map(_type_of, values)]


def have_types(values: Iterable[Value], types: tuple[Type, ...]) -> bool:
    return tuple(map(_type_of, values)) == types


def _walk(ops: list[Op]) -> Iterator[Op]:
    ops.reverse()
    while ops:
        op = ops.pop()
        yield op
        if op.regions:
            for region in reversed(op.regions):
                for block in reversed(region.blocks):
                    ops += reversed(block.ops)
