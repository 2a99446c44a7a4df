"""Runs the commands in the user and troubleshooting guides exactly as they are documented."""

import re

from harness import SOURCE, assert_stays_true, wait_until

SIZES = """\
defaults: {idle: 5min, cpus: 8, memory: 32GB}
sizes:
  - {name: medium, ordered: [{spot: true, price: 0.15}, {price: 0.36}]}
  - {name: large, cpus: 32, memory: 128GB, price: 1.40}
  - {name: gpu, gpus: 1, price: 1.20}
"""


def read_commands(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (SOURCE / "docs" / page).read_text())
    return [line.strip() for line in "".join(blocks).strip().splitlines()]


def test_documented_commands_succeed_in_sandbox(start_sandbox):
    sandbox = start_sandbox(SIZES, slurm=["PartitionName=old"])
    sandbox.write_file("job.sh", "#!/bin/sh\nsrun hostname\n")
    sandbox.run_command("nodemgr pause")
    first, *rest = read_commands("jobs.md")
    sandbox.wait_for_reason(sandbox.run_command(first, user="nobody").split()[-1], "paused")
    outputs = [sandbox.run_command(line, user="nobody") for line in rest]
    assert sum("paused" in output for output in outputs) == 2
    sandbox.run_command("nodemgr resume")
    sandbox.wait_for_jobs({name.split("_")[0] for name in sandbox.get_job_states()})

    node = next(iter(sandbox.get_nodes()))
    for line in read_commands("troubleshooting.md") + read_commands("power-saving.md"):
        sandbox.run_command(line.replace("nm-i1", node))
    wait_until(lambda: node not in sandbox.get_nodes(), "the retired node to be deleted")


def test_autoscaler_keeps_no_requeue_job_on_boot_failure_but_not_node_loss(start_sandbox):
    sandbox = start_sandbox(SIZES)
    sandbox.set_fault("failed_boots", 1)
    job = sandbox.submit_blocking_job("--no-requeue -C spot")
    sandbox.wait_for_jobs(job, "RUNNING")
    assert len(sandbox.get_created_sizes()) == 2 and sandbox.get_job(job)["Restarts"] == "0"

    node = sandbox.get_job(job)["NodeList"]
    sandbox.run_sandboxctl("notice", node)
    wait_until(lambda: "DRAIN" in sandbox.get_nodes()[node]["State"],
               "the notice to drain the node")
    assert_stays_true(lambda: sandbox.get_job(job)["JobState"] == "RUNNING", 1)
    sandbox.run_sandboxctl("halt", node)
    sandbox.wait_for_jobs(job, "NODE_FAIL")
