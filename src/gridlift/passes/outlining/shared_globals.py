"""Refuses a program whose meaning would change because its globals were copied."""

from __future__ import annotations

from collections.abc import Iterator

from gridlift.dialects.builtin import Container
from gridlift.dialects.gpu.common import address_space
from gridlift.dialects.memref.symbols import GetGlobalOp, GlobalOp
from gridlift.ir.operation import Op
from gridlift.ir.symbols import SymbolTable
from gridlift.passes.outlining.imports import Importer, ops_that_refer, referenced_names


def check_shared_globals(importer: Importer) -> None:
    """A copy is a separate buffer, which is wrong if one side writes what another uses."""
    mutable = {it: copies for it, copies in importer.globals.items() if _is_shared_state(it)}
    if not mutable:
        return
    from gridlift.analysis.writes import written_memrefs

    written = written_memrefs(importer.host.owner)
    copied = {name for names in importer.copies.values() for name in names}
    uses: dict[tuple[Op | None, str], list[GetGlobalOp]] = {}
    for owner in _host_symbols_in_use(importer.host, copied):
        for op in owner.walk():
            if isinstance(op, GetGlobalOp):
                uses.setdefault((op.enclosing(Container), op.symbol), []).append(op)
    for original, copies in mutable.items():
        assert isinstance(original, GlobalOp)
        sides = [
            found
            for it in (*copies, original)
            if isinstance(it, GlobalOp) and (found := uses.get((it.parent_op, it.sym_name)))
        ]
        for side in sides if len(sides) > 1 else ():
            if writer := next((op for op in side if op.result in written), None):
                other = next(it for it in sides if it is not side)[0]
                raise writer.error(
                    f"mutable global @{original.sym_name} is written here, but the host and "
                    "each gpu.module have their own copy; get it on the host and let the "
                    "kernel capture it",
                    other.note("another copy is used here"),
                )


def _host_symbols_in_use(host: SymbolTable, copied: set[str]) -> Iterator[Op]:
    """All top-level ops, except private functions that only kernels were calling."""
    symbols = host.symbols
    helpers = {
        name
        for name in copied
        if getattr(symbols[name], "sym_visibility", None) == "private" and symbols[name].regions
    }
    pending = [op for name, op in symbols.items() if name not in helpers]
    while pending:
        owner = pending.pop()
        yield owner
        for op in () if isinstance(owner, Container) else ops_that_refer(owner.walk()):
            reached = helpers.intersection(referenced_names(op.attributes))
            helpers -= reached
            pending += (symbols[name] for name in reached)


def _is_shared_state(op: Op) -> bool:
    assert isinstance(op, GlobalOp)
    return not op.constant and address_space(op.type.space) != "workgroup"
