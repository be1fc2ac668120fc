"""Reads and prints a long file a part at a time, each part as a module of its own.

What has been learnt from one part serves the next, and aliases carry over as they do in a file.
"""

from __future__ import annotations

import re

from gridlift.errors import Error
from gridlift.ir.location import LocationAttr, Source
from gridlift.ir.operation import Op
from gridlift.ir.types import Show
from gridlift.syntax.aliases import Spellings
from gridlift.syntax.naming import Namer
from gridlift.syntax.printer import Printer
from gridlift.syntax.reader import FILE_LOCATION, Reader

_PLAIN_LOCATIONS = rf"(?a)(?:{FILE_LOCATION}\n){{1,1000}}+"


class _UnreadLoc(LocationAttr):
    def spell_body(self, show: Show) -> str:
        raise Error("the location has not been read")


class InstalmentReader(Reader):
    """The places in its diagnostics mean nothing, and its ops lack the locations of aliases."""

    def module(self, text: str) -> Op:
        self.source, self.text = Source("", text), text
        self.skip_to(0)
        self.doubtful, self.argument_locations, self.is_well_scoped = [], {}, True
        return self.verified_file()

    def alias_definition(self) -> None:
        """Takes a run of plain locations at once, with a stand-in for their values."""
        run = self.at("#loc") and re.compile(_PLAIN_LOCATIONS).match(self.text, self.position)
        names = re.findall(r"(?m)^#loc\d*+", run[0]) if run else []
        if not run or len({*names}) < len(names) or not self.aliases.keys().isdisjoint(names):
            super().alias_definition()
            return
        self.aliases |= dict.fromkeys(names, _UnreadLoc())
        self._alias_costs |= dict.fromkeys(names, (1, run.end() - self.position))
        self.skip_to(run.end())

    def has_met_numbered_data(self) -> bool:
        """Resources and distinct attributes are named or numbered through a whole file."""
        return bool(self._distinct or self.source.resources or self.source.external_resources)

    def resolve_locations(self) -> None:
        """An alias may be defined in any later part."""

    def knows_all_locations(self) -> bool:
        found = {self.aliases.get(alias) for _, alias, _ in self._late_locations}
        return all(isinstance(it, LocationAttr) for it in found)


class InstalmentPrinter(Printer):
    def __init__(self) -> None:
        super().__init__(Namer(False), Spellings(use_aliases=True), generic=False, debug_info=False)
        self._patience = 0

    def module(self, op: Op) -> tuple[str, list[tuple[str, str, str]] | None]:
        """The text of a module that has just been verified, and its `new_maps_and_sets`."""
        self._namer.name_all(op, may_wait=True)
        self.print_ops([op])
        text = "".join(self.pieces)
        self.pieces.clear()
        return text, self._spellings.new_maps_and_sets()
