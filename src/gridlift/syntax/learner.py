"""Tells what some lines are, and decides when a shape is worth learning (see `recipes`)."""

from __future__ import annotations

import re
from io import BytesIO

from gridlift.ir.location import Source
from gridlift.syntax.parser import Parser
from gridlift.syntax.recipes import (
    BLANK,
    END,
    UNKNOWN,
    Key,
    Lines,
    Recipe,
    Whole,
    bare,
    cut,
    learn,
    learn_arguments,
    lines_of,
)
from gridlift.syntax.scanner import BLANKS
from gridlift.syntax.scopes import Argument

LONGEST_LINE = 1000
_LONGEST_OP = 4000
_MOST_GUESSES, _MOST_WRONG_GUESSES = 500, 10
_TEXT_PER_GUESS = 300
_MOST_KNOWN, _MISSES_PER_FILLING = 3000, 100_000
_MOST_EXAMPLES = 20_000
NOT_KNOWN = bare(UNKNOWN, 0)
_NEWLINE = ord("\n")
# An op that seems whole may go on in the next line, unless that line begins like this.
_DEFINITION = r"[%!#][\w$.\-]++(?::\d++)?(?:, %[\w$.\-]++)*+ ="
surely_starts_op = re.compile(
    rf'{BLANKS}(?:[}}^"]|\w++\.|{_DEFINITION}|return\b|call\b|\Z)', re.ASCII
).match


class Table:
    def __init__(self) -> None:
        self.known: dict[bytes, Lines] = {}
        """Texts that have come before, names and all."""
        self.misses = 0
        self.examples: dict[Key, tuple[str, list[int]]] = {}
        """A text and offsets in it for each shape that has come once. An unfit one has none."""


class Learner(Parser):
    __slots__ = ("_guesses_left", "_new_shape", "_recipes", "_stream", "_wrong_guesses")
    _stream: BytesIO
    """The text, at the end of the lines that are asked about."""

    def __init__(self, source: Source, allow_unregistered: bool) -> None:
        super().__init__(source, allow_unregistered)
        self._recipes: dict[Key, Recipe] = {}
        self._new_shape: Key | None = None
        self._guesses_left = min(_MOST_GUESSES, len(self.text) // _TEXT_PER_GUESS)
        """The shapes that come first in a long file are likely to come again."""
        self._wrong_guesses = 0

    def _identify(self, own: bytes, table: Table, earlier: Lines | None = None) -> Lines:
        """What some lines are, whose very text has not come before."""
        self._new_shape = None
        if not own or own[-1] != _NEWLINE or 0 in own or len(own) > _LONGEST_OP:
            return NOT_KNOWN
        code = own.decode().lstrip(" \t\r\n")
        lines: Lines | None
        if not code or (code[0] == "/" and code[1] == "/"):
            lines = bare(BLANK, len(code))
        elif code[0] in "}^!#":
            lines = bare(END, len(code))
        else:
            shape, pieces = cut(code, self.aliases, earlier)
            recipe = self._recipes.get(shape) or self._learn(shape, code, table)
            lines = None if recipe is None else recipe.bind(pieces, len(code))
            if lines is None:
                return NOT_KNOWN
        # Most lines never come again, and forgetting them leaves holes that scatter the IR. So
        # the table is filled only now and then.
        table.misses += 1
        if table.misses <= _MOST_KNOWN:
            table.known[own] = lines
        elif table.misses > _MISSES_PER_FILLING:
            table.known.clear()
            table.misses = 0
        return lines

    def _note_example(self, table: Table, shape: Key, edges: list[int]) -> None:
        if len(table.examples) > _MOST_EXAMPLES:
            table.examples.clear()
        table.examples.setdefault(shape, (self.text, edges))

    def _learn(self, shape: Key, code: str, table: Table) -> Recipe | None:
        """A shape is worth a recipe when it comes for the second time, or while guesses last."""
        if recipe := self._recipe_for(shape):
            return recipe
        text, edges = table.examples.get(shape, ("", None))
        if edges is None:
            if self._guesses_left and code.count("\n") == 1:
                self._guesses_left -= 1
                self._add_recipes(guess := self._guess_op(code))
                recipe = self._recipe_for(shape)
                self._wrong_guesses += bool(guess) and not recipe
            self._new_shape = None if recipe else shape
        elif edges:
            table.examples[shape] = "", []
            spans = list(zip(edges[::2], edges[1::2], strict=True))
            if sum(end - start for start, end in spans) <= _LONGEST_OP:
                parts = [lines_of(text[start:end]) for start, end in spans]
                self._add_recipes([it for part in parts for it in part] * all(parts))
                recipe = self._recipe_for(shape)
        return recipe

    def _recipe_for(self, shape: Key) -> Recipe | None:
        return self._recipes.get(shape) or self._recipes.get((*shape, self._default_dialect))

    def _guess_op(self, first: str) -> list[str]:
        """The likely lines of the op whose first line has just been read, or none.

        A wrong guess does no harm: it does not parse, or its recipes are for some other text.
        """
        text, lines, start = self.text, [first], self._stream.tell()
        limit = start + LONGEST_LINE
        while not lines[-1].rstrip().endswith("{"):
            if surely_starts_op(text, start):
                return lines
            if not (end := text.find("\n", start, limit) + 1):
                return []
            lines.append(text[start:end])
            start = end
        return [*lines, "}\n"] if self._wrong_guesses < _MOST_WRONG_GUESSES else []

    def _add_recipes(self, lines: list[str]) -> None:
        for key, recipe in learn(lines, self) if lines else ():
            if not isinstance(self._recipes.get(key), Whole):
                self._recipes[key] = recipe

    def _block_arguments(self) -> list[Argument]:
        start = self.position
        text = self.text[start : self.text.find("):", start, start + LONGEST_LINE) + 1]
        shape, pieces = cut(text, self.aliases)
        recipe = self._recipes.get(shape)
        if recipe and (lines := recipe.bind(pieces, len(text))):
            self.position += len(text)
            return [((name, start + offset), type) for (name, offset), type in lines[3]]
        arguments = super()._block_arguments()
        if self.position == start + len(text) and (recipe := learn_arguments(pieces, arguments)):
            self._recipes[shape] = recipe
        return arguments
