"""One run of `gridlift-opt`: each part of the input is read, transformed and printed."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator

from gridlift.cli.common import Reported, collecting_warnings, write_files
from gridlift.cli.opt_options import Options
from gridlift.driver.source import STANDARD_INPUT, read_text
from gridlift.errors import Error, Note
from gridlift.ir.attributes import to_bytes
from gridlift.ir.hints import TypeVar
from gridlift.ir.limits import bulk_work
from gridlift.ir.location import Source
from gridlift.ir.operation import Op
from gridlift.ir.verifier import verify
from gridlift.syntax.parser import parse_module
from gridlift.syntax.printer import print_ir

T = TypeVar("T")

_TEXT_PER_PROCESS = 50_000
"""How many characters make a process of its own worthwhile."""
_LEAST_SHARE, _CACHED_SHARE = 4000, 60_000
"""Below one size a share's fixed cost shows, and above the other its IR outgrows the cache."""


class Run:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.pipeline = options.pipeline()
        for step in self.pipeline.passes() if "mlir-disable-threading" in options.on else ():
            step.most_workers = 1
        self.before, self.after = map(options.passes_to_print, ("before", "after"))
        self.seconds: dict[str, float] = {}
        self._kept: list[object] = []
        """A worker, in a cycle: freeing its tables is no use if the process is about to end."""

    def all_parts(self) -> None:
        """A part that fails does not stop the others, but it leaves no output file."""
        options, outputs, has_failed = self.options, [], False
        if options.input is None and os.isatty(STANDARD_INPUT):
            print("(reading from standard input; end it with Ctrl-D)", file=sys.stderr)
        file = STANDARD_INPUT if options.input in (None, "-") else options.input
        whole = Source(*read_text(file))
        for source in _split(whole, options.value("split-input-file")):
            with bulk_work:
                text, errors = self._checked(source)
            outputs.append(text)
            has_failed |= bool(errors)
            for error in errors:
                print(error, file=sys.stderr)
        content, path = to_bytes("// -----\n".join(outputs)), options.value("o")
        if path in ("", "-"):
            rest = memoryview(content)
            while rest:  # An unbuffered stream may take only a part.
                rest = rest[sys.stdout.buffer.write(rest) :]
        elif not has_failed:
            write_files({path: content})
        if "mlir-timing" in options.on:
            self._report_times()
        if has_failed:
            raise Reported

    def _checked(self, source: Source) -> tuple[str, list[Error]]:
        mode = self.options.value("verify-diagnostics")
        found: list[Note] = []
        try:
            text = collecting_warnings(found if mode else None, lambda: self._transform(source))
        except Error as error:
            if not mode:
                return "", [error]
            text, found = "", [*found, *error.diagnostics]
        if not mode:
            return text, []
        from gridlift.cli.expectations import unmet_expectations

        return text, unmet_expectations(source, found, only_expected=mode == "only-expected")

    def _transform(self, source: Source) -> str:
        on = self.options.on
        if len(source.text) >= 2 * _TEXT_PER_PROCESS and (
            text := self._transform_in_shares(source.text)
        ):
            return text
        allowed = "allow-unregistered-dialect" in on
        module = self._timed("Parser", lambda: parse_module(source, allow_unregistered=allowed))
        self.pipeline.run(
            module, verify_each="verify-each" in on, is_verified=True, around=self._around
        )
        if "verify-each" not in on and self.pipeline.steps:
            verify(module)
        end = "" if "mlir-print-local-scope" in on else "\n"
        return self._timed("Output", lambda: self._text(module, is_verified=True, end=end))

    def _transform_in_shares(self, text: str) -> str | None:
        """Uses all cores, where that is known to give the same output."""
        on, steps = self.options.on, self.pipeline.steps
        is_plain = on - {"allow-unregistered-dialect"} == {"verify-each"}
        is_separable = all(isinstance(it, tuple) and it[1].is_separable for it in steps)
        if not is_plain or not is_separable or self.before or self.after:
            return None
        from gridlift.cli.forking import MOST_JOBS, most_copies, share_out
        from gridlift.driver.division import divide

        processes = min(most_copies(), len(text) // _TEXT_PER_PROCESS)
        least = max(_LEAST_SHARE, len(text) // (MOST_JOBS // 2))
        # The last shares are short, so that the processes end together.
        division = divide(text, lambda left: max(least, min(_CACHED_SHARE, left // processes // 2)))
        if division is None:
            return None
        from gridlift.driver.shares import Worker, join

        worker = Worker(division, self.pipeline, "allow-unregistered-dialect" in on)
        self._kept = [self, worker]
        shares = len(division.cuts) - 1
        results = share_out(worker.take, shares, min(shares, processes))
        return None if None in results else join(results)

    def _text(self, op: Op, *, is_verified: bool = False, end: str = "") -> str:
        on = self.options.on
        return print_ir(
            op,
            generic="mlir-print-op-generic" in on,
            debug_info="mlir-print-debuginfo" in on,
            local_scope="mlir-print-local-scope" in on,
            is_verified=is_verified,
            end=end,
        )

    def _around(self, name: str, op: Op, work: Callable[[], None]) -> None:
        if name in self.before:
            self._dump(f"Before {name}", op)
        self._timed(name, work)
        if name in self.after:
            self._dump(f"After {name}", op)

    def _dump(self, title: str, op: Op) -> None:
        print(f"// -----// IR Dump {title} //----- //", self._text(op), sep="\n", file=sys.stderr)

    def _timed(self, name: str, work: Callable[[], T]) -> T:
        start = time.perf_counter()
        try:
            return work()
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def _report_times(self) -> None:
        total, rule = sum(self.seconds.values()), f"==={'-' * 73}==="
        lines = [rule, "... Execution time report ...".center(79).rstrip(), rule]
        lines += [
            f"  Total Execution Time: {total:.4f} seconds",
            "",
            "  ----Wall Time----  ----Name----",
        ]
        for name, seconds in (*self.seconds.items(), ("Total", total)):
            lines.append(f"{seconds:10.4f} ({100 * seconds / total:5.1f}%)  {name}")
        print(*lines, sep="\n", file=sys.stderr)


def _split(whole: Source, marker: str) -> Iterator[Source]:
    """The parts keep the line numbers that they have in the file."""
    line = 1
    for position, text in enumerate(whole.text.split(marker) if marker else [whole.text]):
        # The rest of a marker's line is a comment, such as more dashes.
        yield Source(whole.name, "//".ljust(len(marker)) + text if position else text, line)
        line += text.count("\n") if marker else 0
