"""`nvvm-attach-target`."""

from __future__ import annotations

import re
from itertools import groupby

from gridlift.dialects.gpu.modules import GPUModuleOp
from gridlift.dialects.nvvm import NVVMTarget
from gridlift.errors import Error
from gridlift.ir.attributes import UNIT, ArrayAttr, DictAttr, StringAttr
from gridlift.ir.operation import Op
from gridlift.ir.types import Attribute
from gridlift.passes.base import Pass


class AttachTarget(Pass):
    """Attaches an NVVM target to each gpu.module."""

    module: str = ""
    """A regular expression that the names of the modules must contain."""
    triple: str = NVVMTarget().triple
    chip: str = NVVMTarget().chip
    features: str = ""
    O: int = 2  # noqa: E741
    fast: bool = False
    ftz: bool = False
    l: str = ""  # noqa: E741
    """Bitcode libraries, with commas between them."""
    ptxas_cmd_options: str = ""

    string_lists = ("l",)

    def run(self, op: Op) -> None:
        target = self._target()
        try:
            wanted = re.compile(self.module)
        except re.error as error:
            raise Error(f"option 'module' is not a regular expression: {error.msg}") from None
        for inner in op.inner_ops():
            if isinstance(inner, GPUModuleOp) and wanted.search(inner.sym_name):
                targets = [*(inner.targets or ()), target]
                inner.targets = [it for it, _ in groupby(targets)]

    def _target(self) -> NVVMTarget:
        if not (0 <= self.O <= 3 and self.triple and self.chip):
            raise Error("nvvm-attach-target needs a triple, a chip, and O from 0 to 3")
        flags: dict[str, Attribute] = {
            name: UNIT for name in ("fast", "ftz") if getattr(self, name)
        }
        if words := self.ptxas_cmd_options.split():
            flags["ptxas-cmd-options"] = ArrayAttr(tuple(map(StringAttr, words)))
        return NVVMTarget(
            O=self.O,
            triple=self.triple,
            chip=self.chip,
            features=self.features,
            flags=DictAttr.of(flags) if flags else None,
            link=ArrayAttr(tuple(map(StringAttr, self.l.split(",")))) if self.l else None,
        )
