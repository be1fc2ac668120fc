"""Reads, transforms and prints the shares of a long file (see `division`), and joins the outputs.

Each share is finished while its IR is still in the processor's cache, and several processes may
take shares side by side. Each share checks its own cuts, and `join` checks what the passes made.
If anything is in doubt, the caller takes the file as a whole, and that is also where any
diagnostic comes from.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from gridlift.driver.division import Division
from gridlift.errors import Error
from gridlift.ir.location import Source
from gridlift.ir.operation import Op
from gridlift.ir.symbols import symbol_name
from gridlift.passes.pipeline import Pipeline
from gridlift.syntax.instalments import InstalmentPrinter, InstalmentReader
from gridlift.syntax.scanner import STRING

Output = tuple[int, str, list[str], bool, list[tuple[str, str, str]]]
"""A share's number, its text, its symbols, whether the module's attributes have changed, and the
prefix, name and definition of each alias that its process had not printed before."""


class _Doubt(Exception):
    pass


class Worker:
    """Takes some of a file's shares, in the order of the text."""

    def __init__(self, division: Division, pipeline: Pipeline, allow_unregistered: bool) -> None:
        self._division, self._pipeline = division, pipeline
        self._reader = InstalmentReader(Source("", division.text), allow_unregistered)
        self._printer = InstalmentPrinter()
        self._aliases = division.aliases[::-1]

    def take(self, numbers: Iterable[int]) -> list[Output] | None:
        try:
            outputs = [*map(self._transform, numbers)]
            self._finish()
        except (Error, _Doubt):
            return None
        return outputs

    def _finish(self) -> None:
        """Reads the aliases that are left, and checks those of the whole file."""
        division, reader = self._division, self._reader
        rest = self._module(self._aliases_before(len(division.text) + 1), None)
        if rest.inner_ops() or not reader.knows_all_locations():
            raise _Doubt
        listed = (line.partition("=")[0].rstrip() for _, line in division.aliases)
        if not division.opening and reader.aliases.keys() != set(listed):
            raise _Doubt

    def _transform(self, number: int) -> Output:
        module = self._read(*self._division.cuts[number : number + 2])
        attributes = module.attributes
        self._pipeline.run(module, is_verified=True)
        text, aliases = self._printer.module(module)
        if aliases is None:
            raise _Doubt
        symbols = [name for op in module.inner_ops() if (name := symbol_name(op)) is not None]
        return number, text, symbols, module.attributes is not attributes, aliases

    def _read(self, start: int, end: int) -> Op:
        division, aliases = self._division, self._aliases_before(start)
        self._aliases_before(end)  # These are in the share itself.
        before = aliases + division.opening
        text = before + division.text[start:end] + division.closing
        module = self._module(text, len(aliases) if division.opening else None)
        for op in module.inner_ops():
            if op.results or op.location.offset < len(before):
                raise _Doubt
        return module

    def _aliases_before(self, offset: int) -> str:
        """The definitions that have not been asked for yet."""
        lines = []
        while self._aliases and self._aliases[-1][0] < offset:
            lines.append(self._aliases.pop()[1])
        return "".join(lines)

    def _module(self, text: str, offset: int | None) -> Op:
        """The module must be the one at the offset, or else one that the reader has added."""
        module = self._reader.module(text)
        is_added = getattr(module.location.written, "line", None) == 0
        found = None if is_added else module.location.offset
        if found != offset or self._reader.has_met_numbered_data():
            raise _Doubt
        return module


def join(by_process: Sequence[list[Output]]) -> str | None:
    """The output for the whole file, or None if the shares have proved not to be independent."""
    outputs = sorted((it, process) for process, own in enumerate(by_process) for it in own)
    symbols = [name for (_, _, names, _, _), _ in outputs for name in names]
    if len(set(symbols)) < len(symbols):
        return None
    names: dict[tuple[str, str], str] = {}
    counts: Counter[str] = Counter()
    renamed: list[dict[str, str]] = [{} for _ in by_process]
    headers, changed, bodies = [], set(), []
    for (_, text, _, has_changed, aliases), process in outputs:
        for prefix, own, definition in aliases:
            if (prefix, definition) not in names:
                names[prefix, definition] = f"{prefix}{counts[prefix] or ''}"
                counts[prefix] += 1
            if own != names[prefix, definition]:
                renamed[process][own] = names[prefix, definition]
        text = _with_aliases(text, renamed[process])
        headers.append(text[: text.index("\n") + 1])
        bodies.append(text[len(headers[-1]) : -len("}\n")])
        changed |= {headers[-1]} if has_changed else set()
    if len(changed) > 1:
        return None
    in_order = sorted(names.items(), key=lambda item: item[0][0])
    lines = [f"{name} = {definition}\n" for (_, definition), name in in_order]
    return "".join([*lines, *(changed or headers[:1]), *bodies, "}\n\n"])


def _with_aliases(text: str, renamed: dict[str, str]) -> str:
    if not renamed:
        return text
    return re.sub(rf"{STRING}|#[\w$.\-]++(?!<)", lambda it: renamed.get(it[0], it[0]), text)
