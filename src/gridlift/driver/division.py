"""Finds, without parsing, where a long file can be cut into shares.

A share is a run of top-level ops that has no symbol in common with the rest. The cuts are guesses,
which `shares` checks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from gridlift.syntax.scanner import BLANKS

_HEADER = rf"(?:{BLANKS}[!#][^\n]*+)*+{BLANKS}((?:module\b|\"builtin\.module\").*\{{\n)(?=([ \t]*))"
_ALIAS_TAIL = rf"(?<!: .)[\w$.\-]++{BLANKS}=([^\n]*+\n(?={BLANKS}[!#\w]))?"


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
    if header := re.match(_HEADER, text, re.ASCII):
        start, end, division.opening = header.end(), text.rfind("\n}") + 1, header[1]
        opener = "\n" + header[2] + ('"func.func"(' if header[1][0] == '"' else "func.func ")
    if text.find(opener, start + (end - start) // 8) < 0:
        return None
    if header:
        tail = text.find("\n#", end) + 1 or len(text)
        division.closing = text[end:tail]
        division.aliases = [(0, text[: header.start(1)]), (tail, text[tail:])]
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


def _aliases_among_ops(text: str) -> list[tuple[int, str]] | None:
    """None unless each definition is a line of its own."""
    aliases = []
    # Two searches for one character each take a quarter of the time of one for either.
    for sigil in "!#":
        for match in re.finditer(sigil + _ALIAS_TAIL, text, re.ASCII) if sigil in text else ():
            if match[1] is None or (match.start() and text[match.start() - 1] != "\n"):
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
