"""Spells attributes and types for one printed text, with aliases named and ordered as in MLIR."""

from __future__ import annotations

from collections import Counter
from itertools import islice

from gridlift.ir.attributes import DialectAttr, DistinctAttr, IntegerAttr
from gridlift.ir.hints import TYPE_CHECKING
from gridlift.ir.types import Attribute, Type

if TYPE_CHECKING:
    from gridlift.ir.elements import Resource

_FLAT = {"#map", "#set"}


class Spellings:
    """Aliases are numbered by depth and then by first use, which is known only at the end.

    Maps and sets all have one depth, so a text with no other alias is right at once. Any other
    text is printed a second time, with the names that `final_names` gives.
    """

    def __init__(self, *, use_aliases: bool, names: dict[Attribute, str] | None = None) -> None:
        self.resources: dict[Resource, None] = {}
        self.hides_resources = False
        """Whether some text that gridlift does not interpret may refer to a resource."""
        self._use_aliases = use_aliases
        self._names = dict(names or {})
        self._counts: Counter[str] = Counter()
        self._texts: dict[Attribute, str] = {}
        self._definitions: dict[Attribute, str] = {}
        self._depths: dict[Attribute, int] = {}
        self._children: dict[Attribute, list[Attribute]] = {}
        self._open: list[Attribute] = []
        self._used: set[Attribute] = set()
        """What the ops show directly, other than as a trailing location."""
        self._distinct = self._reported = 0
        for attribute in self._names:
            self.show_late(attribute)

    def show(self, attribute: Attribute) -> str:
        if self._open:
            self._children.setdefault(self._open[-1], []).append(attribute)
        else:
            self._used.add(attribute)
        return self._texts.get(attribute) or self._spell(attribute)

    def inline(self, attribute: Attribute) -> str:
        """An attribute written out in full, whose alias is still defined, as MLIR has it."""
        self.show(attribute)
        return str(attribute)

    def show_late(self, attribute: Attribute) -> str:
        """Like `show`, where an alias may be defined after the ops."""
        return self._texts.get(attribute) or self._spell(attribute)

    def note_resources(self, attribute: Attribute) -> None:
        """Keeps the resources of an attribute, even if an op spells it in its own way."""
        for resource in attribute.resources:
            self.resources[resource] = None

    def _spell(self, attribute: Attribute) -> str:
        prefix = attribute.alias if self._use_aliases else ""
        if prefix and attribute not in self._names:
            self._names[attribute] = f"{prefix}{self._counts[prefix] or ''}"
            self._counts[prefix] += 1
        if type(attribute) is IntegerAttr and attribute.type in self._texts:
            self._depths[attribute] = 0  # It is common, often unique, and holds no alias.
            return attribute.spell(self._texts.__getitem__)
        self._open.append(attribute)
        if isinstance(attribute, DistinctAttr):
            self._distinct += 1
            text = attribute.spell_numbered(self._distinct - 1, self.show)
        else:
            text = attribute.spell(self.show)
        self._open.pop()
        self.note_resources(attribute)
        if isinstance(attribute, DialectAttr) and "dense_resource" in text:
            self.hides_resources = True
        below = max((self._depths[it] for it in self._children.get(attribute, ())), default=0)
        self._depths[attribute] = below + bool(below or prefix)
        if prefix:
            self._definitions[attribute], text = text, self._names[attribute]
        self._texts[attribute] = text
        return text

    def _in_order(self) -> list[Attribute]:
        def key(it: Attribute) -> tuple[int, bool, str]:
            return self._depths[it], not isinstance(it, Type), it.alias

        return sorted(self._names, key=key)

    def final_names(self) -> dict[Attribute, str] | None:
        """The names to print the text with, or None if it is right as it is."""
        if not self._counts.keys() - _FLAT:
            return None
        counts: Counter[str] = Counter()
        names = {}
        for attribute in self._in_order():
            prefix = attribute.alias
            names[attribute] = f"{prefix}{counts[prefix] or ''}"
            counts[prefix] += 1
        return names

    def new_maps_and_sets(self) -> list[tuple[str, str, str]] | None:
        """The prefix, name and definition of each alias since the last call.

        None if the text holds anything else that is numbered or defined outside its ops.
        """
        if self._counts.keys() - _FLAT or self._distinct or self.resources:
            return None
        new = [*islice(reversed(self._names), len(self._names) - self._reported)][::-1]
        self._reported += len(new)
        return [(it.alias, self._names[it], self._definitions[it]) for it in new]

    def definitions(self) -> tuple[str, str]:
        """The lines that go before the ops, and those that go after them."""
        early, pending = set(self._used), list(self._used)
        while pending:
            fresh = set(self._children.get(pending.pop(), ())) - early
            early |= fresh
            pending += fresh
        lines: tuple[list[str], list[str]] = [], []
        for attribute in self._in_order():
            line = f"{self._names[attribute]} = {self._definitions[attribute]}\n"
            lines[attribute not in early].append(line)
        return "".join(lines[0]), "".join(lines[1])
