"""Reads and prints a long file a part at a time, each part as a module of its own.

What has been learnt from one part serves the next, and aliases carry over as they do in a file.
"""

from __future__ import annotations

from gridlift.ir.location import LocationAttr, Source
from gridlift.ir.operation import Op
from gridlift.syntax.aliases import Spellings
from gridlift.syntax.naming import Namer
from gridlift.syntax.printer import Printer
from gridlift.syntax.reader import Reader


class InstalmentReader(Reader):
    """The places in its diagnostics mean nothing, and its ops lack the locations of aliases."""

    def module(self, text: str) -> Op:
        self.source, self.text = Source("", text), text
        self.skip_to(0)
        self.doubtful, self.argument_locations, self.is_well_scoped = [], {}, True
        return self.verified_file()

    def has_met_numbered_data(self) -> bool:
        """Resources and distinct attributes are named or numbered through a whole file."""
        return bool(self._distinct or self.source.resources or self.source.external_resources)

    def resolve_locations(self) -> None:
        """An alias may be defined in any later part."""

    def knows_all_locations(self) -> bool:
        aliases = {alias for _, (alias, _) in self._late_locations}
        return all(isinstance(self.aliases.get(it), LocationAttr) for it in aliases)


class InstalmentPrinter(Printer):
    def __init__(self) -> None:
        self.spellings = Spellings(use_aliases=True)
        super().__init__(Namer(False), self.spellings, generic=False, debug_info=False)
        self._patience = 0

    def module(self, op: Op) -> str:
        """The text of a module that has just been verified, without the aliases' definitions."""
        self._namer.name_all(op, may_wait=True)
        self.print_ops([op])
        text = "".join(self.pieces)
        self.pieces.clear()
        return text
