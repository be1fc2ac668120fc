"""Immutable records of which only one exists per value, so that they compare by identity."""

from __future__ import annotations

from _thread import RLock
from _weakref import ref
from collections.abc import Callable

from gridlift.ir.hints import Any, ClassVar, dataclass_transform


class _Entry(ref):  # type: ignore[type-arg]
    """A table's hold on a record, which ends with the record. `WeakValueDictionary` is slower."""

    __slots__ = ("key", "table")
    key: tuple[Any, ...]
    table: dict[tuple[Any, ...], _Entry]


_lock = RLock()
_new: Callable[[type], Any] = object.__new__


# The lock is a default, because records also die while the interpreter clears this module.
def _forget(entry: _Entry, lock: RLock = _lock) -> None:
    with lock:
        if entry.table.get(entry.key) is entry:
            del entry.table[entry.key]


@dataclass_transform(eq_default=False)
class _Interning(type):
    """Turns annotations into slots, and construction into a table lookup."""

    fields: tuple[str, ...]
    defaults: dict[str, Any]
    canonical: Callable[..., tuple[Any, ...]] | None
    _recipe: tuple[int, Any, dict[tuple[Any, ...], _Entry], list[tuple[int, Any]], Any]
    """All that construction needs, since each attribute of a class is slow to find."""
    _tails: dict[int, tuple[Any, ...]]
    """The defaults that follow each number of arguments."""

    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> _Interning:
        hints = body.get("__annotations__", {})
        fields = tuple([field for field, hint in hints.items() if not hint.startswith("ClassVar")])
        if fields:
            body["fields"] = fields
            body["defaults"] = {field: body.pop(field) for field in fields if field in body}
        body["__slots__"] = fields + body.get("__slots__", ())
        cls = super().__new__(mcs, name, bases, body)
        setters = [(i, getattr(cls, field).__set__) for i, field in enumerate(cls.fields)]
        cls._recipe = len(setters), cls.canonical, {}, setters, getattr(cls, "__post_init__", None)
        cls._tails = {}
        return cls

    def __call__(cls, *values: Any, **named: Any) -> Any:
        count, canonical, table, setters, post_init = cls._recipe
        if named:
            values += cls._tail(len(values), named)
        elif len(values) != count:
            if len(values) not in cls._tails:
                cls._tails[len(values)] = cls._tail(len(values), {})
            values += cls._tails[len(values)]
        if canonical is not None:
            values = canonical(*values)
        entry = table.get(values)
        if entry is not None and (instance := entry()) is not None:
            return instance
        instance = _new(cls)
        for position, setter in setters:
            setter(instance, values[position])
        if post_init is not None:
            post_init(instance)
        entry = _Entry(instance, _forget)
        entry.key = values
        entry.table = table
        # Another thread may have been quicker, and a dead record's entry may still be there.
        while (first := table.setdefault(values, entry)) is not entry:
            if (winner := first()) is not None:
                return winner
            _forget(first)
        return instance

    def _tail(cls, count: int, named: dict[str, Any]) -> tuple[Any, ...]:
        rest, given = cls.fields[count:], cls.defaults | named
        if not named.keys() <= set(rest) <= given.keys() or not rest:
            raise TypeError(f"{cls.__name__} takes the arguments {', '.join(cls.fields)}")
        return tuple([given[field] for field in rest])


class Interned(metaclass=_Interning):
    """Subclasses list their fields as annotations. Every field must be hashable.

    A subclass may define the static method `canonical`, which maps the constructor's arguments
    to the one spelling that equal values share, and `__post_init__`, which finishes a new record.
    """

    __slots__ = ("__weakref__",)
    fields: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[dict[str, Any]] = {}  # noqa: RUF012
    canonical: ClassVar[Any] = None

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field) for field in self.fields)
