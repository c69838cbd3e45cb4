import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from minergy import _run
from minergy._run import Run

LATE = """
import threading
from minergy._run import Run

def late():
    threading.main_thread().join()
    print(Run(threads=2).map(abs, [-1, -2]))

threading.Thread(target=late).start()
"""


def test_a_thread_may_work_on_after_the_main_one_has_ended():
    done = subprocess.run([sys.executable, "-c", LATE], capture_output=True, text=True, timeout=120, check=True)
    assert done.stdout == "[1, 2]\n", done.stderr


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_while_waiting_for_a_worker_lets_it_finish():
    both, finished = threading.Barrier(2, timeout=60), []

    def work(_):
        both.wait()
        if threading.current_thread() is not threading.main_thread():
            for _ in range(2):
                time.sleep(0.2)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            time.sleep(0.2)
            finished.append(True)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Run(threads=2).map(work, [0, 1])
        seen = list(finished)
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN if not finished else before)
    assert seen == [True]


def test_a_worker_s_error_reaches_the_caller():
    both = threading.Barrier(2, timeout=60)

    def work(_):
        both.wait()
        return 1 / (threading.current_thread() is threading.main_thread())

    with pytest.raises(ZeroDivisionError):
        Run(threads=2).map(work, [0, 1])


def test_a_worker_that_has_yet_to_start_keeps_no_reservation(monkeypatch):
    late, run = [], Run(threads=2, memory_limit=100)
    monkeypatch.setattr(_run, "_pool", lambda: SimpleNamespace(submit=lambda *job: late.append(job)))
    assert run.map(run.reserve(10, "work").resize, [20, 30]) == [None, None]
    assert run.memory_left == 100
    ((assist, lock),) = late
    assist(lock)
    assert run.memory_left == 100
