"""Finds, without parsing, where a long file can be cut into shares.

A share is a run of top-level ops that has no symbol in common with the rest. The cuts are guesses,
which `shares` checks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from gridlift.syntax.scanner import skip_blanks


class Division:
    def __init__(self, text: str) -> None:
        self.text = text
        self.cuts: list[int] = []
        """Where each share begins, and where the last one ends."""
        self.opening = self.closing = ""
        """The text of the module around the shares, if the file has one."""
        self.aliases: list[tuple[int, str]] = []
        """The offset and the text of each definition, or of a run of them."""


def divide(text: str, next_size: Callable[[int], int]) -> Division | None:
    """Two or more shares, if there are any. `next_size` is told how much text is left."""
    division, start, end, opener = Division(text), 0, len(text), "\nfunc.func "
    first = skip_blanks(text, 0).end()
    while text.startswith(("!", "#"), first):
        first = skip_blanks(text, _next_line(text, first)).end()
    line = text[first : _next_line(text, first)]
    if line.startswith(("module ", '"builtin.module"')) and line.endswith("{\n"):
        start, end, division.opening = first + len(line), text.rfind("\n}") + 1, line
        inner = text[start : _next_line(text, start)]
        opener = "\n" + inner.removesuffix(inner.lstrip(" \t"))
        opener += '"func.func"(' if line[0] == '"' else "func.func "
    if text.find(opener, start + (end - start) // 8) < 0:
        return None
    if division.opening:
        tail = text.find("\n#", end) + 1 or len(text)
        division.closing = text[end:tail]
        division.aliases = [(0, text[:first]), (tail, text[tail:])]
    elif (aliases := _aliases_among_ops(text)) is not None:
        division.aliases = aliases
    else:
        return None
    if any("@" in lines or "sym_name" in lines for _, lines in division.aliases):
        return None
    cuts, wanted = [start], start + next_size(end - start)
    for low, high in _gaps_between_symbols(text, start, end):
        if high >= wanted and (cut := text.rfind(opener, low, high) + 1):
            cuts.append(cut)
            wanted = cut + next_size(end - cut)
    division.cuts = [*cuts, end]
    return division if cuts[1:] else None


def _next_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _aliases_among_ops(text: str) -> list[tuple[int, str]] | None:
    """The lines that begin like a definition, or None if one may go on in the next."""
    aliases = []
    # Two searches for one character each take a quarter of the time of one for either.
    for sigil in "!#":
        for match in re.finditer(f"{sigil}(?<!..).*\n?", text) if sigil in text else ():
            after = skip_blanks(text, match.end()).end()
            if text[after : after + 1] not in "!#" and not text[after].isalpha():
                return None
            aliases.append((match.start(), match[0]))
    return sorted(aliases)


def _gaps_between_symbols(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The spans that no symbol is named both before and after."""
    mentions = list(re.compile(r"@([\w$.]*+)", re.ASCII).finditer(text, start, end))
    if count := text.count("sym_name", start, end):
        defined = list(re.compile(r'sym_name = "([\w$.]++)"', re.ASCII).finditer(text, start, end))
        mentions = sorted(mentions + defined, key=re.Match.start) if len(defined) == count else []
    last, reach = {it[1]: it.end() for it in mentions}, start
    for mention in () if "" in last else mentions:  # A name in quotes has many spellings.
        if start < reach <= mention.start():
            yield reach, mention.start()
        reach = max(reach, last[mention[1]])
