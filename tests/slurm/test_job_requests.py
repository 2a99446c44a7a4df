"""Tests which sizes each type of request launches on an empty cluster. job_requests.py defines the
sizes."""

import re
import shlex
from dataclasses import replace

import pytest

from job_requests import Partition, Submission
from submission_runner import SubmissionRunner

PARTITION_TYPES = {
    "plain": Partition(),
    "threads": Partition(threads=2),
    "defaults": Partition(default_mib_per_cpu=6000, extra_options="DefCpuPerGPU=6"),
    "gpu_memory": Partition(extra_options="DefMemPerGPU=20000"),
    "cpu_memory_cap": Partition(extra_options="MaxMemPerCPU=1000"),
    "node_caps": Partition(extra_options="MaxCPUsPerNode=4 MaxMemPerNode=20000"),
    "exclusive": Partition(exclusive=True),
}
PLAIN_PARTITIONS = 6

# Each case is (partition type, sbatch options, regular expression for the launched sizes).
LAUNCH_CASES = [
    ("plain", "-c1", "s"),
    ("plain", "-c6", "r"),
    ("plain", "--mincpus=3", "m"),
    ("plain", "--mem=20G", "r"),
    ("plain", "-c2 --mem-per-cpu=3G", "m"),
    ("plain", "--mem=0", "s"),
    ("plain", "--tmp=60G", "l"),
    ("plain", "--exclusive --mem-per-cpu=5G", "r"),
    ("plain", "-n18", "s l"),
    ("plain", "-N1 -n5", "r"),
    ("plain", "-N2 -n6", "s m"),
    ("plain", "-N1-2 -n8", "m m"),
    ("plain", "-n6 --ntasks-per-node=3", "m m"),
    ("plain", "-n3 --spread-job", "m"),
    ("plain", "-N1 -n40 --overcommit", "s"),
    ("plain", "--gres=gpu", "t"),
    ("plain", "--gpus=a100:1", "a"),
    ("plain", "--gpus=2", "t t"),
    ("plain", "--gpus-per-node=2", "a"),
    ("plain", "-n2 --gpus-per-task=t4:1", "t t"),
    ("plain", "--sockets-per-node=1 --gpus-per-socket=2", "a"),
    ("plain", "-N1 --gpus=1 --ntasks-per-gpu=6", "a"),
    ("plain", "-n4 --ntasks-per-gpu=2", "t t"),
    ("plain", "--gpus=1 --cpus-per-gpu=6", "a"),
    ("plain", "--gpus=1 --mem-per-gpu=20G", "a"),
    ("plain", "--gres=fpga:2", "f"),
    ("plain", "-C intel&nvme", "l"),
    ("plain", "-C ib|nvme", "m"),
    ("plain", "-C ib|nvme&intel", "l"),
    ("plain", "-C amd&(ib|nvme)", "m"),
    ("plain", "-N2 -n6 -C [intel|amd]", "m m"),
    ("plain", "-N3 -C nvme*1", "s s m"),
    ("plain", "-N3 -C [intel*1&amd*2]", "s m m"),
    ("plain", "--prefer=amd", "m"),
    ("plain", "--constraint=amd&intel --prefer=amd", "m"),
    ("plain", "--mem=40G --prefer=intel", "r"),
    ("plain", "-c2 : -c4 --gres=gpu:1", "s t"),
    ("plain", "-N1-2 -n2 : -c2", "s s s"),
    ("plain", "--exclusive --gpus=1 --cpus-per-gpu=4 --mem-per-gpu=16G -C amd", "a"),
    ("plain", "-N3 -n6 -c8 --gpus=a100:4", "a a a"),
    # The node count depends on the Slurm version.
    ("plain", "-n7 --cpus-per-gpu=4 --gres=gpu:a100:1", "a( a)?"),
    ("threads", "-c3", "m"),
    ("threads", "-c3 --threads-per-core=1", "r"),
    ("threads", "-N1 -n2 --ntasks-per-core=1", "m"),
    ("threads", "-c1 --mem-per-cpu=3G", "m"),
    ("defaults", "-c1", "m"),
    ("defaults", "--gpus=1 --mem=1G", "a"),
    ("gpu_memory", "--gpus=1", "a"),
    ("cpu_memory_cap", "--mem=3500", "m"),
    ("cpu_memory_cap", "--mem-per-cpu=3000", "m"),
    ("node_caps", "-n16", "m m m m"),
    ("exclusive", "-N2 -c3 --mem-per-cpu=3G -C [intel*1&amd*1]", "m t"),
    ("exclusive", "-c3 --mem-per-cpu=5G", "r"),
]

# Each case is (sbatch options, regular expression for the rejection message).
REJECTION_CASES = [
    ("-c17", r"needs 17 CPUs on one node.* maximum available is 16"),
    ("--mem=65G", r"needs 66560 MiB of memory.* maximum available is 65536"),
    ("--tmp=200G", r"temporary disk.* maximum available is 102400"),
    ("-c12 --mem=40G -C intel", r"40960 MiB of memory.* maximum available is 32768"),
    ("--gres=gpu:5", r"5 GPUs.* maximum available is 4"),
    ("--gres=gpu:t4:2", r"2 t4 GPUs.* maximum available is 1"),
    ("--gpus=h100:1", r"h100 GPU.*no size has any"),
    ("-C intel&ib", r'no size has the features "intel&ib"'),
    ("-N2 -C [intel*1&arm*1]", r"arm"),
    ("-n4 --ntasks-per-node=3 -c6", r"needs 18 CPUs"),
    ("-N13", r"13 nodes.* 12"),
]


@pytest.fixture(scope="module")
def results(start_module_sandbox):
    def build_submissions(partition_type):
        return [Submission(shlex.split(options), options.count(" : ") + 1)
                for case_type, options, _ in LAUNCH_CASES if case_type == partition_type]

    plain = iter(build_submissions("plain") + [Submission(shlex.split(row[0]))
                                               for row in REJECTION_CASES])
    queues = [(replace(PARTITION_TYPES["plain"], name=f"plain_{i}"), plain)
              for i in range(PLAIN_PARTITIONS)]
    queues += [(replace(partition, name=f"{partition_type}_0"), build_submissions(partition_type))
               for partition_type, partition in PARTITION_TYPES.items()
               if partition_type != "plain"]
    runner = SubmissionRunner(start_module_sandbox, "CR_Core_Memory",
                              [partition for partition, _ in queues])
    return {(partition.name.rpartition("_")[0], " ".join(submission.options)): result
            for submission, partition, result in runner.run_queues(queues)}


@pytest.mark.parametrize("partition_type, options, sizes", LAUNCH_CASES)
def test_planner_launches_cheapest_fitting_nodes_for_request(
        results, partition_type, options, sizes):
    result = results[partition_type, options]
    assert result.rejection + result.pending_reason == ""
    assert re.fullmatch(sizes, result.format_launched_sizes())
    assert result.used == result.launched


@pytest.mark.parametrize("options, expected_pattern", REJECTION_CASES)
def test_submit_filter_reports_missing_resource_for_infeasible_request(
        results, options, expected_pattern):
    assert re.search(f"nodemgr: .*{expected_pattern}", results["plain", options].rejection)
