"""Submits one job of each kind that Slurm matches to nodes differently, for the job admission
tests."""

import shlex
import subprocess
import time

import pytest

from harness import assert_stays_true, wait_until

# Every cloud size and site node in these tests has the feature `fast`. Each job in JOB_KINDS needs
# at most two nodes.
JOB_KINDS = {
    "batch": "sbatch {options} --wrap true",
    "array": "sbatch {options} --array=1-2 --wrap true",
    "alternatives": "sbatch {options} --constraint='fast|nodemgr' --wrap true",
    "prefer": "sbatch {options} --prefer=fast --wrap true",
    "counted": "sbatch {options} -N2 --constraint='fast*2' --wrap true",
    "heterogeneous": "sbatch {options} -n1 : {options} -n1 --wrap true",
    "salloc": "salloc {options} true",
    "srun": "srun {options} true",
}
INTERACTIVE_KINDS = ("salloc", "srun")
SITE_NODE_NAMES = {"site1", "site2"}
# SCHEDULING_DURATION_S exceeds two cycles of both the main and the backfill scheduler in a sandbox.
SCHEDULING_DURATION_S = 5


def build_site_conf(features="fast"):
    """Returns the slurm.conf lines that add two site nodes with `features` to partition cloud. The
    sandbox adds the features nodemgr_site and ondemand to them, unless it has the option
    --no-site-features."""
    return [f"NodeName=site[1-2] CPUs=4 RealMemory=8000 Features={features}",
            "PartitionName=cloud Nodes=site[1-2],nodemgr_in_cloud Default=YES"]


def occupy_site_nodes(sandbox, options=""):
    """Allocates both site nodes until Sandbox.unblock_jobs is called."""
    job = sandbox.submit_blocking_job(f"-N2 --exclusive --nodelist=site[1-2] {options}")
    sandbox.wait_for_jobs(job, "RUNNING")


def wait_for_idle_nodes(sandbox, node_count):
    def count_idle_nodes():
        return sum(node["State"].split("+")[0] == "IDLE" and "DRAIN" not in node["State"]
                   for name, node in sandbox.get_nodes().items() if name not in SITE_NODE_NAMES)

    wait_until(lambda: count_idle_nodes() >= node_count, f"{node_count} idle cloud nodes")


def is_site_only(job_fields):
    return job_fields["Features"].endswith("(nodemgr_site)")


def skip_test_near_month_end():
    """Skips the test if the UTC month ends within an hour, because the time limits of the test's
    jobs must expire within the current budget period."""
    if time.gmtime().tm_mon != time.gmtime(time.time() + 3600).tm_mon:
        pytest.skip("the UTC month ends within an hour")


class JobGroup:
    """One job of each of `kinds`, submitted with `options` by an unprivileged user. Each job is
    named "{name}-{kind}", and ends as soon as it starts."""

    def __init__(self, sandbox, name, options, kinds=tuple(JOB_KINDS), user="nobody"):
        self.sandbox = sandbox
        self.job_names = [f"{name}-{kind}" for kind in kinds]
        for kind, job_name in zip(kinds, self.job_names):
            argv = shlex.split(JOB_KINDS[kind].format(options=f"-J {job_name} {options}"))
            if kind in INTERACTIVE_KINDS:
                sandbox.spawn_command(argv, user=user, stdin=subprocess.DEVNULL)
            else:
                sandbox.run_command(argv, user=user)
        wait_until(lambda: {job["JobName"] for job in self.list_jobs()} == set(self.job_names),
                   f"the jobs {self.job_names} to be submitted")

    def list_jobs(self):
        """Returns the `scontrol show job` fields of each job record."""
        return [job for job in self.sandbox.show_entities("job")
                if job.get("JobName") in self.job_names]

    def get_fields(self, *keys):
        """Returns the values of `keys` for each job record, by job id."""
        return {job["JobId"]: [job.get(key) for key in keys] for job in self.list_jobs()}

    def get_node_names(self):
        """Returns the names of the nodes that any of the jobs has been allocated."""
        node_lists = self.sandbox.run_command(
            ["squeue", "--noheader", "--states=all", "--format=%N",
             f"--name={','.join(self.job_names)}"]).split()
        if not node_lists:
            return set()
        return set(self.sandbox.run_command(
            ["scontrol", "show", "hostnames", ",".join(node_lists)]).split())

    def wait_for_reason(self, reason):
        """Waits until every job is pending for `reason`, and returns the distinct messages."""
        job_ids = {job.get("ArrayJobId") or job.get("HetJobId") or job["JobId"]
                   for job in self.list_jobs()}

        def get_messages():
            entries = [entry for entry in self.sandbox.get_status()["waiting"]
                       if get_parent_id(entry["id"]) in job_ids]
            return ({get_parent_id(entry["id"]) for entry in entries} == job_ids
                    and {entry["reason"] for entry in entries} == {reason}
                    and {entry["message"] for entry in entries})

        return wait_until(get_messages, f"the jobs {self.job_names} to wait for {reason}")

    def wait_for_completion(self):
        def are_jobs_completed():
            states = self.get_fields("JobState")
            assert all(state in ("PENDING", "RUNNING", "COMPLETING", "COMPLETED")
                       for state, in states.values()), states
            return all(state == "COMPLETED" for state, in states.values())

        wait_until(are_jobs_completed, f"the jobs {self.job_names} to complete")

    def assert_stays_pending(self):
        def assert_jobs_pending():
            assert not {job["JobName"]: job.get("NodeList") for job in self.list_jobs()
                        if job["JobState"] != "PENDING"}
            return True

        assert_stays_true(assert_jobs_pending, SCHEDULING_DURATION_S)


def get_parent_id(job_id):
    return job_id.replace("+", "_").partition("_")[0]
