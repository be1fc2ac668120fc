"""Starts the process's threads. `pool.ll` and `bridge.ll` have their code, and these records."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from pathlib import Path

from gridlift.abi import CLOCK, LAUNCH, POLL, SERVICE, TICK
from gridlift.errors import Error
from gridlift.runtime import calls
from gridlift.runtime.locks import RenewedLock
from gridlift.toolchain.cpu import Library, cached_object, host_processor
from gridlift.toolchain.workers import core_count

_OFFERED = (CLOCK, LAUNCH, POLL, SERVICE, TICK)
_OWN = ("gridlift_bridge", "gridlift_enter", "gridlift_ticker", "gridlift_worker")
_Pointer = ctypes.c_void_p


class _Worker(ctypes.Structure):
    _fields_ = (
        ("state", ctypes.c_int64),
        ("job", _Pointer),
        ("lock", _Pointer),
        ("_", ctypes.c_int64 * 13),
    )


class _Pool(ctypes.Structure):
    _fields_ = (("is_busy", ctypes.c_int64), ("count", ctypes.c_int64), ("workers", _Pointer))


LONE_POOL = _Pool()
"""A pool with no workers, in which blocks run in order on the calling thread."""


class _Bridge(ctypes.Structure):
    _fields_ = (
        ("serve", ctypes.py_object),
        ("lock", _Pointer),
        ("is_armed", ctypes.c_int64),
        ("main_thread", ctypes.c_uint64),
    )


def thread_count() -> int:
    """The cores that this process may use, or `GRIDLIFT_THREADS`."""
    setting = os.environ.get("GRIDLIFT_THREADS")
    if not setting:
        return core_count()
    if not setting.isdecimal() or not 1 <= int(setting) <= 1024:
        raise Error(f"GRIDLIFT_THREADS must be a number from 1 to 1024, not '{setting}'")
    return int(setting)


class Pool:
    """The workers' threads never end, so neither their code nor their records are ever freed."""

    def __init__(self) -> None:
        files = (Path(__file__).with_name(name) for name in ("pool.ll", "bridge.ll"))
        text = "".join(file.read_text(encoding="utf-8") for file in files)
        imports = {name: _python_function(name) for name in re.findall(r"@(Py\w+)", text)}
        code = cached_object(text, host_processor())
        self._library = Library(code, imports, _OFFERED + _OWN)
        self.symbols = {name: self._library[name] for name in _OFFERED}
        self.enter = ctypes.PYFUNCTYPE(None, _Pointer, _Pointer)(self._library["gridlift_enter"])
        self._bridge = _Bridge.from_address(self._library["gridlift_bridge"])
        self._bridge.serve = calls.serve
        self._record = _Pool()
        self.address = ctypes.addressof(self._record)
        self._start_workers()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        os.register_at_fork(after_in_child=self._forget_workers)

    def ensure_workers(self) -> None:
        if not self._has_workers:
            with _guard.lock:
                if not self._has_workers:
                    self._start_workers()

    def _forget_workers(self) -> None:
        self._record.is_busy = self._record.count = 0
        self._has_workers = False

    def _start_workers(self) -> None:
        self._workers = (_Worker * (thread_count() - 1))()
        self._record.workers = ctypes.addressof(self._workers)
        self._bridge.lock, self._bridge.is_armed = _held_lock(), 0
        self._bridge.main_thread = threading.main_thread().ident
        start = ctypes.PYFUNCTYPE(ctypes.c_long, _Pointer, _Pointer)(
            _python_function("PyThread_start_new_thread")
        )
        start(self._library["gridlift_ticker"], self._bridge.lock)
        for worker in self._workers:
            worker.lock = _held_lock()
            if start(self._library["gridlift_worker"], ctypes.addressof(worker)) == -1:
                break  # The system allows no more threads, and fewer workers give the same results.
            self._record.count += 1
        self._has_workers = True


def _held_lock() -> int:
    lock: int = ctypes.PYFUNCTYPE(_Pointer)(_python_function("PyThread_allocate_lock"))()
    acquire = ctypes.PYFUNCTYPE(ctypes.c_int, _Pointer, ctypes.c_int)
    acquire(_python_function("PyThread_acquire_lock"))(lock, 1)
    return lock


def _python_function(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), _Pointer).value or 0


_guard = RenewedLock()
_pools: list[Pool] = []


def shared_pool() -> Pool:
    with _guard.lock:
        if not _pools:
            _pools.append(Pool())
    return _pools[0]
