"""Plans a queue with Ray's autoscaler v2 scheduler, and prints the price and the CPU seconds.

Usage: ray_plan.py CATALOG QUEUE. It starts no cluster.
"""

import csv
import json
import sys
import time

import ray
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil


def parse_resources(row: dict[str, str], memory_percent: int) -> dict[str, float]:
    amounts = {"CPU": int(row["cpus"]), "memory": int(row["memory_mib"]) * memory_percent // 100,
               "GPU": int(row["gpus"])}
    return {name: amount for name, amount in amounts.items() if amount}


def main() -> None:
    with open(sys.argv[1]) as catalog, open(sys.argv[2]) as queue:
        sizes = {row["name"]: row for row in csv.DictReader(catalog)}
        jobs = [ResourceRequestUtil.make(parse_resources(row, 100))
                for row in csv.DictReader(queue)]
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs={name: NodeTypeConfig(name, 0, len(jobs),
                                                resources=parse_resources(row, 95))
                           for name, row in sizes.items()},
        resource_requests=ResourceRequestUtil.group_by_count(jobs))

    started = time.process_time()
    reply = ResourceDemandScheduler().schedule(request)
    seconds = time.process_time() - started
    assert not reply.infeasible_resource_requests
    price = sum(launch.count * float(sizes[launch.instance_type]["price"])
                for launch in reply.to_launch)
    print(json.dumps({"price": price, "seconds": seconds, "version": ray.__version__}))


if __name__ == "__main__":
    main()
