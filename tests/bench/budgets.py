"""Measures budget utilization on real job traces with `nodemgr simulate`."""

from collections.abc import Iterator
from typing import Any

from figures import Figure, Inputs, Row, print_detail, read_rows, run_nodemgr

CATALOG = "aws-small32-gpu"
DAY_S = 86400
PERIOD_DAYS = {"day": 1, "month": 30}
FLEET_SHARE = 0.5  # The fleet budget as a fraction of the cost per period without a budget.
OVERHEAD_FACTOR = 1.2  # The cost without a budget divided by the cost of the requested resources.
RESOURCES = "cpus", "memory_mib", "gpus"
USER_SHARE = 0.5  # Each user's budget as a fraction of the fleet budget.


def compute_node_share_price(job: Row, sizes: list[Row]) -> float:
    """Returns the minimum, over the `sizes` that fit `job`, of the size's price times the largest
    fraction of any of RESOURCES that `job` requests. Returns 0 if no size fits."""
    return min((float(size["price"]) * max(float(job[name]) / float(size[name])
                                           for name in RESOURCES if float(job[name]))
                for size in sizes
                if all(float(job[name]) <= float(size[name]) for name in RESOURCES)), default=0)


def estimate_cost(jobs: list[Row], sizes: list[Row]) -> float:
    """Estimates the cost of `jobs` without a budget. Simulating that cost would double the
    benchmark's duration."""
    return OVERHEAD_FACTOR * sum(compute_node_share_price(job, sizes) * int(job["nodes"])
                                 * float(job["runtime_s"]) / 3600 for job in jobs)


def compute_mean_spent_share(budgets: list[Any]) -> float:
    """Returns the mean spent fraction of `budgets`, over the periods in which jobs waited for the
    budget."""
    period_count = sum(budget["waiting_periods"] for budget in budgets)
    return sum(budget["waiting_periods"] * (budget["mean_waiting_share"] or 0)
               for budget in budgets) / max(period_count, 1)


def measure_budget_utilization(inputs: Inputs) -> Iterator[Figure]:
    catalog = inputs.get_catalog_path(CATALOG)
    for log in sorted(inputs.data.glob("logs/*.csv")):
        jobs = read_rows(log)
        duration_days = max(float(job["submit_s"]) + float(job["runtime_s"])
                            for job in jobs) / DAY_S
        period = "month" if duration_days >= 2 * PERIOD_DAYS["month"] else "day"
        daily_cost = estimate_cost(jobs, read_rows(catalog)) / duration_days
        amount = FLEET_SHARE * daily_cost * PERIOD_DAYS[period]
        run = run_nodemgr("simulate", "--sizes", catalog, "--trace", log,
                          f"--set=limits.max_job_nodes={max(int(job['nodes']) for job in jobs)}",
                          f"--set=limits.budget={amount:.2f}/{period}",
                          f"--set=limits.user_budgets.default={USER_SHARE * amount:.2f}/{period}")
        fleet, *users = run["budgets"]
        print_detail(f"{log.stem:10} {amount:.2f}/{period}: {run['jobs']} jobs ran, "
                     f"{run['left_out']['never_started']} never fit; jobs waited in "
                     f"{fleet['waiting_periods']} periods; user budgets with waiting jobs were "
                     f"{compute_mean_spent_share(users):.0%} used")
        yield Figure(f"{log.stem}: highest share of any budget spent in a period",
                     max(budget["max_share"] for budget in run["budgets"]), 1.02)
        yield Figure(f"{log.stem}: share of the fleet budget used while jobs wait for it",
                     compute_mean_spent_share([fleet]), 0.90, at_least=True)
