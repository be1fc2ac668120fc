"""Copies into a `gpu.module` every symbol that its kernels use, directly or not."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from gridlift.dialects.builtin import ModuleOp
from gridlift.dialects.gpu.launch import Launch
from gridlift.dialects.gpu.modules import BinaryOp, GPUFuncOp, GPUModuleOp
from gridlift.ir.attributes import ArrayAttr, DictAttr, SymbolRefAttr
from gridlift.ir.changes import Changes
from gridlift.ir.operation import Op
from gridlift.ir.rewrite import clone
from gridlift.ir.symbols import SymbolTable, references_in, rename_references

_NEVER_COPIED = (ModuleOp, GPUModuleOp, BinaryOp)


class Importer:
    def __init__(self, host: SymbolTable, changes: Changes) -> None:
        self.changes = changes
        self.host = host
        self.copies: dict[SymbolTable, dict[str, str]] = {}
        """For each device module, the name that each copied host symbol has there."""
        self.globals: dict[Op, list[Op]] = {}
        """The copies of each global buffer."""
        self._plain: set[DictAttr] = set()
        """Attributes that are known to name no symbol."""

    def add_kernel(self, kernel: GPUFuncOp, attributes: set[DictAttr], device: SymbolTable) -> None:
        """Puts a kernel in a module. `attributes` holds those of every op in the kernel."""
        self._place(kernel, device)
        attributes = attributes - self._plain
        if not any(map(referenced_names, attributes)):
            self._plain |= attributes
            return
        names = self.copies.setdefault(device, {})
        referring = ops_that_refer(kernel.walk())
        self.changes += referring
        pending: list[tuple[list[Op], list[Op]]] = [(referring, [])]
        while pending:
            referring, chain = pending.pop()
            for op in referring:
                is_renamed = False
                for name in referenced_names(op.attributes):
                    original = None if name in names else self.host.get(name)
                    if original is not None and not isinstance(original, _NEVER_COPIED):
                        calls = [op, *chain[:16]]
                        pending.append((self._copy(original, name, device, calls), calls))
                    is_renamed |= names.get(name, name) != name
                if is_renamed:
                    op.attributes = rename_references(op.attributes, names)

    def _copy(self, original: Op, name: str, device: SymbolTable, calls: list[Op]) -> list[Op]:
        """Gives the ops in the copy that refer to symbols."""
        copy = clone(original)
        ops = [*copy.walk()]
        for op in ops:
            if isinstance(op, Launch):
                chain = (call.note("reached from here") for call in calls)
                raise op.error(f"a kernel calls @{name}, which launches a kernel", *chain)
        self.copies[device][name] = self._place(copy, device)
        self.changes += ops
        if original.name == "memref.global":
            self.globals.setdefault(original, []).append(copy)
        return ops_that_refer(ops)

    @staticmethod
    def _place(symbol: Op, device: SymbolTable) -> str:
        device.owner.regions[0].entry.append(symbol)
        return device.register(symbol)


@lru_cache(maxsize=4096)
def referenced_names(attributes: DictAttr) -> tuple[str, ...]:
    names: tuple[str, ...] = ()
    for _, value in attributes.entries:
        if type(value) is SymbolRefAttr:
            names += value.path[:1]
        elif type(value) in (ArrayAttr, DictAttr):
            names += tuple([reference.path[0] for reference in references_in(value)])
    return names


def ops_that_refer(ops: Iterable[Op]) -> list[Op]:
    return [op for op in ops if referenced_names(op.attributes)]
