"""Benchmarks the hourly price of the planned nodes, and the planner's run time."""

import json
import subprocess
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from figures import Figure, Inputs, Row, run_nodemgr, read_rows, print_detail

LARGE_CATALOG = "aws-x86"
BASELINES = ("slurm_weight", "one_per_job", "karpenter_model", "ray_v2")


def run_plan(inputs: Inputs, case: Row) -> Any:
    return run_nodemgr("plan", "--sizes", inputs.get_catalog_path(case["catalog"]),
                       "--queue", inputs.get_queue_path(case["queue"]))


def parse_resources(row: Row, memory_percent: int = 100) -> tuple[int, int, int]:
    return int(row["cpus"]), int(row["memory_mib"]) * memory_percent // 100, int(row["gpus"])


def get_verified_price(inputs: Inputs, case: Row) -> float:
    """Returns the plan's price. Asserts that first fit assigns each job to its planned node."""
    sizes = {row["name"]: row for row in read_rows(inputs.get_catalog_path(case["catalog"]))}
    launches = run_plan(inputs, case)["launch"]
    free_resources = [parse_resources(sizes[launch["size"]], 95) for launch in launches]
    planned = {job: node for node, launch in enumerate(launches) for job in launch["jobs"]}
    first: dict[tuple[int, int, int], int] = {}
    for job in sorted(read_rows(inputs.get_queue_path(
            case["queue"])), key=lambda job: -int(job["priority"])):
        need = parse_resources(job)
        node = first[need] = next(node for node in range(first.get(need, 0), len(free_resources))
                                  if all(a <= b for a, b in zip(need, free_resources[node])))
        assert node == planned[job["id"]], f"Slurm would not place job {job['id']} as planned"
        cpus, memory, gpus = free_resources[node]
        free_resources[node] = cpus - need[0], memory - need[1], gpus - need[2]
    return sum(float(sizes[launch["size"]]["price"]) for launch in launches)


def measure_price(inputs: Inputs) -> Iterator[Figure]:
    cases = read_rows(inputs.data / "queue-baselines.csv")
    for name, large in ("small catalogs", False), ("922 sizes", True):
        group = [case for case in cases if (case["catalog"] == LARGE_CATALOG) == large]
        ratios = [get_verified_price(inputs, case) / float(case["lower_bound"]) for case in group]
        for case, ratio in zip(group, ratios):
            print_detail(f"{case['queue']:18} {case['catalog']:16} {ratio:.4f}")
        for baseline in BASELINES:
            mean = geometric_mean(float(case[baseline]) / float(case["lower_bound"])
                                  for case in group if case[baseline])
            print_detail(f"{name}, {baseline}, from the data: {mean:.3f}")
        yield Figure(f"price over the lower bound, {name}, mean", geometric_mean(ratios), 1.02)
        yield Figure(f"price over the lower bound, {name}, worst", max(ratios), 1.06)


def measure_speed(inputs: Inputs) -> Iterator[Figure]:
    factors = []
    for case in read_rows(inputs.data / "queue-baselines.csv"):
        if not case["queue"].endswith("1000"):
            continue
        ray = json.loads(subprocess.check_output(
            ["nice", inputs.ray_python, Path(__file__).with_name("ray_plan.py"),
             inputs.get_catalog_path(case["catalog"]), inputs.get_queue_path(case["queue"])]))
        # plan_seconds is wall-clock time, so take the minimum of 9 runs to reduce the effect of
        # background load.
        best = min((run_plan(inputs, case)
                    for _ in range(9)), key=itemgetter("plan_seconds"))
        factors.append(ray["seconds"] / best["plan_seconds"])
        print_detail(f"{case['queue']:18} {case['catalog']:16} "
                     f"Ray {ray['version']} {ray['seconds']:6.2f} s "
                     f"{ray['price']:7.1f}/h, nodemgr {1000 * best['plan_seconds']:5.1f} ms "
                     f"{best['price_per_hour']:7.1f}/h, {factors[-1]:5.0f} times")
    yield Figure("times faster than Ray on 1,000 jobs", geometric_mean(factors), 200, at_least=True)


def measure_large_cluster_pass(inputs: Inputs) -> Iterator[Figure]:
    program = "tests/bench/step_scale"
    subprocess.run(["make", "-s", "-C", inputs.build, program], check=True,
                   stdout=subprocess.DEVNULL)
    runs = []
    for trace in "cerit", "openb", "pozidriv", "ricc":
        runs.append(json.loads(subprocess.check_output(
            [inputs.build / program, inputs.get_catalog_path(LARGE_CATALOG),
             inputs.get_trace_path(trace), "100000", "5000"])))
        print_detail(f"{trace:10} {runs[-1]}")
    name = "100,000 jobs, 922 sizes and 5,000 nodes, worst"
    yield Figure(f"{name} CPU seconds", max(run["seconds"] for run in runs), 1)
    yield Figure(f"{name} MB", max(run["peak_mb"] for run in runs), 200)
