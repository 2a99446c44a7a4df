#!/usr/bin/python3
"""Benchmarks nodemgr against baselines. docs/performance.md has the method and data layout.

Uses the programs in build/prefix, or in $NODEMGR_PREFIX. The benchmarks on real Slurm need root.
Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import budgets
import on_slurm
import planning
import traces
from figures import Figure, Inputs

BENCHMARKS: dict[str, Callable[[Inputs], Iterator[Figure]]] = {
    "price": planning.measure_price,
    "speed": planning.measure_speed,
    "scale": planning.measure_large_cluster_pass,
    "traces": traces.measure_full_trace_metrics,
    "short": traces.measure_short_trace_metrics,
    "pipeline": traces.measure_pipeline_metrics,
    "budgets": budgets.measure_budget_utilization,
    "burst": on_slurm.measure_burst_price_ratios,
    "latency": on_slurm.measure_latency,
    "sbatch": on_slurm.measure_sbatch_throughput,
    "admission": on_slurm.measure_admission,
    "replay": on_slurm.measure_replay_error,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of catalogs, queues and traces")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS),
                        metavar="PART", help=", ".join(BENCHMARKS))
    parser.add_argument("--ray-python", default=sys.executable, metavar="PROGRAM",
                        help="a Python that can import ray")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build/obj",
                        metavar="DIRECTORY", help="where make was run")
    arguments = parser.parse_args()
    if not (arguments.data / "queue-baselines.csv").is_file():
        parser.error(f"{arguments.data} has no queue-baselines.csv")
    inputs = Inputs(arguments.data.resolve(), arguments.ray_python, arguments.build)

    figures: list[Figure] = []
    for benchmark in arguments.only:
        print(f"\n{benchmark} (load {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs)", flush=True)
        figures += BENCHMARKS[benchmark](inputs)
    print()
    for figure in figures:
        print(figure)
    return 0 if all(figure.is_target_met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
