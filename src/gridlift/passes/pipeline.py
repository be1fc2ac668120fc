"""Pipelines of passes, nested as the IR is, and mlir-opt's notation for them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial

from gridlift.errors import Error, did_you_mean
from gridlift.ir.changes import Changes, verify_changes
from gridlift.ir.limits import MAX_NESTING, bulk_work
from gridlift.ir.operation import DECLARED_OPS, Op
from gridlift.ir.registry import declared_op, op_class
from gridlift.ir.symbols import SymbolTables
from gridlift.ir.verifier import verify
from gridlift.passes.base import Pass, make_pass

_ELEMENT = r"""\s*([\w.\-]+)\s*(?:(\()|\{((?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^{}"'])*+)\}\s*)?"""


Around = Callable[[str, Op, Callable[[], None]], None]


def _directly(name: str, op: Op, work: Callable[[], None]) -> None:
    work()


def _run_pass(step: Pass, op: Op, symbols: SymbolTables | None, is_verified: bool) -> None:
    changes = step.run(op)
    if symbols is not None and is_verified and isinstance(changes, Changes):
        verify_changes(op, changes)
    elif symbols is not None:
        verify(op, symbols)


class Pipeline:
    """Steps that run in order on one kind of op. A nested pipeline runs on each such child."""

    def __init__(self, anchor: str = "builtin.module") -> None:
        if anchor != "any":
            cls = declared_op(anchor)
            if cls is None or not cls.definition.is_isolated:
                isolated = (it.name for it in DECLARED_OPS.values() if it.definition.is_isolated)
                raise Error(
                    f"passes can run only on ops that are isolated from above: '{anchor}'"
                    + did_you_mean(anchor, isolated)
                )
        self.anchor = anchor
        self.steps: list[tuple[str, Pass] | Pipeline] = []

    @classmethod
    def parse(cls, text: str) -> Pipeline:
        """Reads text such as `builtin.module(a, gpu.module(b{option=1}))`."""
        element, position = re.compile(_ELEMENT), 0
        open_pipelines: list[Pipeline] = []
        while match := element.match(text, position):
            name, opens, options = match.groups()
            position = match.end()
            if opens and len(open_pipelines) < MAX_NESTING:
                nested = cls(name)
                if open_pipelines:
                    open_pipelines[-1].steps.append(nested)
                open_pipelines.append(nested)
                if not text[position:].lstrip().startswith(")"):
                    continue
            elif opens or not open_pipelines:
                break
            else:
                open_pipelines[-1].add(name, options or "")
            while closing := re.compile(r"\s*\)\s*").match(text, position):
                position, finished = closing.end(), open_pipelines.pop()
                if not open_pipelines:
                    if position == len(text):
                        return finished
                    break
            if not open_pipelines or not text.startswith(",", position):
                break
            position += 1
        raise Error(
            f"cannot read the pass pipeline at column {position + 1} of '{text}'; "
            "write it like 'builtin.module(a, gpu.module(b{option=1}))'"
        )

    def add(self, name: str, options: str = "", *, may_nest: bool = False) -> None:
        """Appends a pass. With `may_nest`, one for another op goes into a nested pipeline."""
        step, pipeline = make_pass(name, options), self
        if step.anchor is not None and self.anchor not in (step.anchor, "any"):
            if not may_nest:
                raise Error(f"pass '{name}' runs on '{step.anchor}', not on '{self.anchor}'")
            parents = op_class(step.anchor).definition.parents[:1]
            for anchor in (*parents, step.anchor):
                nested = Pipeline(anchor)
                pipeline.steps.append(nested)
                pipeline = nested
        pipeline.steps.append((name, step))

    def passes(self) -> Iterator[Pass]:
        for step in self.steps:
            yield from step.passes() if isinstance(step, Pipeline) else [step[1]]

    def run(
        self,
        op: Op,
        *,
        verify_each: bool = True,
        is_verified: bool = False,
        around: Around = _directly,
    ) -> None:
        """`around` gets each pass's name and op, and a function that it must call to run it.

        `is_verified` says that the op has passed the verifier and has not changed since.
        """
        if self.anchor not in (op.name, "any"):
            raise op.error(f"can't run '{self.anchor}' pass manager on '{op.name}' op")
        with bulk_work:
            self._run(op, SymbolTables() if verify_each else None, around, is_verified)

    def _run(self, op: Op, symbols: SymbolTables | None, around: Around, is_verified: bool) -> None:
        for step in self.steps:
            if isinstance(step, Pipeline):
                for child in step._targets_in(op):
                    step._run(child, symbols, around, False)
                is_verified = False
            elif step[1].anchor in (None, op.name):
                around(step[0], op, partial(_run_pass, step[1], op, symbols, is_verified))
                is_verified = True

    def _targets_in(self, parent: Op) -> list[Op]:
        return [
            op
            for op in parent.inner_ops()
            if op.definition.is_isolated and self.anchor in (op.name, "any")
        ]
