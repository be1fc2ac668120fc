"""Shares work among copies of this process, which start with all that it has imported and read."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable, Iterator

from gridlift.ir.hints import Any

MOST_JOBS = 2048
"""A job's number takes two bytes, and all wait in a pipe, which may hold only one page."""

_ending: list[int] = []
"""The copies of the last call. The next one collects them, or else the system does."""


def most_copies() -> int:
    """One for each core, or 1 where forking is unsafe: in a process with threads, or off Linux."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/task"):
        return 1
    return len(os.sched_getaffinity(0)) if len(os.listdir("/proc/self/task")) == 1 else 1


def share_out(work: Callable[[Iterator[int]], Any], jobs: int, processes: int) -> list[Any]:
    """Calls `work` once in each process, this one included, and gives the results.

    `work` gets the rising numbers of the jobs that its process was the first to be free for. If it
    returns early, the jobs that are left are dropped. A copy that dies gives None.
    """
    while _ending:
        os.waitpid(_ending.pop(), 0)
    queue, writing = os.pipe()
    os.write(writing, b"".join(job.to_bytes(2) for job in range(jobs)))
    os.close(writing)

    def serve() -> Any:
        try:
            return work(map(int.from_bytes, iter(lambda: os.read(queue, 2), b"")))
        finally:
            os.read(queue, 2 * jobs)

    pipes, children = [], []
    try:
        for _ in range(processes - 1):
            reading, writing = os.pipe()
            pipes.append(open(reading, "rb"))  # noqa: SIM115
            with open(writing, "wb") as stream:
                try:
                    children.append(os.fork())
                except OSError:
                    pipes.pop().close()
                    break
                if children[-1] == 0:
                    try:
                        for pipe in pipes:
                            pipe.close()
                        stream.write(marshal.dumps(serve()))
                        stream.close()
                    finally:
                        os._exit(0)
        results = [serve(), *(_loaded(pipe.read()) for pipe in pipes)]
        # The copies have only their memory left to free, which is not worth the wait.
        _ending.extend(children)
        children.clear()
        return results
    finally:
        os.close(queue)
        for pipe in pipes:
            pipe.close()
        for child in children:
            os.waitpid(child, 0)


def _loaded(data: bytes) -> Any:
    try:
        return marshal.loads(data)
    except EOFError:
        return None
