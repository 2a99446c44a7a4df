"""Uses Slurm as the test oracle. Each random request must either be rejected for a valid reason, or
run on exactly the nodes launched for it, at no more than the price that job_requests.py computes.
Two known cases in which Slurm leaves a node unused (is_underallocated and has_swapped_nodes) are
allowed and printed.

NODEMGR_ORACLE_REQUESTS sets the number of requests, and NODEMGR_ORACLE_SEED the seed.
"""

import os
import random
import shlex
from dataclasses import replace

import pytest

from job_requests import Partition, generate_submission
from submission_runner import SubmissionRunner

REQUESTS = int(os.environ.get("NODEMGR_ORACLE_REQUESTS", 36))
SEED = int(os.environ.get("NODEMGR_ORACLE_SEED", 1))

PARTITIONS = [
    Partition(), Partition(threads=2), Partition(default_mib_per_cpu=3000),
    Partition(exclusive=True), Partition(max_nodes=2),
    Partition(threads=2, default_mib_per_cpu=1900),
]
REQUEST_FRACTIONS = {"CR_CPU_Memory": 1 / 3, "CR_Core_Memory": 1 / 3, "CR_CPU": 1 / 6,
                     "CR_Core": 1 / 6}


def exceeds_max_nodes(request, partition):
    return not request.get_node_counts(partition)


def is_underallocated(submission, partition, result):
    """Returns whether Slurm allocated fewer nodes than the tasks need. Slurm sometimes counts only
    total CPUs and ignores that a task cannot span nodes, which is not a launch error."""
    request = submission.requests[0]
    threads = partition.threads if "--threads-per-core=1" in request.flags else 1
    return len(submission.requests) == 1 and request.ntasks > sum(
        size.cpus // threads // (request.cpus_per_task or 1) for size in result.used)


def has_swapped_nodes(submission, result):
    """Returns whether backfill gave a component a node that was launched for a later component. The
    job then needs an extra node, and the first component's node stays unused or fills the last
    component's node range."""
    has_range = len(set(submission.requests[-1].nodes)) > 1
    return (len(submission.requests) > 1 and (result.used != result.launched or has_range) and
            sum(size.price for size in result.launched) <= 2 * submission.price)


def find_violation(submission, partition, result):
    if result.rejection and submission.price:
        return "rejected, though it could run"
    if result.rejection:
        rejected_by_slurm = any(exceeds_max_nodes(request, partition)
                                for request in submission.requests)
        has_reason = rejected_by_slurm or "nodemgr: " in result.rejection
        return None if has_reason else "rejected without a reason"
    if result.pending_reason:
        return "accepted, but did not start"
    if has_swapped_nodes(submission, result):
        return None
    if result.used != result.launched and not is_underallocated(submission, partition, result):
        return f"only {len(result.used)} nodes were used"
    if sum(size.price for size in result.launched) > (submission.price or 0) + 1e-6:
        return "the launched nodes cost more than the expected price"
    return None


@pytest.mark.timeout(400 + 5 * REQUESTS)
@pytest.mark.parametrize("allocation", [
    pytest.param(name, marks=[pytest.mark.core] * (name == "CR_Core_Memory"))
    for name in REQUEST_FRACTIONS])
def test_plugin_matches_oracle_for_random_job_requests(start_sandbox, allocation):
    rng = random.Random(f"{SEED} {allocation}")
    partitions = [replace(partition, name=f"p{i}", schedules_memory="Memory" in allocation)
                  for i, partition in enumerate(PARTITIONS)]
    queues = [(partition, []) for partition in partitions]
    for i in range(round(REQUESTS * REQUEST_FRACTIONS[allocation])):
        partition, submissions = queues[i % len(queues)]
        submissions.append(generate_submission(rng, partition))

    results = SubmissionRunner(start_sandbox, allocation, partitions).run_queues(queues)

    rejected = sum(bool(result.rejection) for _, _, result in results)
    print(f"seed {SEED}, {allocation}: {len(results) - rejected} accepted, {rejected} rejected, "
          f"{sum(len(result.launched) for _, _, result in results)} nodes launched, "
          f"{sum(len(result.used) for _, _, result in results)} used")
    for submission, _, result in results:
        if result.used != result.launched:
            print(f"{len(result.used)} of [{result.format_launched_sizes()}] used:",
                  *submission.options)
    violations = [f"{partition.name}: {shlex.join(submission.options)}\n    {violation}: launched "
                  f"[{result.format_launched_sizes()}], expected {submission.price}; "
                  f"{result.rejection}{result.pending_reason}"
                  for submission, partition, result in results
                  if (violation := find_violation(submission, partition, result))]
    if violations:
        pytest.fail("\n".join(violations), pytrace=False)
