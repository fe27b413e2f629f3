"""Runs a command until it ends, or until standard input closes: `python supervisor.py COMMAND`.

A sweep holds the other end of that pipe, so its jobs end with it, even if it is killed. This file
is run by path, and imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
import time

GRACE_SECONDS = 30  # in which a job may save its checkpoint


def supervise(command: list[str]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):  # the job gets them too, and decides
        signal.signal(number, lambda *_: None)
    job = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_with_the_sweep() -> None:
        os.read(sys.stdin.fileno(), 1)
        job.terminate()
        time.sleep(GRACE_SECONDS)
        job.kill()

    threading.Thread(target=end_with_the_sweep, daemon=True).start()
    return job.wait()


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
