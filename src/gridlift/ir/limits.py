"""The limits on input, and the interpreter settings under which whole programs are processed."""

from __future__ import annotations

import gc
import sys
from _thread import allocate_lock

from gridlift.ir.hints import Any

MAX_NESTING = 256
"""How deep regions, attributes, types and affine expressions may nest."""

MAX_ALIAS_GROWTH = 16 << 20
"""By how many characters an alias, written out in full, may be longer than its whole file."""

_RECURSION_LIMIT = 40 * MAX_NESTING


class _BulkWork:
    """Gives recursion room for the deepest legal input, and pauses the cycle collector.

    IR is many long-lived objects, which the collector would scan again and again as they are
    made. The settings come back when the last thread leaves its outermost `with` block.
    """

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._users = 0
        self.likenesses: dict[object, Any] = {}
        self.sound_ops: dict[object, Any] = {}
        """The tables of `gridlift.ir.likeness` and the verifier last as long as the work."""

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit, self._was_collecting = sys.getrecursionlimit(), gc.isenabled()
                sys.setrecursionlimit(max(self._limit, _RECURSION_LIMIT))
                gc.disable()

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self.likenesses, self.sound_ops = {}, {}
                sys.setrecursionlimit(self._limit)
                if self._was_collecting:
                    gc.enable()


bulk_work = _BulkWork()
