"""Compiles an op's format string, in the notation of MLIR's ODS, to its parser and printer."""

from __future__ import annotations

import re
from functools import cache

from gridlift.ir.constraints import FLAG
from gridlift.ir.definition import SEGMENT_SIZES
from gridlift.ir.fields import AttributeField
from gridlift.ir.hints import TYPE_CHECKING, Any, Protocol, Self
from gridlift.ir.operation import Block, Op, Region
from gridlift.syntax import elements as el

if TYPE_CHECKING:
    from gridlift.syntax.parser import Parser
    from gridlift.syntax.printer import Printer

CAST_FORMAT = "attr-dict `:` type($source) `to` type($result)"
"""How the format of a cast or a view ends."""

_TOKENS = re.compile(r"`[^`]*`|\$\w+|[\w<>\-]+\(.*?\)|[\w\-]+|\)\?|[(^]")


class CustomOp(Op):
    """An op whose syntax is too irregular for a format string."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """Reads what follows the op's name."""
        raise NotImplementedError

    def print(self, printer: Printer) -> None:
        """Writes what follows the op's name."""
        raise NotImplementedError


class Syntax(Protocol):
    def parse(self, parser: Parser, /) -> Op: ...
    def print(self, op: Any, printer: Printer, /) -> None: ...


@cache
def syntax_of(cls: type[Op]) -> Syntax | None:
    """None for an op that has only the generic form."""
    custom: Any = cls
    return custom if issubclass(cls, CustomOp) else None if cls.format is None else Format(cls)


class Format:
    def __init__(self, cls: type[Op]) -> None:
        assert cls.format is not None, f"'{cls.name}' declares no syntax"
        self.cls = cls
        self.elements = _compiled(
            cls.format, tuple(cls.definition.fields.values()), cls.definition.has_segments
        )

    def parse(self, parser: Parser) -> Op:
        start, parsed = parser.position, el.Parsed()
        for element in self.elements:
            element.parse(parser, parsed)
        definition = self.cls.definition
        parts, types, fields = parsed.parts, parsed.types, definition.parts
        definition.infer_types(types, parsed.attributes)
        groups, operands = [], []
        for field in fields["operands"]:
            uses = parts.get(field.name, [])
            found = types.get(field.name, field.constraint.only if uses else [])
            if found is None:
                raise parser.error(
                    f"cannot infer the type of '{field.name}' from these types", start
                )
            groups.append(parser.resolve_all(uses, found))
            operands += groups[-1]
        regions: list[Region] = []
        successors: list[Block] = []
        for field in fields["regions"]:
            regions += parts.get(field.name, ())
        for field in fields["successors"]:
            successors += parts.get(field.name, ())
        result_types = definition.result_types(types)
        if result_types is None:
            raise parser.error(f"cannot infer the result type of '{self.cls.name}'", start)
        attributes = definition.complete(parsed.attributes, groups)
        return self.cls(operands, result_types, attributes, regions, successors)

    def print(self, op: Op, printer: Printer) -> None:
        for element in self.elements:
            element.print(printer, op)


@cache
def _compiled(format: str, fields: tuple[Any, ...], has_segments: bool) -> list[el.Element]:
    """Ops that inherit their declaration share its elements."""
    return _Compiler(fields, has_segments).compile(format)


class _Compiler:
    """Builds the elements, and decides the space before each by the rules of ODS."""

    def __init__(self, fields: tuple[Any, ...], has_segments: bool) -> None:
        self.fields = {field.name: field for field in fields}
        self.spelled = {SEGMENT_SIZES} if has_segments else set()
        self.wants_space = True
        self.after_punctuation = False

    def compile(self, format: str) -> list[el.Element]:
        groups: list[list[el.Element]] = [[]]
        anchors = []
        for token in _TOKENS.findall(format):
            if token == "(":
                groups.append([])
            elif token == "^":
                anchors.append(groups[-1][-1])
            elif token == ")?":
                members = groups.pop()
                groups[-1].append(el.OptionalGroup(members, anchors.pop()))
            else:
                groups[-1].append(self._element(token))
        [elements] = groups
        for element in elements:
            if isinstance(element, el.AttrDict):
                element.spelled |= self.spelled
        return elements

    def _element(self, token: str) -> el.Element:
        if token[0] == "`":
            return self._literal(token[1:-1])
        if token.startswith("attr-dict"):
            self.after_punctuation = False
            return el.AttrDict(keyword=token.endswith("keyword"))
        fields = []
        for name in token.split("$")[1:]:
            fields.append(field := self.fields[name.strip("), ")])
            if isinstance(field, AttributeField):
                self.spelled.add(field.key)
        element: el.Element
        if token.startswith("custom<"):
            element = el.Directive.by_name[token[7 : token.index(">")]](*fields)
        elif token.startswith("functional-type("):
            element = el.FunctionalType(*fields)
        elif token.startswith("type("):
            element = el.TypeOf(*fields)
        elif not isinstance(fields[0], AttributeField):
            element = el.Part(*fields)
        else:
            element = el.AttributeValue(*fields)
            if fields[0].kind is FLAG:
                return element
        element.space = " " * (self.wants_space or not self.after_punctuation)
        self.wants_space, self.after_punctuation = True, False
        return element

    def _literal(self, text: str) -> el.Element:
        if text in ("", " "):
            self.wants_space, self.after_punctuation = False, not text
            return el.Whitespace(text)
        literal = el.Literal(text)
        tight = ">)}]," if self.after_punctuation else "<>(){}[],"
        literal.space = " " * (self.wants_space and text not in tight)
        self.wants_space, self.after_punctuation = text not in "<({[", not literal.is_word
        return literal
