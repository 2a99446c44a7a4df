"""Runs many submissions concurrently. Each runs alone in a partition, which acts as an empty
cluster."""

import json
import time
from dataclasses import dataclass, field

from job_requests import MAX_JOB_NODES, SIZES

TIMEOUT_S = 120


@dataclass
class Result:
    rejection: str = ""
    pending_reason: str = ""  # nodemgr's reason, if the job was accepted but did not start.
    launched: list = field(default_factory=list)  # job_requests.Size values, cheapest first.
    used: list = field(default_factory=list)  # The launched sizes that were allocated to the job.

    def format_launched_sizes(self):
        return " ".join(size.name for size in self.launched)


def build_size_spec(size, partition):
    entry = {"name": f"{partition.name}-{size.name}", "partitions": [partition.name],
             "cpus": size.cpus, "threads_per_core": partition.threads, "price": size.price,
             "memory": f"{size.memory_gib}GB", "disk": f"{size.disk_gib}GB",
             "real_memory": f"{size.memory_gib}GB", "features": size.features}
    name, gres_type, count = size.gres
    if name == "gpu":
        entry["gpus"] = f"{gres_type}:{count}"
    elif name:
        entry["gres"] = [f"{name}:{count}"]
    return entry


def format_partition_line(partition):
    line = (f"PartitionName={partition.name} Nodes=nodemgr_in_{partition.name} "
            f"MaxNodes={partition.max_nodes} {partition.extra_options}")
    if partition.schedules_memory:
        line += f" DefMemPerCPU={partition.default_mib_per_cpu}"
    return line + " OverSubscribe=EXCLUSIVE" * partition.exclusive


class SubmissionRunner:
    def __init__(self, start_sandbox, allocation, partitions):
        sizes = [build_size_spec(size, partition) for partition in partitions for size in SIZES]
        self.sandbox = start_sandbox(
            json.dumps({"defaults": {"idle": "1s", "usable_memory": "100%"}, "sizes": sizes}),
            settings={"limits.max_job_nodes": MAX_JOB_NODES},
            slurm=[f"SelectTypeParameters={allocation}", "DefMemPerCPU=", "EnforcePartLimits=ALL",
                   *map(format_partition_line, partitions)])
        self.refresh_state()

    def refresh_state(self):
        lines = self.sandbox.run_command(
            "squeue --noheader --states=RUNNING --format='%P %N'").splitlines()
        self.running_jobs = [line.split() for line in lines]
        self.live_machines = self.sandbox.get_live_machines()

    def get_launched_sizes(self, partition):
        sizes = {f"{partition.name}-{size.name}": size for size in SIZES}
        return {event["id"]: sizes[event["size"]]
                for event in self.sandbox.get_cloud_events("create")
                if event["size"] in sizes}

    def get_node_lists(self, partition):
        return [nodes for name, nodes in self.running_jobs if name == partition.name]

    def run_submission(self, partition, submission):
        """Runs `submission` in `partition` and returns its Result. This generator yields whenever
        it needs refresh_state to be called."""
        earlier_machines = self.get_launched_sizes(partition)
        options = [argument for option in submission.options
                   for argument in ([":", "-p", partition.name] if option == ":" else [option])]
        process = self.sandbox.try_command(["sbatch", "--parsable", "--output=/dev/null",
                                            "--wrap=sleep 999", "-p", partition.name, *options])
        if process.returncode:
            return Result(rejection=process.stderr)

        job, result = process.stdout.strip(), Result()
        deadline = time.monotonic() + TIMEOUT_S
        while (len(self.get_node_lists(partition)) < submission.running_count and
               time.monotonic() < deadline):
            yield
        node_lists = self.get_node_lists(partition)
        if len(node_lists) != submission.running_count:
            result.pending_reason = self.sandbox.run_command(
                f"nodemgr-status --job {job}; scontrol show job {job}")
        self.sandbox.run_command(f"scancel {job}")
        while (self.get_launched_sizes(partition).keys() & self.live_machines.keys() or
               self.get_node_lists(partition)):
            assert time.monotonic() < deadline + TIMEOUT_S, f"job {job} still has nodes"
            yield

        new_machines = {id: size for id, size in self.get_launched_sizes(partition).items()
                        if id not in earlier_machines}
        names = self.sandbox.run_command(["scontrol", "show", "hostnames",
                                          ",".join(node_lists) or ","])
        used = {name.partition("-")[2] for name in names.split()}
        result.launched = sorted(new_machines.values(), key=lambda size: size.price)
        result.used = sorted((new_machines[id] for id in used), key=lambda size: size.price)
        return result

    def run_queues(self, queues):
        """Returns a (submission, partition, Result) tuple for every submission. `queues` pairs each
        partition with an iterable of submissions; several partitions may share one iterator."""
        results = []

        def run_queue(partition, submissions):
            for submission in submissions:
                result = yield from self.run_submission(partition, submission)
                results.append((submission, partition, result))

        workers = [run_queue(*queue) for queue in queues]
        while workers := [worker for worker in workers if next(worker, "finished") != "finished"]:
            time.sleep(0.4)
            self.refresh_state()
        return results
