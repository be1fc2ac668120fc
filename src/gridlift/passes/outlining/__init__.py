"""`gpu-kernel-outlining`: each `gpu.launch` becomes a kernel in a `gpu.module` of its own."""

from __future__ import annotations

from gridlift.dialects.builtin import ModuleOp
from gridlift.dialects.gpu.common import CONTAINER_MODULE
from gridlift.dialects.gpu.launch import LaunchFuncOp, LaunchOp
from gridlift.dialects.gpu.modules import GPUFuncOp, GPUModuleOp
from gridlift.errors import Error
from gridlift.ir.attributes import (
    UNIT,
    DenseArrayAttr,
    DialectAttr,
    DictAttr,
    StringAttr,
    SymbolRefAttr,
)
from gridlift.ir.changes import Changes
from gridlift.ir.definition import SEGMENT_SIZES
from gridlift.ir.location import Source
from gridlift.ir.operation import Block, Op, Region, Value, types_of
from gridlift.ir.rewrite import replace_uses
from gridlift.ir.symbols import SymbolTables, references_in, symbol_name
from gridlift.ir.types import Attribute, i32
from gridlift.passes.base import Pass
from gridlift.passes.outlining.extract import extract_kernel
from gridlift.passes.outlining.imports import Importer
from gridlift.syntax.attribute_parser import AttributeParser


class KernelOutlining(Pass):
    """Outlines gpu.launch bodies to kernel functions."""

    data_layout_str: str = ""
    """A `#dlti.dl_spec` to put on each new module."""

    anchor = "builtin.module"
    is_separable = True

    def run(self, op: ModuleOp) -> Changes:
        changes = Changes()
        _Outliner(op, self._data_layout(), changes).run()
        return changes

    def _data_layout(self) -> Attribute | None:
        if not self.data_layout_str:
            return None
        parser = AttributeParser(Source("data-layout-str", self.data_layout_str), False)
        layout = parser.attribute()
        if parser.position < len(parser.text):
            raise parser.expected("the end of the data layout")
        if not (isinstance(layout, DialectAttr) and layout.text.startswith("dlti.dl_spec")):
            raise Error(f"data-layout-str must be a #dlti.dl_spec, but is '{layout}'")
        return layout


class _Outliner:
    def __init__(self, module: ModuleOp, data_layout: Attribute | None, changes: Changes) -> None:
        self.changes = changes
        self.module = module
        self.data_layout = data_layout
        self.layout_entry = [("dlti.dl_spec", data_layout)] if data_layout else []
        self.symbols = SymbolTables()
        self.table = self.symbols.of(module)
        self.importer = Importer(self.table, changes)
        self.replaced: dict[Op, Op] = {}

    def run(self) -> None:
        ops: list[Op] = []
        for owner in self.module.ops:
            ops.append(owner)
            if isinstance(owner, ModuleOp):
                _Outliner(owner, self.data_layout, self.changes).run()
                continue
            launches: list[tuple[LaunchOp, str]] = []
            _find_launches(owner, "", launches)
            for launch, symbol in launches:
                _check_place(launch, owner)
                ops += self._outline(launch, symbol)
        if self.replaced:
            self._swap_launches()
            self.module.body.entry.set_ops(ops)
            self.module.set_attribute(CONTAINER_MODULE, UNIT)
            self.changes.append(self.module)
        if self.importer.globals:
            from gridlift.passes.outlining.shared_globals import check_shared_globals

            check_shared_globals(self.importer)

    def _outline(self, launch: LaunchOp, owner: str) -> list[GPUModuleOp]:
        """Outlines one launch, and gives the module that was made for it, if any was."""
        name = _requested_name(launch, "function", "kernelFunc") or f"{owner}_kernel"
        kernel, captures, attributes = extract_kernel(launch, name, self.changes)
        wanted = _requested_name(launch, "module", "kernelModule")
        device = self.table.get(wanted) if wanted else None
        created = []
        if device is None:
            named = DictAttr((*self.layout_entry, ("sym_name", StringAttr(wanted or name))))
            device = GPUModuleOp((), (), named, (Region(Block()),), (), kernel.location)
            self.table.register(device)
            created.append(device)
        if not isinstance(device, GPUModuleOp):
            message = f"module(@{wanted}) names a symbol that is not a gpu.module"
            raise launch.error(message, device.note("the symbol is defined here"))
        self.importer.add_kernel(kernel, attributes, self.symbols.of(device))
        self.replaced[launch] = _launch_func(launch, device, kernel, captures)
        self.changes += (kernel, device, self.replaced[launch])
        return created

    def _swap_launches(self) -> None:
        tokens: dict[Value, Value] = {}
        for block in dict.fromkeys(launch.parent for launch in self.replaced):
            assert block is not None
            block.set_ops([self.replaced.get(op, op) for op in block.ops])
        for old, new in self.replaced.items():
            if old.results:
                tokens[old.results[0]] = new.results[0]
        if tokens:
            replace_uses(self.module.walk(), tokens)


def _find_launches(op: Op, symbol: str, found: list[tuple[LaunchOp, str]]) -> None:
    """Lists the outermost launches in the order of the text, each with the symbol around it."""
    if isinstance(op, LaunchOp):
        found.append((op, symbol))
        return
    symbol = symbol_name(op) or symbol
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                if inner.regions:
                    _find_launches(inner, symbol, found)


def _check_place(launch: LaunchOp, owner: Op) -> None:
    # In a device module, only a helper that names no symbol can move to a module of its own.
    if isinstance(owner, GPUModuleOp) and (
        launch.enclosing(GPUFuncOp)
        or any(any(references_in(it.attributes)) for it in launch.body.walk())
    ):
        raise launch.error("gpu.launch inside device code: a kernel cannot launch a kernel")
    if not symbol_name(owner):
        raise launch.error("gpu.launch is not inside a function")


def _requested_name(launch: LaunchOp, *keys: str) -> str | None:
    for key in keys:
        if isinstance(reference := launch.attributes.get(key), SymbolRefAttr):
            return reference.path[-1]
    return None


def _launch_func(
    launch: LaunchOp, device: GPUModuleOp, kernel: GPUFuncOp, captures: list[Value]
) -> LaunchFuncOp:
    sizes = (*launch.definition.sizes(launch, "operands"), len(captures), 0)
    reference = SymbolRefAttr((device.sym_name, kernel.sym_name))
    attributes = DictAttr((("kernel", reference), (SEGMENT_SIZES, DenseArrayAttr(i32, sizes))))
    results = types_of(launch.results) if launch.results else ()
    return LaunchFuncOp(launch.operands + captures, results, attributes, (), (), launch.location)
