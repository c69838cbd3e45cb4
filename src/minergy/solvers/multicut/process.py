"""A long call of HiGHS in a process of its own, since only so can it be stopped and its memory freed."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from minergy._run import in_background

R = TypeVar("R")

# The child ends when its input is closed, so it does not outlive a parent that is killed. What HiGHS prints is dropped.
_CHILD = """
import os, pickle, sys, threading
answer = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
call = pickle.load(sys.stdin.buffer)
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
pickle.dump(call(), answer)
answer.flush()
os._exit(0)
"""


def in_a_process(call: Callable[[], R]) -> Generator[None, None, R]:
    """Pause while another Python makes a call that can be pickled. If the run ends first, so does that process.

    A thread makes the call where no Python can be started, or if the call fails there, which brings its error here.
    """
    # In a program that embeds Python, the executable can be that program.
    if Path(sys.executable or "").name.lower().startswith("python") and not getattr(sys, "frozen", False):
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return (yield from _in_a_child(call))
    return (yield from in_background(call))


def _in_a_child(call: Callable[[], R]) -> Generator[None, None, R]:
    command, pipe = [sys.executable, "-P", "-c", _CHILD], subprocess.PIPE
    child: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def exchange() -> R:
        for message in sys.path, call:
            pickle.dump(message, child.stdin)
        child.stdin.flush()
        answer: R = pickle.load(child.stdout)
        return answer

    try:
        return (yield from in_background(exchange))
    finally:
        child.kill()
        child.wait()
        for stream in child.stdin, child.stdout:
            with suppress(OSError):
                stream.close()
