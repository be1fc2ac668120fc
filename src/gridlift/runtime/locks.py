"""A lock for state that the child of a fork goes on using."""

from __future__ import annotations

import os
from threading import RLock


class RenewedLock:
    """The child gets a new `lock`, since the thread that held the old one does not exist there."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.lock = RLock()
