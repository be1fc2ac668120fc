"""One call in check mode, and the services that its probes ask for."""

from __future__ import annotations

import ctypes
from collections import deque
from math import prod
from typing import Any

from gridlift.abi import Entry, Site
from gridlift.errors import Error
from gridlift.runtime.arrays import Array
from gridlift.runtime.calls import Call
from gridlift.runtime.checking import reports
from gridlift.runtime.checking.buffers import Buffer, Buffers
from gridlift.runtime.checking.findings import Findings
from gridlift.runtime.checking.handovers import Handovers
from gridlift.runtime.checking.launches import Launches, clock_of
from gridlift.runtime.checking.operations import Operations
from gridlift.runtime.checking.windows import Windows
from gridlift.runtime.image import Image
from gridlift.runtime.locks import RenewedLock
from gridlift.runtime.pool import LONE_POOL
from gridlift.runtime.program import Function
from gridlift.shadow import State

_QUARANTINE_BYTES = 256 << 20
_NO_FATAL_FAULT = Error("")
_one_at_a_time = RenewedLock()


class CheckingFunction(Function):
    def __init__(self, image: Image, entry: Entry) -> None:
        super().__init__(image, entry)
        self.names = [
            self._argument_name(position)
            for position, it in enumerate(entry.parameters)
            if it.shape is not None
        ]

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        with _one_at_a_time.lock:  # A program has one state for its probes.
            return super().__call__(*arguments, **named)

    def _begin(self, slots: Any, arrays: list[Array]) -> Call:
        self._image.pool.ensure_workers()
        slots[0] = ctypes.addressof(LONE_POOL)
        return CheckingCall(self._image, slots, arrays, self)


class CheckingCall(Call):
    def __init__(
        self, image: Image, record: Any, arrays: list[Array], function: CheckingFunction
    ) -> None:
        super().__init__(image, record, arrays)
        memory = image.globals[image.interface.check_state]
        self._state = state = memory.data.cast("q")
        memory[: 8 * (State.SIZE if state[State.HAS_COUNTS] else State.COUNTS)] = 0
        self._entry = function.entry
        self._buffers = Buffers(list(zip(function.names, arrays, strict=True)))
        self._operations = Operations()
        self._windows = Windows(image.sites, self._buffers, self._operations)
        self._launches = Launches(state)
        self._findings = Findings(image.sites, state, self._buffers, self._launches)
        self._quarantine: deque[Array] = deque()
        self._quarantined_bytes = 0
        state[State.WINDOWS], state[State.BARRIER] = self._windows.address, 1
        self._next_operation()

    def serve(self, number: int, slots: Any) -> int:
        site = self.image.sites[number]
        match site.kind:
            case "locate":
                self._windows.open(*slots[:4])
            case "found":
                self._findings.found(*slots[:6])
            case "buffer":
                self._declare(site, slots[0], slots[1], slots[2], _lists(slots, 3, 1)[0])
            case "fence":
                self._handovers.fence(slots[0])
            case "atomic":
                self._handovers.atomic(*slots[:3])
            case "acquired":
                thread, record = slots[:2]
                _, block, other = self._launches.maker(record) or (None, -1, -1)
                return self._handovers.has_acquired(thread, block, other, clock_of(record))
            case "begin":
                return self._begin_operation(slots[0], slots[1], *_lists(slots, 2, 3))
            case "end":
                self._operations.end(self._state[State.CLOCK] + 1)
                self._buffers.leave_kernel()
                self._next_operation()
            case "alloc" | "alloca":
                address = super().serve(number, slots)
                self._allocated(site, address, _lists(slots, 1 + (site.kind == "alloca"), 1)[0])
                return address
            case "free":
                return self._note_free(number, slots[0]) or super().serve(number, slots)
            case _:
                return super().serve(number, slots)
        return 0

    def _next_operation(self) -> None:
        state, unordered = self._state, self._operations.unordered()
        state[State.CLOCK] = state[State.LAUNCH_START] = clock = state[State.CLOCK] + 1
        state[State.BLOCK_START] = state[State.PHASE_START] = clock
        state[State.BLOCK], state[State.UNORDERED_COUNT] = -1, len(unordered)
        for number, span in enumerate(unordered):
            at = State.UNORDERED + 2 * number
            state[at], state[at + 1] = span
        self._windows.only_read = set()
        self._windows.close()

    def _begin_operation(
        self, is_async: bool, has_work: bool, tokens: list[int], sizes: list[int], passed: list[int]
    ) -> int:
        clock = self._state[State.CLOCK] + 1
        token = self._operations.begin(tokens, clock, is_async=is_async, has_work=has_work)
        self._next_operation()
        if sizes:
            self._launches.begin(sizes[:3], sizes[3:], is_async=is_async)
            self._handovers = Handovers(self._state)
            buffers = list(zip(map(self._buffers.at, passed[::2]), passed[1::2], strict=True))
            written = {buffer for buffer, is_written in buffers if is_written}
            if None not in written:
                given = {it for it, _ in buffers if it and it.space != "global"}
                self._windows.only_read = given - written
        return token

    def _declare(self, site: Site, start: int, size: int, copies: int, layout: list[int]) -> None:
        space, _, label = site.text.partition(" ")
        space = "host" if space == "private" and not site.on_device else space
        name = f"the global {label}" if space == "global" else f"{space} memory {label}"
        buffer = Buffer(
            start, start + size * copies, name.rstrip(), space, site.place, layout, size
        )
        known = self._buffers.at(start)
        is_same = known and (known.start, known.end, known.space) == (start, buffer.end, space)
        if size and (space == "host" or not is_same):
            self._buffers.add(buffer)
            self._windows.close()

    def _allocated(self, site: Site, start: int, layout: list[int]) -> None:
        if start:
            space, _, label = site.text.partition(" ")
            name, end = f"allocated {space} memory {label}".rstrip(), start + max(1, prod(layout))
            self._buffers.add(Buffer(start, end, name, space, site.place, layout))
            self._windows.close()

    def _note_free(self, number: int, address: int) -> bool:
        """Gives whether this is a double free."""
        buffer, sites = self._buffers.at(address), self.image.sites
        if buffer and buffer.freed_by is not None:
            self._findings.add(reports.double_free(buffer, sites[number], sites[buffer.freed_by]))
            return True
        if buffer and address in self.allocations:
            if use := buffer.used_during(self._operations.unordered(), by_reads=True):
                side = self._findings.side(use.record)
                self._findings.add(reports.early_free(buffer, use.address, sites[number], side))
            buffer.freed_by, buffer.records = number, None
            self._windows.close()
        return False

    def _give_back(self, memory: Array) -> None:
        """Until freed memory is reused, a stale access to it can be told from a valid one."""
        self._quarantine.append(memory)
        self._quarantined_bytes += len(memory) + 4096
        while self._quarantined_bytes > _QUARANTINE_BYTES and len(self._quarantine) > 1:
            self._quarantined_bytes -= len(self._quarantine[0]) + 4096
            super()._give_back(self._quarantine.popleft())

    def finish(self) -> None:
        if self._operations.are_in_flight and not self.failures:
            # The slots have the address of each argument and result.
            for buffer in dict.fromkeys(map(self._buffers.at, self.record[2:])):
                if buffer and (use := buffer.used_during(self._operations.unordered())):
                    side = self._findings.side(use.record)
                    self._findings.add(reports.early_return(buffer, use.address, self._entry, side))
        if self._findings and not self.failures:
            self.failures.append(((), _NO_FATAL_FAULT))

    def report_failures(self) -> BaseException:
        fatal = super().report_failures()
        if not isinstance(fatal, Error):
            return fatal
        return self._findings.as_error(None if fatal is _NO_FATAL_FAULT else fatal)


def _lists(slots: Any, start: int, count: int) -> list[list[int]]:
    """Some lists of words, each after its length."""
    found = []
    for _ in range(count):
        found.append(slots[start + 1 : start + 1 + slots[start]])
        start += 1 + slots[start]
    return found
