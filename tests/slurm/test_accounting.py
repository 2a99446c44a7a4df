"""Tests QOS and association limits with a real slurmdbd. The tests share one sandbox, but each has
its own user, account, QOS and size, all with the same name."""

import json

import pytest

from harness import assert_stays_true, wait_until

# Each case is (sacctmgr settings, sbatch options for a 12-task array, number of tasks that may run,
# expected text in the pending reason).
LIMITS = {
    "QOS MaxJobsPerUser": ({"qos": "MaxJobsPerUser=2"}, "", 2, "MaxJobsPerUser of QOS"),
    "QOS MaxJobsPerAccount": ({"qos": "MaxJobsPerAccount=1"}, "", 1, "MaxJobsPerAccount"),
    "QOS GrpJobs": ({"qos": "GrpJobs=1"}, "", 1, "GrpJobs"),
    "QOS GrpTRES cpu": ({"qos": "GrpTRES=cpu=5"}, "", 2, "GrpTRES"),
    "QOS GrpTRES cpu, whole nodes": ({"qos": "GrpTRES=cpu=4"}, "-c1 --exclusive", 2, "GrpTRES"),
    "QOS GrpTRES node, shared": ({"qos": "GrpTRES=node=1"}, "-c1", 2, "GrpTRES"),
    "QOS MaxTRESPerUser gpu": ({"qos": "MaxTRESPerUser=gres/gpu=1"}, "--gpus=1", 1, "gres/gpu"),
    "QOS MaxTRESPerAccount mem": ({"qos": "MaxTRESPerAccount=mem=5G"}, "--mem=3G", 1, "mem"),
    "QOS MaxTRESPerJob": ({"qos": "MaxTRESPerJob=cpu=1"}, "", 0, "MaxTRESPerJob"),
    "QOS MaxTRESPerNode": ({"qos": "MaxTRESPerNode=cpu=1"}, "", 0, "MaxTRESPerNode"),
    "QOS MaxWall": ({"qos": "MaxWall=5"}, "--time=10", 0, "MaxWall"),
    "QOS GrpTRESMins, spent": ({"qos": "GrpTRESMins=cpu=0"}, "", 0, "GrpTRESMins"),
    "QOS GrpTRESRunMins": ({"qos": "GrpTRESRunMins=cpu=250"}, "--time=60", 2, "GrpTRESRunMins"),
    "user MaxJobs": ({"user": "MaxJobs=1"}, "", 1, "MaxJobs of user"),
    "account MaxJobs, inherited": ({"account": "MaxJobs=1"}, "", 1, "MaxJobs of user"),
    "account GrpTRES": ({"account": "GrpTRES=cpu=3"}, "", 1, "GrpTRES of account"),
    "QOS before association": ({"qos": "MaxJobsPerUser=2", "user": "MaxJobs=1"}, "", 2, "QOS"),
    "partition QOS first": ({"partition_qos": "GrpJobs=2", "qos": "GrpJobs=1"}, "", 2, "GrpJobs"),
    "OverPartQOS": ({"partition_qos": "GrpJobs=1", "qos": "GrpJobs=2 Flags=OverPartQOS"}, "", 2,
                    "GrpJobs"),
}
NAMES = [f"t{i}" for i in range(len(LIMITS) + 2)]


class AccountingCluster:
    def __init__(self, start_sandbox):
        sizes = [{"name": name, "partitions": [name], "cpus": 2, "memory": "8GB", "gpus": 1,
                  "price": 0.1} for name in NAMES]
        self.sandbox = start_sandbox(json.dumps({"sizes": sizes}), {"limits.max_job_nodes": 2},
                                     options=["--accounting"])
        self.names = iter(NAMES)

    def create_tenant(self, qos="", user="", account="", partition_qos=None):
        name = next(self.names)
        self.sandbox.run_command(f"""set -e
            useradd --no-log-init {name}
            sacctmgr -i add qos {name} {qos}
            sacctmgr -i add account {name} QOS={name} {account}
            sacctmgr -i add user {name} Account={name} {user}""")
        if partition_qos:
            self.sandbox.run_command(f"sacctmgr -i add qos {name}part {partition_qos}")
            wait_until(lambda: self.update_partition(name, f"QOS={name}part").returncode == 0)
        wait_until(lambda: f"UserName={name}(" in self.sandbox.run_command(
            "scontrol show assoc flags=assoc"))
        return name

    def update_partition(self, name, settings):
        return self.sandbox.try_command(f"scontrol update PartitionName={name} {settings}")

    def submit_tenant_job(self, name, options):
        return self.sandbox.submit_job(f"-p {name} --qos={name} -c2 {options}", "sleep 999",
                                       user=name)

    def count_running_jobs(self, name):
        return len(
            self.sandbox.run_command(f"squeue --noheader --states=R -u {name} --format=%i").split())

    def count_launches(self, name):
        return self.sandbox.get_created_sizes().count(name)

    def get_pending_reason(self, job):
        return self.sandbox.try_command(f"nodemgr-status --job {job}").stdout


@pytest.fixture(scope="module")
def cluster(start_module_sandbox):
    return AccountingCluster(start_module_sandbox)


@pytest.fixture(scope="module")
def arrays(cluster):
    """Submits the array of every case in LIMITS before any test runs, so that any excess launch
    occurs before the assertions."""
    names = {case: cluster.create_tenant(**limits) for case, (limits, *_) in LIMITS.items()}
    jobs = {case: (name, cluster.submit_tenant_job(name, f"--array=1-12 {LIMITS[case][1]}"))
            for case, name in names.items()}
    total = sum(allowed_count for _, _, allowed_count, _ in LIMITS.values())
    wait_until(lambda: list(cluster.sandbox.get_job_states().values()).count("RUNNING") >= total)
    return jobs


@pytest.mark.parametrize("case", LIMITS)
def test_planner_launches_only_for_jobs_within_slurm_limit(cluster, arrays, case):
    (name, job), (_, _, allowed_count, expected_text) = arrays[case], LIMITS[case]
    wait_until(lambda: expected_text in cluster.get_pending_reason(f"{job}_12"),
               f"{expected_text} in the reason", 20)
    assert cluster.count_running_jobs(name) == allowed_count
    assert cluster.count_launches(name) == (1 if "shared" in case else allowed_count)


def test_planner_launches_four_nodes_for_1000_jobs_at_qos_limit_of_four(cluster):
    name = cluster.create_tenant(qos="MaxJobsPerUser=4")
    cluster.sandbox.run_command(f"for i in $(seq 1000); do sbatch -Q -p {name} --qos={name} -c2 "
                                "--wrap 'sleep 999'; done", user=name, timeout=300)
    wait_until(lambda: cluster.count_running_jobs(name) == 4)
    assert_stays_true(lambda: cluster.count_launches(name) == 4, 3)
    cluster.sandbox.run_command(f"scancel --state=PENDING -u {name}")


def test_planner_skips_launch_when_partition_denies_account_or_qos(cluster):
    name = cluster.create_tenant()
    # Use a new account, because since Slurm 23.02 `root` also matches all its descendants.
    cluster.sandbox.run_command("sacctmgr -i add account other")
    wait_until(
        lambda: "Account=other " in cluster.sandbox.run_command("scontrol show assoc flags=assoc"))
    job = cluster.submit_tenant_job(name, "--hold")
    steps = [("AllowAccounts=other", f"account {name}"),
             ("AllowAccounts=ALL AllowQOS=normal", f"QOS {name}"),
             (f"AllowQOS=ALL DenyAccounts={name}", f"account {name}"),
             (f"DenyAccounts=other DenyQOS={name}", f"QOS {name}")]
    for step, (settings, expected_text) in enumerate(steps):
        assert cluster.update_partition(name, settings).returncode == 0
        if not step:
            cluster.sandbox.run_command(f"scontrol release {job}")
        wait_until(lambda: f"does not allow {expected_text}" in cluster.get_pending_reason(job),
                   settings)
    assert cluster.count_launches(name) == 0
    cluster.update_partition(name, "DenyQOS=normal")
    wait_until(lambda: cluster.count_running_jobs(name) == 1)
