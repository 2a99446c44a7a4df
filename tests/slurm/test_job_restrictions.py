"""Tests job admission in the plugin: the submit and modify hooks, and the worker's updates of job
restrictions."""

import pytest

from harness import SLURM_VERSION, assert_stays_true, wait_until

SITE_ONLY = "(nodemgr_site)"
SIZES = """\
sizes:
  - {name: S, cpus: 8, memory: 32GB, price: 0.10, features: [a, b], min: 3}
"""
SITE_LINES = ["NodeName=site[1-2] CPUs=8 RealMemory=32000 Features=a",
              "NodeName=site3 CPUs=8 RealMemory=32000 Features=b",
              "PartitionName=cloud Nodes=site[1-3],nodemgr_in_cloud Default=YES",
              "PartitionName=own Nodes=site[1-3]"]
# Under a budget, each job in REQUESTS is restricted because it has no time limit.
REQUESTS = ["", "-C 'a|b'", "-C '[a|b]'", "--prefer=b", "--prefer=", "--array=1-2", "-C 'a*1'",
            "-C 'a*2'", "-N3 -C 'a*1'", "-N3 -C '[a*2&b*1]'", "-N2 -C '(a|b)*2'",
            "-p cloud,own", "-n1 : -n1"]
if SLURM_VERSION < (23, 2):
    REQUESTS.append("-N2 -C 'a*1&a'")


@pytest.fixture(scope="module", name="sandbox")
def start_hybrid_sandbox(start_module_sandbox):
    """Starts a sandbox with three idle cloud nodes and three drained site nodes."""
    sandbox = start_module_sandbox(SIZES, {"limits.budget": "100/day", "limits.max_job_nodes": 4},
                                   slurm=SITE_LINES)
    wait_until(lambda: [node["State"].split("+DYN")[0] for node in sandbox.get_nodes().values()]
               == ["IDLE"] * 6, "six idle nodes")
    drain_site_nodes(sandbox)
    return sandbox


def drain_site_nodes(sandbox):
    sandbox.run_command("scontrol update NodeName=site[1-3] State=DRAIN Reason=test")


def get_features(sandbox, job):
    return sandbox.get_job(job)["Features"]


def assert_jobs_stay_pending(sandbox, duration_s):
    assert_stays_true(lambda: not sandbox.run_command("squeue -h -t R,CG") and
                      "COMPLETED" not in sandbox.get_job_states().values(), duration_s)


def update_job(sandbox, job, *settings):
    """Applies `settings` to `job` with scontrol. Retries, because the modify hook defers an edit
    until its job index contains the job's constraint."""
    wait_until(lambda: not sandbox.try_command(
        ["scontrol", "update", f"JobId={job}", *settings]).returncode, f"{settings} to be set", 10)


def test_submit_hook_rejects_unsupported_constraint_within_budget(sandbox):
    result = sandbox.try_command("sbatch --hold -N1 -t 1 -C '[a*1]&b' --wrap true")
    assert result.returncode != 0
    assert "cannot restrict a job with this use of node counts" in result.stderr


@pytest.mark.core
def test_slurm_starts_restricted_jobs_only_on_site_nodes(sandbox):
    jobs = [sandbox.submit_job(options, "echo $SLURM_JOB_NODELIST >>nodes") for options in REQUESTS]
    srun = sandbox.spawn_command("srun -Q sh -c 'echo $SLURM_JOB_NODELIST >>nodes'")
    salloc = sandbox.spawn_command("salloc -Q sh -c 'echo $SLURM_JOB_NODELIST >>nodes'")
    assert_jobs_stay_pending(sandbox, 4)

    sandbox.run_command("scontrol update NodeName=site[1-3] State=RESUME")
    sandbox.wait_for_jobs(jobs, timeout=40)
    assert (srun.wait(30), salloc.wait(30)) == (0, 0)
    drain_site_nodes(sandbox)
    nodes = sandbox.run_command("scontrol show hostnames $(paste -sd, nodes)").split()
    assert set(nodes) == {"site1", "site2", "site3"}


def test_submit_hook_reports_missing_time_limit_under_budget(sandbox):
    process = sandbox.try_command("sbatch --hold --wrap true")
    assert "limits.budget requires a time limit; give --time" in process.stderr


def test_admission_preserves_constraint_of_job_within_budget(sandbox):
    job = sandbox.submit_job("--time=5 -C a")
    sandbox.wait_for_jobs(job)
    assert get_features(sandbox, job) == "a"
    assert "setting features" not in "".join(
        line for line in sandbox.read_log("slurmctld").splitlines() if line.endswith(f"={job}"))


@pytest.mark.core
def test_modify_hook_preserves_restriction_on_job_update(sandbox):
    job = sandbox.submit_job("-C a")
    for setting, expected in [("Features=", SITE_ONLY), ("Features=b", f"b&{SITE_ONLY}"),
                              ("Prefer=a", f"b&{SITE_ONLY}"), ("JobName=x", f"b&{SITE_ONLY}")]:
        update_job(sandbox, job, setting)
        assert get_features(sandbox, job) == expected
    assert sandbox.get_job(job)["Prefer"] == f"a&{SITE_ONLY}"
    assert_stays_true(lambda: sandbox.get_job(job)["JobState"] == "PENDING", 2)

    update_job(sandbox, job, "TimeLimit=5")
    sandbox.wait_for_jobs(job)


def test_modify_hook_restricts_move_to_cloud_partition(sandbox):
    job = sandbox.submit_job("-p own -C a")
    assert get_features(sandbox, job) == "a"
    update_job(sandbox, job, "Partition=cloud")
    assert get_features(sandbox, job) == f"a&{SITE_ONLY}"


def test_worker_preserves_site_text_in_admin_comment(sandbox):
    job = sandbox.submit_job()
    update_job(sandbox, job, "AdminComment=ticket7")
    wait_until(lambda: sandbox.get_job(job)["AdminComment"].startswith("ticket7 {nodemgr: "),
               "nodemgr's comment")


@pytest.mark.core
def test_admission_fails_closed_after_restart_without_helper(sandbox):
    held_job = sandbox.submit_job("--time=5 --hold")
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.run_sandboxctl("restart", "slurmctld")
    job = sandbox.submit_job("--time=5")
    assert get_features(sandbox, job) == SITE_ONLY
    update_job(sandbox, held_job, "TimeLimit=30-0")
    assert get_features(sandbox, held_job) == SITE_ONLY

    sandbox.run_sandboxctl("start", "helper")
    sandbox.wait_for_jobs(job)
    assert get_features(sandbox, job) == "(null)"


def test_plugin_edits_no_job_without_policy(start_sandbox):
    sandbox = start_sandbox(slurm=["NodeName=site1 CPUs=2 RealMemory=4000 Features=a",
                                   "PartitionName=cloud Nodes=site1,nodemgr_in_cloud Default=YES"],
                            options=["--no-site-features"])
    assert sandbox.get_nodes()["site1"]["AvailableFeatures"] == "a"
    sandbox.run_sandboxctl("stop", "helper")
    sandbox.run_sandboxctl("restart", "slurmctld")
    job = sandbox.submit_job("--hold --no-requeue")
    sandbox.run_command(f"scontrol update JobId={job} Features=a")
    assert get_features(sandbox, job) == "a"
    assert not (sandbox.directory / "state/nodemgr_policy").exists()


def test_admission_charges_default_account_if_job_specifies_none(start_sandbox):
    sandbox = start_sandbox(settings={"limits.account_budgets.science": "10/day"},
                            options=["--accounting"])
    sandbox.run_command("""set -e
        useradd --no-log-init ann
        sacctmgr -i add account science
        sacctmgr -i add account physics Parent=science
        sacctmgr -i add user ann Account=physics""")
    wait_until(lambda: "limits.account_budgets.science requires a time limit" in
               sandbox.try_command("sbatch --hold --wrap true", user="ann").stderr,
               "the hook to know the default account's parent", 30)

    job = sandbox.submit_job("--time=5 --array=1-2", "sleep 1", user="ann")
    sandbox.wait_for_jobs(job)
    wait_until(lambda: sandbox.run_command(f"sacct -nXP -j {job} -o AdminComment")
               .count("{nodemgr: cost=") == 2, "both tasks' costs in slurmdbd")
