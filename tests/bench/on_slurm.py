"""The benchmarks that run on real Slurm, in sandboxes."""

import math
import random
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import mean, median

from figures import (Figure, Inputs, Row, Sandbox, print_detail, read_rows, run_nodemgr, wait_until,
                     write_rows)

BURSTS = {"cerit": "aws-small24", "openb": "aws-small32-gpu", "pozidriv": "aws-small24",
          "ricc": "aws-small24"}
BOOT_S = 3
PENDING_JOBS = 10000
SPEEDUP = 10
ACCOUNT_COUNT = 12
USER_COUNT = 200
ADMISSION_PENDING_JOBS = 20000
ADMISSION_TIMED_JOBS = 1000


def read_prices(inputs: Inputs, catalog: str) -> dict[str, float]:
    return {row["name"]: float(row["price"]) for row in read_rows(inputs.get_catalog_path(catalog))}


def format_sbatch_command(job: Row, script: str, extra_options: str = "") -> str:
    gpus = f"--gres=gpu:{job['gpus']}" if int(job["gpus"]) else ""
    return (f"sbatch -Q -o /dev/null -c{job['cpus']} --mem={job['memory_mib']} {gpus} "
            f"{extra_options} --wrap '{script}'")


def measure_launched_to_planned_price_ratio(inputs: Inputs, queue: str, catalog: str) -> float:
    planned = run_nodemgr(
        "plan",
        "--sizes",
        inputs.get_catalog_path(catalog),
        "--queue",
        inputs.get_queue_path(queue))
    jobs = sorted(read_rows(inputs.get_queue_path(queue)), key=lambda job: -int(job["priority"]))
    settings = {"providers.local.boot_delay": f"{BOOT_S}s", "providers.local.boot_jitter": "10s"}
    with closing(Sandbox(inputs.get_catalog_path(catalog), settings)) as sandbox:
        sandbox.run_command(
            "bash -e",
            input="\n".join(
                format_sbatch_command(
                    job,
                    "sleep 3600") for job in jobs))
        sandbox.wait_for_jobs(list(sandbox.get_job_states()), "RUNNING", timeout=300)
        price = read_prices(inputs, catalog)
        launched_price = sum(price[size] for size in sandbox.get_created_sizes())
        print_detail(f"{queue:16} planned {len(planned['launch'])} nodes at "
                     f"{planned['price_per_hour']:.2f}, "
                     f"launched {len(sandbox.get_created_sizes())} at {launched_price:.2f}")
    return launched_price / float(planned["price_per_hour"])


def measure_burst_price_ratios(inputs: Inputs) -> Iterator[Figure]:
    ratios = [measure_launched_to_planned_price_ratio(inputs, f"{log}-{cut}100", catalog)
              for log, catalog in BURSTS.items() for cut in ("mix", "win")]
    yield Figure("launched over planned on real Slurm, mean", mean(ratios), 1.03)
    yield Figure("launched over planned on real Slurm, worst", max(ratios), 1.03)


def measure_mean_overhead_s(name: str, sandbox: Sandbox) -> float:
    """Returns the mean start overhead of 10 jobs, in seconds. Each job occupies its node for an
    hour, so every trial requires a new node."""
    overheads = []
    for trial in range(10):
        time.sleep(random.uniform(0, 10))
        sandbox.run_command(f"date +%s.%N >sent{trial}; "
                            f"sbatch -c2 --wrap 'date +%s.%N >now; mv now started{trial}; "
                            "sleep 3600'")
        wait_until((sandbox.work_directory / f"started{trial}").exists, "the job to start")
        sent, started = (float((sandbox.work_directory / f"{event_name}{trial}").read_text())
                         for event_name in ("sent", "started"))
        overheads.append(started - sent - BOOT_S)
    print_detail(f"{name:13} {mean(overheads):5.2f} s: " + " ".join(f"{s:.1f}" for s in overheads))
    return mean(overheads)


def create_power_saving_sandbox() -> Sandbox:
    sandbox = Sandbox(slurm=["JobSubmitPlugins=",
                             "NodeName=c[1-10] CPUs=2 RealMemory=7000 State=CLOUD",
                             "PartitionName=cloud Nodes=c[1-10] Default=YES", "SuspendTime=600",
                             "ResumeTimeout=300", "SuspendProgram=/bin/true",
                             "ResumeProgram=/bin/true"])
    # SlurmUser may not start machines, so ResumeProgram only appends node names to `woken`.
    sandbox.write_file("woken", "").chmod(0o666)
    resume = sandbox.write_file(
        "resume", f'#!/bin/sh\necho "$1" >>{sandbox.work_directory}/woken\n')
    resume.chmod(0o755)
    sandbox.run_command(f'sed -i "s|^ResumeProgram=.*|ResumeProgram={resume}|" "$SLURM_CONF"')
    # Slurm waits for a resumed node to reboot, but sandbox machines report the host's uptime.
    # `slurmd -b` reports a reboot regardless of the uptime.
    sandbox.run_command('sed -i "s/slurmd -D/& -b/" "$NODEMGR_SANDBOX"/machines/c*/user-data')
    sandbox.run_sandboxctl("restart", "slurmctld")
    sandbox.spawn_command(f"tail -f woken | while read -r node; do sleep {BOOT_S}; "
                          'sandboxctl power-on "$node"; done')
    return sandbox


def measure_latency(inputs: Inputs) -> Iterator[Figure]:
    with closing(Sandbox(settings={"providers.local.boot_delay": f"{BOOT_S}s"})) as sandbox:
        with_nodemgr = measure_mean_overhead_s("nodemgr", sandbox)
    with closing(create_power_saving_sandbox()) as sandbox:
        baseline = measure_mean_overhead_s("power saving", sandbox)
    yield Figure("submit to start, less boot, over power saving's", with_nodemgr / baseline, 0.2)


def submit_jobs(sandbox: Sandbox, jobs: list[Row], count: int, name: str) -> float:
    """Submits `count` jobs named `name`, and returns the submissions per second."""
    lines = [format_sbatch_command(jobs[i % len(jobs)], "sleep 9999",
                                   f"-J {name}") for i in range(count)]
    started = time.monotonic()
    sandbox.run_command("bash -e", input="\n".join(lines), timeout=3600)
    return count / (time.monotonic() - started)


def measure_submit_rate(sandbox: Sandbox, jobs: list[Row], backfill_s: int) -> float:
    sandbox.run_command(f'sed -i "s/bf_interval=[0-9]*/bf_interval={backfill_s}/" "$SLURM_CONF"')
    sandbox.run_sandboxctl("start", "slurmctld")
    time.sleep(2)
    rate = submit_jobs(sandbox, jobs, 1000, "timed")
    sandbox.run_command("scancel --name=timed")
    sandbox.run_sandboxctl("stop", "slurmctld")
    return rate


def measure_sbatch_throughput(inputs: Inputs) -> Iterator[Figure]:
    """Measures the sbatch rate alternately with and without nodemgr, so that a change in host load
    affects both clusters."""
    jobs = read_rows(inputs.get_queue_path("cerit-mix1000"))
    plain = ["JobSubmitPlugins=", "NodeName=own CPUs=96 RealMemory=747110",
             "PartitionName=cloud Nodes=own Default=YES"]
    with (closing(Sandbox(inputs.get_catalog_path("aws-small24"),
                          {"limits.max_nodes": 1})) as with_nodemgr,
          closing(Sandbox(slurm=plain)) as baseline):
        for sandbox in with_nodemgr, baseline:
            submit_jobs(sandbox, jobs, PENDING_JOBS + 100, "backlog")
            sandbox.run_sandboxctl("stop", "slurmctld")
        for backfill_s in 30, 2:
            rates: dict[Sandbox, list[float]] = {with_nodemgr: [], baseline: []}
            for sandbox in [with_nodemgr, baseline, baseline, with_nodemgr] * 3:
                rates[sandbox].append(measure_submit_rate(sandbox, jobs, backfill_s))
            for name, sandbox in ("nodemgr", with_nodemgr), ("no plugin", baseline):
                print_detail(
                    f"{name:10} " +
                    " ".join(
                        f"{rate:.0f}" for rate in rates[sandbox]) +
                    " a second")
            yield Figure(f"sbatch throughput over no plugin's, bf_interval={backfill_s}",
                         median(a / b for a, b in zip(rates[with_nodemgr], rates[baseline])), 0.95,
                         at_least=True)


def get_user_name(index: int) -> str:
    return f"user{index % USER_COUNT}"


def create_associations(sandbox: Sandbox) -> None:
    """Assigns users to accounts round-robin, so that a user's index is odd exactly if the index of
    that user's account is odd."""
    users = [get_user_name(index) for index in range(USER_COUNT)]
    lines = [f"echo {user}:x:{20000 + index}:100::/:/bin/sh >>/etc/passwd"
             for index, user in enumerate(users)]
    for index in range(ACCOUNT_COUNT):
        lines += [f"sacctmgr -i add account lab{index}",
                  f"sacctmgr -i add user {','.join(users[index::ACCOUNT_COUNT])} "
                  f"Account=lab{index}"]
    sandbox.run_command("bash -e", input="\n".join(lines))
    wait_until(lambda: sandbox.run_command("scontrol show assoc flags=assoc").count("UserName=user")
               == USER_COUNT, "slurmctld to have every association")


def submit_user_jobs(sandbox: Sandbox, jobs: list[Row], count: int, name: str) -> float:
    """Submits `count` jobs in total, rotating through the users, each under the user's default
    account. Returns the submissions per second."""
    lines = [f"setpriv --reuid={get_user_name(index)} --regid=100 --clear-groups "
             + format_sbatch_command(jobs[index % len(jobs)], "sleep 9999", f"-J {name} -t 600")
             for index in range(count)]
    started = time.monotonic()
    sandbox.run_command("bash -e", input="\n".join(lines), timeout=3600)
    return count / (time.monotonic() - started)


def measure_user_submit_rate(sandbox: Sandbox, jobs: list[Row]) -> float:
    sandbox.run_sandboxctl("start", "slurmctld")
    time.sleep(2)
    rate = submit_user_jobs(sandbox, jobs, ADMISSION_TIMED_JOBS, "timed")
    sandbox.run_command("scancel --name=timed")
    sandbox.run_sandboxctl("stop", "slurmctld")
    return rate


def read_backfill_statistic(sandbox: Sandbox, name: str) -> int:
    section = sandbox.run_command("sdiag").partition("Backfilling stats")[2]
    return int(re.findall(rf"{name}:\s*(\d+)", section)[0])


def populate_queue(sandbox: Sandbox, jobs: list[Row]) -> None:
    """Occupies the site node, and submits ADMISSION_PENDING_JOBS pending jobs."""
    create_associations(sandbox)
    sandbox.wait_for_jobs(sandbox.submit_job("--exclusive -w own -t 600", "sleep 9999"), "RUNNING")
    submit_user_jobs(sandbox, jobs, ADMISSION_PENDING_JOBS, "backlog")


def measure_backfill_depth(sandbox: Sandbox) -> int:
    """Returns the mean number of jobs that the next two backfill cycles consider."""
    sandbox.run_command("sdiag --reset")
    wait_until(lambda: read_backfill_statistic(sandbox, "Total cycles") >= 2,
               "two backfill cycles", 300)
    return read_backfill_statistic(sandbox, "Depth Mean")


def measure_admission(inputs: Inputs) -> Iterator[Figure]:
    """Benchmarks job admission. Every job of an odd-numbered account exceeds that account's budget;
    limits.max_nodes blocks the other jobs."""
    jobs = read_rows(inputs.get_queue_path("cerit-mix1000"))
    settings = {"limits.max_nodes": 1, "limits.account_budgets.default": "100000000/month"} | {
        f"limits.account_budgets.lab{index}": "0.01/month" for index in range(1, ACCOUNT_COUNT, 2)}
    slurm = ["SchedulerParameters=", "MinJobAge=2",
             "NodeName=own CPUs=96 RealMemory=747110"]
    with (closing(Sandbox(inputs.get_catalog_path("aws-small24"), settings,
                          [*slurm, "PartitionName=cloud Nodes=own,nodemgr_in_cloud Default=YES"],
                          options=["--accounting"])) as with_nodemgr,
          closing(Sandbox(slurm=[*slurm, "JobSubmitPlugins=",
                                 "PartitionName=cloud Nodes=own Default=YES"],
                          options=["--accounting"])) as baseline,
          ThreadPoolExecutor() as executor):
        sandboxes = {"nodemgr": with_nodemgr, "no plugin": baseline}
        # A node that joins during the submissions can stall slurmctld: see docs/reliability.md.
        with_nodemgr.wait_for_jobs(
            with_nodemgr.submit_job("--exclusive -C nodemgr -t 600", "sleep 9999"), "RUNNING")
        list(executor.map(populate_queue, sandboxes.values(), [jobs, jobs]))
        depths = dict(zip(sandboxes, executor.map(measure_backfill_depth, sandboxes.values())))
        constraints = with_nodemgr.run_command("squeue -h -t PD -n backlog -o %f").split()
        for sandbox in sandboxes.values():
            sandbox.run_sandboxctl("stop", "slurmctld")
        rates: dict[str, list[float]] = {name: [] for name in sandboxes}
        for name in ["nodemgr", "no plugin", "no plugin", "nodemgr"] * 2:
            rates[name].append(measure_user_submit_rate(sandboxes[name], jobs))
    blocked_count = constraints.count("(nodemgr_site)")
    print_detail(f"{len(constraints)} pending jobs, {blocked_count} restricted to the site's nodes")
    for name in sandboxes:
        print_detail(f"{name:10} {' '.join(f'{rate:.0f}' for rate in rates[name])} a second; "
                     f"backfill depth {depths[name]}")
    yield Figure("share of pending jobs that budgets block", blocked_count / len(constraints), 0.49,
                 at_least=True)
    yield Figure("sbatch throughput under budgets over no plugin's",
                 median(a / b for a, b in zip(*rates.values())), 0.95, at_least=True)
    yield Figure("backfill depth under budgets over no plugin's",
                 depths["nodemgr"] / depths["no plugin"], 0.95, at_least=True)


def scale_job_times(job: Row) -> Row:
    return job | {"submit_s": str(int(job["submit_s"]) // SPEEDUP),
                  "runtime_s": str(min(math.ceil(int(job["runtime_s"]) / SPEEDUP), 180)),
                  "limit_s": str(math.ceil(int(job["limit_s"]) / SPEEDUP / 60) * 60)}


def compute_actual_cost(sandbox: Sandbox, price: dict[str, float]) -> float:
    create_events = {event["id"]: event for event in sandbox.get_cloud_events("create")}
    return sum(price[create_events[event["id"]]["size"]] / 3600
               * (float(event["time"]) - float(create_events[event["id"]]["time"]))
               for event in sandbox.get_cloud_events("destroy"))


def measure_replay_error(inputs: Inputs) -> Iterator[Figure]:
    jobs = [scale_job_times(job) for job in read_rows(inputs.get_trace_path("pozidriv"))[:150]]
    boot = f"{60 // SPEEDUP}s"
    settings = {"defaults.usable_memory": "97%"}
    with closing(Sandbox(inputs.get_catalog_path("aws-small24"),
                         settings | {"providers.local.boot_delay": boot})) as sandbox:
        simulated = run_nodemgr("simulate", "--sizes", inputs.get_catalog_path("aws-small24"),
                                "--trace",
                                write_rows(sandbox.work_directory / "trace.csv",
                                           list(jobs)), f"--boot={boot}",
                                "--minimum-bill=0", "--backfill=1s",
                                *(f"--set={key}={value}" for key, value in settings.items()))
        started = time.monotonic()
        for job in jobs:
            time.sleep(max(0, started + int(job["submit_s"]) - time.monotonic()))
            sandbox.run_command(
                format_sbatch_command(
                    job,
                    f"sleep {job['runtime_s']}",
                    f"-t{int(job['limit_s']) // 60}"))
        sandbox.wait_for_jobs(list(sandbox.get_job_states()), timeout=600)
        sandbox.wait_for_no_nodes(timeout=300)
        real = compute_actual_cost(sandbox, read_prices(inputs, "aws-small24"))
        print_detail(f"simulated {simulated['bill']:.3f} on {simulated['launches']} nodes, "
                     f"real {real:.3f} on {len(sandbox.get_created_sizes())}")
    yield Figure("simulated cost's error against the real one",
                 abs(simulated["bill"] / real - 1), 0.05)
