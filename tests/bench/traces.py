"""Benchmarks the total cost of job traces with `nodemgr simulate`."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from figures import Figure, Inputs, run_nodemgr, read_rows, print_detail, write_rows

ORACLE = "cheapest_fit_oracle"
SHORT_TARGETS = {"cerit_short": 3.2, "pozidriv_short": 1.46}


def simulate_policies(name: str, catalog: Path, trace: Path, *options: str) -> Any:
    """Simulates `trace` under each policy, prints every result, and returns the result for the
    default settings."""
    command = ["simulate", "--sizes", catalog, "--trace", trace, *options]
    default = run_nodemgr(*command)
    assert not any(default["left_out"].values())
    runs = {"default": default,
            "idle 60s": run_nodemgr(*command, "--set", "defaults.idle=60s"),
            "packing off": run_nodemgr(*command, "--set", "packing=off"),
            "stock": default["stock_slurm"]}
    print_detail(f"{name:15} " + ", ".join(
        f"{policy} {run['bill'] / default['ideal']:.3f} ({run['mean_wait_s']:.0f} s)"
        for policy, run in runs.items()))
    return default


def simulate_reference_trace(inputs: Inputs, trace: str) -> tuple[Any, float]:
    """Returns the simulation result for `trace`, and its lowest cost in trace-baselines.csv among
    the policies other than ORACLE."""
    models = [row for row in read_rows(inputs.data / "trace-baselines.csv")
              if row["trace"] == trace and row["policy"] != ORACLE]
    run = simulate_policies(trace, inputs.get_catalog_path(
        models[0]["catalog"]), inputs.get_trace_path(trace))
    assert abs(run["ideal"] - float(models[0]["ideal"])) < 0.01
    return run, min(float(row["bill"]) for row in models)


def measure_full_trace_metrics(inputs: Inputs) -> Iterator[Figure]:
    runs = []
    for trace in "cerit", "ricc", "openb", "pozidriv":
        run, best_model = simulate_reference_trace(inputs, trace)
        runs.append(run)
        yield Figure(f"{trace}: cost over the best model's", run["bill"] / best_model, 1)
    yield Figure("full traces: mean cost over ideal, less one",
                 mean(run["bill"] / run["ideal"] - 1 for run in runs), 0.21)
    yield Figure("full traces: worst mean wait, seconds",
                 max(run["mean_wait_s"] for run in runs), 70)


def measure_short_trace_metrics(inputs: Inputs) -> Iterator[Figure]:
    for trace, target in SHORT_TARGETS.items():
        run, _ = simulate_reference_trace(inputs, trace)
        yield Figure(f"{trace}: cost over ideal", run["bill"] / run["ideal"], target)


def generate_pipeline_jobs(period_s: int) -> list[dict[str, Any]]:
    """Returns 30 stages of 100 identical jobs with no time limit, submitted at 5 per second."""
    generator = random.Random(period_s)
    jobs = []
    for stage in range(30):
        cpus, memory_mib = generator.choice([(1, 2048), (2, 4096), (4, 12288)])
        jobs += [{"submit_s": stage * period_s + job // 5, "runtime_s": generator.randint(30, 180),
                  "cpus": cpus, "memory_mib": memory_mib} for job in range(100)]
    return jobs


def measure_pipeline_metrics(inputs: Inputs) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as directory:
        for minutes in 2, 5, 10, 60:
            trace = write_rows(
                Path(
                    directory, "pipeline.csv"), generate_pipeline_jobs(
                    60 * minutes))
            run = simulate_policies(f"every {minutes} min",
                                    inputs.get_catalog_path("aws-small24"), trace,
                                    "--boot=5m")
            yield Figure(f"pipeline, a stage every {minutes} min: cost over stock Slurm's",
                         run["bill"] / run["stock_slurm"]["bill"], 1)
