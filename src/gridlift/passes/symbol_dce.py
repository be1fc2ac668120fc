"""`symbol-dce`: private symbols that nothing live refers to."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import product

from gridlift.ir.attributes import DialectAttr, DictAttr
from gridlift.ir.operation import Op
from gridlift.ir.symbols import SymbolTables, leaves_of, references_in, symbol_name
from gridlift.passes.base import Pass


class SymbolDCE(Pass):
    """Removes the private symbols that nothing refers to."""

    def run(self, op: Op) -> None:
        if not op.definition.is_symbol_table:
            raise op.invalid(
                "was scheduled to run under SymbolDCE, but does not define a symbol table"
            )
        live = _live_ops(op)
        for table in [it for it in op.walk() if it.definition.is_symbol_table and it in live]:
            block = table.regions[0].entry
            block.set_ops([it for it in block.ops if it in live])


def _live_ops(root: Op) -> set[Op]:
    symbols, live = SymbolTables(), set[Op]()
    pending = [root]
    while pending:
        op = pending.pop()
        if op in live:
            continue
        live.add(op)
        for path in _references(op.attributes):
            # A table's own attributes may mean its symbols, or those around it.
            scopes = [op, *op.regions[0].entry.ops[:1]] if op.definition.is_symbol_table else [op]
            for scope, length in product(scopes, range(len(path))):
                pending += filter(None, [symbols.resolve(scope, *path[: length + 1])])
        for inner in op.inner_ops():
            if not op.definition.is_symbol_table or not _is_discardable(inner, op, root):
                pending.append(inner)
    return live


def _is_discardable(op: Op, table: Op, root: Op) -> bool:
    def visibility(it: Op) -> str:
        return getattr(it.attributes.get("sym_visibility"), "value", "public")

    if not op.definition.is_symbol or symbol_name(op) is None:
        return False
    if visibility(op) == "nested":
        return root.parent is None or table is not root
    return visibility(op) == "private"


@lru_cache(maxsize=4096)
def _references(attributes: DictAttr) -> list[tuple[str, ...]]:
    """Includes whatever looks like a reference in text that gridlift does not interpret."""
    paths = [reference.path for reference in references_in(attributes)]
    for opaque in (it for it in leaves_of(attributes) if isinstance(it, DialectAttr)):
        for text in re.findall(r'(?:@(?:[\w$.]+|"[^"]*")(?:::)?)+', opaque.text):
            paths.append(tuple(name.strip('@"') for name in text.split("::")))
    return paths
