"""Reads long files, taking a short cut for each op whose shape has come before (see `recipes`).

The general parser reads all else, and any op that the short cut finds something wrong with.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from io import BytesIO

from gridlift.ir.hints import Any
from gridlift.ir.likeness import Likeness, likeness_of
from gridlift.ir.limits import bulk_work
from gridlift.ir.location import FileLoc, Source
from gridlift.ir.operation import Block, Op, OpSlots, Region, Value, blank_op
from gridlift.ir.verifier import verify, verify_parsed
from gridlift.syntax.learner import LONGEST_LINE, NOT_KNOWN, Learner, Table, surely_starts_op
from gridlift.syntax.recipes import (
    BLANK,
    END,
    OP,
    OPENING,
    PLAIN,
    UNFINISHED,
    UNKNOWN,
    Key,
    Lines,
)
from gridlift.syntax.scanner import rare_token
from gridlift.syntax.scopes import Argument

FILE_LOCATION = r'(#loc\d*+) = loc\("([^"\\\n]*+)":(\d{1,9}):(\d{1,9})\)'
_file_location = rare_token(FILE_LOCATION)
_new = object.__new__


class Reader(Learner):
    # CPython is slower to find each attribute of an object that has over 30 outside slots.
    __slots__ = (
        "_covered",
        "_edges",
        "_implied",
        "_likenesses",
        "_ready",
        "_tables",
        "doubtful",
    )

    def __init__(self, source: Source, allow_unregistered: bool) -> None:
        super().__init__(source, allow_unregistered)
        self._tables: dict[str, Table] = {}
        """By default dialect, since that decides what an op's name means."""
        self.doubtful: list[Op] = []
        """What `verify_parsed` has to look at."""
        self._covered: set[Likeness] = set()
        self._likenesses = bulk_work.likenesses
        self._implied: dict[tuple[type[Op], str], Likeness] = {}
        """The terminators that have been added before, by their parent's class and their name."""
        self._ready: list[tuple[Region, int]] = []
        """Regions, each with its end, that were read before their op proved to be new."""
        self._edges: list[int] = []
        """Where the text of the op that is being read stops for a region, and where it goes on."""

    def verified_file(self) -> Op:
        # A stream gives lines the quickest. With a byte for each character, offsets agree.
        plain = self.text if self.text.isascii() else re.sub(r"[^\0-\x7f]", "\0", self.text)
        self._stream = BytesIO(plain.encode())
        module = self.file()
        if not self.is_well_scoped:
            verify(module)
            return module
        if not hasattr(module, "likeness"):
            self.doubt(module)
        verify_parsed(module, self.doubtful)
        return module

    def doubt(self, op: Op, likeness: Likeness | None = None) -> None:
        if not self.is_well_scoped:
            return  # The verifier will have to walk the whole file anyway.
        op.likeness = likeness = likeness or likeness_of(op, self._likenesses)
        if likeness not in self._covered:
            self.doubtful.append(op)
            if not likeness.is_decisive or op.successors:
                self.is_well_scoped &= _has_no_branches(op)
            elif not likeness.is_placed:
                self._covered.add(likeness)
        # Names go on into an isolated region, so one of them may have been used there.
        if self.values and op.regions and op.definition.is_isolated:
            self.is_well_scoped &= not any(region.blocks for region in op.regions)

    def alias_definition(self) -> None:
        """A file with locations has a plain one for each op."""
        match = self.at("#loc") and _file_location(self.text, self.position)
        if not match or match[2] in self.aliases:
            super().alias_definition()
            return
        self.aliases[match[2]] = FileLoc(match[3], int(match[4]), int(match[5]), None)
        self._alias_costs[match[2]] = 1, match.end() - self.position
        self.position = match.end()

    def region(self, arguments: Sequence[Argument] = ()) -> Region:
        if not arguments and self.at("{}"):
            return super().region()
        self.expect("{")
        edges = self._edges
        edges.append(self.position)
        if self._ready:
            region, self.position = self._ready.pop(0)
        else:
            region = self._blocks(arguments)
        edges.append(self.position)
        self._edges = edges
        self.expect("}")
        return region

    def _ops(self, block: Block) -> None:
        """This is the parser's hot loop. Its `position` may be in the blanks before a token."""
        table = self._tables.get(self._default_dialect)
        if table is None:
            table = self._tables[self._default_dialect] = Table()
        stream, known, ops = self._stream, table.known, block.ops
        values, forward, covered = self.values, self.forward, self._covered
        stream.seek(self.position)
        previous = -1
        while True:
            line = stream.readline(LONGEST_LINE)
            lines = known.get(line) or self._identify(line, table)
            kind, length, uses, name, type, cls, attributes, likeness, location = lines
            start = stream.tell() - length
            if kind is PLAIN and name not in values and not (forward and name in forward):
                operands = []
                for use, wanted in uses:
                    try:
                        if (value := values[use]).type is not wanted:
                            break
                    except KeyError:
                        break
                    operands.append(value)
                else:
                    op: Any = OpSlots()
                    if name is None:
                        op.results = ()
                    else:
                        value = values[name] = _new(Value)
                        value.type = type
                        value.owner = op
                        op.results = (value,)
                    op.operands = operands
                    op.attributes = attributes
                    op.regions = op.successors = ()
                    op.parent = block
                    op._source = self.source
                    op._offset = previous = start
                    op._written = None
                    op.likeness = likeness
                    op.__class__ = cls
                    if likeness not in covered:
                        self.doubt(op, likeness)
                    if location:
                        self._late_locations.append((op, location, stream.tell()))
                    ops.append(op)
                    continue
            elif kind is END:
                self.position = start
                return
            elif kind is BLANK:
                continue
            elif kind is UNKNOWN:
                start -= len(line)
            elif self._long_op(block, lines, line, start, table):
                previous = -1
                continue
            if previous >= 0 and not self._ready and not surely_starts_op(self.text, start):
                if ops.pop().results:
                    values.popitem()
                start, self._new_shape = previous, None
            self.skip_to(start)
            if self._at_end_of_ops():
                return
            block.append(self._new_op(table, None if kind is PLAIN else self._new_shape))
            stream.seek(self.position)
            previous = -1

    def _new_op(self, table: Table, shape: Key | None) -> Op:
        """Reads an op with the general parser, and notes where to find an example of its shape."""
        self._edges = edges = [self.position]
        op = self._operation()
        for region in op.regions:
            for block in region.blocks:
                if block.ops and not hasattr(block.ops[-1], "likeness"):
                    self.doubt(block.ops[-1])  # The op's syntax has added it.
        self.doubt(op)
        if shape is not None:
            self._note_example(table, shape, [*edges, self.position])
        return op

    def _long_op(self, block: Block, lines: Lines, own: bytes, start: int, table: Table) -> bool:
        """Adds an op that is not plain, given its first line. False if it takes the parser."""
        stream, values, ready = self._stream, self.values, []
        while True:
            kind, _, uses, names, pieces, recipe, attributes, _, location = lines
            operands = []
            for use, wanted in uses:
                if use not in values or (value := values[use]).type is not wanted:
                    kind = UNKNOWN
                    break
                operands.append(value)
            if kind is OPENING:
                outer, self._default_dialect = self._default_dialect, recipe.dialect
                self.position = stream.tell()
                region = self._blocks(names, start)
                self._default_dialect = outer
                ready.append((region, stream.seek(self.position)))
                kind = UNFINISHED if region.blocks or recipe.is_generic else UNKNOWN
            if kind is not UNFINISHED or not (more := stream.readline(LONGEST_LINE)):
                break
            own += more
            lines = table.known.get(own) or self._identify(own, table, lines)
        end = stream.tell()
        is_whole = kind is OP and surely_starts_op(self.text, end)
        for name in names if is_whole else ():
            if name in values or name in self.forward or names.count(name) > 1:
                is_whole = False
        if not is_whole:
            self._ready = ready
            if lines is not NOT_KNOWN:
                self._new_shape = None
            return False

        op = blank_op(recipe.cls, attributes, self.source, start, None)
        op.operands, op.parent = operands, block
        if recipe.types:
            op.results = tuple([Value(type, op) for type in recipe.types])
        for written, terminator in recipe.regions:
            region = Region() if written is None else ready[written][0]
            region.parent = op
            op.regions += (region,)
            if terminator and (added := self._terminate(region, terminator, start)):
                self._doubt_implied(added, (recipe.cls, terminator))
        for place in recipe.successors:
            op.successors += (self.label(pieces[place], end - len("".join(pieces[place:]))),)
        if location:
            self._late_locations.append((op, location, end))
        self.doubt(op)
        if names:
            values.update(zip(names, op.results, strict=True))
        block.ops.append(op)
        return True

    def _doubt_implied(self, op: Op, key: tuple[type[Op], str]) -> None:
        """Such a terminator is always last, so only its parent's class can make it wrong."""
        if key in self._implied:
            op.likeness = self._implied[key]
        else:
            self.doubt(op)
            if self.is_well_scoped and op.definition.is_plain_terminator and not op.regions:
                self._implied[key] = op.likeness


def _has_no_branches(op: Op) -> bool:
    return not op.successors and all(len(region.blocks) < 2 for region in op.regions)
