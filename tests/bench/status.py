#!/usr/bin/python3
"""Times each view of nodemgr-status against a real helper: status.py [NODES [JOBS]]

No two waiting jobs have consecutive ids, so the report cannot compress them into ranges."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path += [str(Path(__file__).parents[1] / directory) for directory in ("cli", "slurm")]

from harness import PREFIX  # noqa: E402
from standalone_helper import Site  # noqa: E402

USERS = 200
VIEWS = ["", "--check", "--job 7", "--waiting", "--nodes", "--events", "--cost", "--json"]


def read_clocks(helper):
    """Returns (wall-clock seconds, CPU seconds of finished child processes, CPU seconds of
    `helper`)."""
    command = resource.getrusage(resource.RUSAGE_CHILDREN)
    helper_ns = int(Path(f"/proc/{helper.process.pid}/schedstat").read_text().split()[0])
    return time.perf_counter(), command.ru_utime + command.ru_stime, helper_ns / 1e9


def measure_view_ms(helper, view):
    before = read_clocks(helper)
    subprocess.run([PREFIX / "bin/nodemgr-status", *view.split()], env=helper.env, check=True,
                   stdout=subprocess.DEVNULL)
    return [(end - start) * 1000 for start, end in zip(before, read_clocks(helper))]


@contextlib.contextmanager
def discard_stderr():
    saved_fd = os.dup(2)
    with open(os.devnull, "w") as null_file:
        os.dup2(null_file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved_fd, 2)


def main(nodes=5000, jobs=100000):
    waiting = [{"reason": "node_cap", "message": "it waits its turn under limits.max_nodes",
                "uid": uid, "count": jobs // USERS,
                "jobs": [str(job + 1) for job in range(uid, jobs, USERS)]} for uid in range(USERS)]
    planned = [{"offer": "S", "size": "S", "price": 100000, "jobs": [str(jobs + n + 1)]}
               for n in range(nodes)]
    with contextlib.closing(Site()) as site:
        with discard_stderr():
            helper = site.start_helper()
        helper.launch_instances(nodes)
        print("median ms    wall  command CPU  helper CPU")
        for view in VIEWS:
            helper.run_pass({"waiting": waiting, "planned": planned})
            times = [measure_view_ms(helper, view) for _ in range(11)]
            wall, command, served = map(statistics.median, zip(*times))
            print(f"{view or 'the screen':10} {wall:6.0f} {command:12.0f} {served:11.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
