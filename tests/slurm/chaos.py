"""Injects random faults into a sandbox while jobs run, and records the data that test_chaos.py
checks."""

import contextlib
import fcntl
import random
import time

from harness import wait_until

PRICES = {"S": 0.10, "S2": 0.12, "M": 0.36, "G": 1.00}
SIZES = """\
defaults: {{idle: {idle}s}}
sizes:
  - {{name: S, cpus: 2, memory: 8GB, price: 0.10, features: [small], spot: true}}
  - {{name: S2, cpus: 2, memory: 8GB, price: 0.12, features: [small]}}
  - {{name: M, cpus: 8, memory: 32GB, price: 0.36, image: v{image}, max: 6,
     idle: {{after: {idle}s, down: {down}}}}}
  - {{name: G, cpus: 8, memory: 32GB, gpus: 1, price: 1.00, max: 2}}
"""
REQUESTS = ["-c1", "-c1", "-c2 --mem=6G", "-c2 --mem=6G", "-c4", "-N2 -c2", "-c2 --gpus=1"]
SCRIPT = """\
run="${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID $SLURM_JOB_NODELIST $(date +%s.%N)"
echo "$run" >>starts; {work}; echo "$run" >>ends
"""
PROVIDER_FAULTS = ["hung_boots", "failed_boots", "lost_replies", "failed_creates",
                   "throttled_creates", "denied_creates", "failed_destroys", "failed_lists"]
DAEMONS = ("slurmctld", "worker", "helper")
STATE_SAVE_DELAY_S = 7  # The maximum delay before slurmctld saves a state change.


class Chaos:
    def __init__(self, start_sandbox, seed, peak, is_long_run):
        self.random, self.peak, self.is_long_run = random.Random(seed), peak, is_long_run
        self.max_nodes, self.max_price = peak + peak // 20, round(peak * 0.12 + 4)
        self.sizes = {"idle": 20 if is_long_run else 2, "image": 1, "down": "false"}
        self.jobs, self.halted_nodes = set(), set()
        self.controller_kill_times, self.injected_faults, self.memory_samples = [], [], []
        self.peak_node_count, self.submitted_at, self.cancelled_after = 0, 0, {}
        self.sandbox = start_sandbox(
            SIZES.format(**self.sizes),
            {"limits.max_nodes": self.max_nodes, "limits.max_price_per_hour": self.max_price,
             "timeouts.boot": "120s" if is_long_run else "10s",
             "timeouts.drain": "30s" if is_long_run else "5s",
             "backoff.capacity": "2s", "backoff.breaker": "2s", "backoff.refusal": "2s",
             "providers.local.boot_jitter": "10s" if is_long_run else "1s"},
            ["MinJobAge=30", f"SlurmdTimeout={180 if is_long_run else 40}"])
        self.sandbox.run_command(
            "sandboxctl stop helper && mount -t tmpfs -o size=64m,mode=700 ledger "
            "$NODEMGR_SANDBOX/ledger && sandboxctl start helper")

    def submit_array(self, request, count, work):
        array = self.sandbox.submit_job(f"--array=1-{count} -o /dev/null {request}",
                                        SCRIPT.format(work=work))
        self.jobs |= {f"{array}_{task}" for task in range(1, count + 1)}
        self.submitted_at = time.time()

    def submit_random_jobs(self):
        for request in self.random.sample(REQUESTS, 3 if self.is_long_run else 1):
            max_count = 2 if "-N" in request or "gpus" in request or not self.is_long_run else 12
            self.submit_array(request, self.random.randint(1, max_count),
                              f"sleep {self.random.randint(1, 30 if self.is_long_run else 3)}")

    def scale_cluster_to_peak(self, on_poll):
        """Scales the cluster up to `peak` nodes, calling `on_poll` between checks. Each job
        occupies one node until the cluster has `peak` nodes."""
        with open(self.sandbox.work_directory / "peak.lock", "w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            self.submit_array("-c2 -C small", self.max_nodes + 5, "flock --shared peak.lock true")

            def has_reached_peak():
                on_poll()
                nodes = self.sandbox.run_command(
                    "sinfo -h -N -r -t alloc,mix,idle,comp -o %N").split()
                self.peak_node_count = max(self.peak_node_count, len(set(nodes)))
                return len(set(nodes)) >= self.peak

            wait_until(has_reached_peak, f"{self.peak} nodes", 900)

    def read_job_runs(self, file):
        """Returns a (job, nodes, start time) tuple for each line of `file`, "starts" or "ends"."""
        path = self.sandbox.work_directory / file
        return {tuple(line.split()) for line in path.read_text().splitlines()} \
            if path.exists() else set()

    def sample_memory(self):
        sample = {"time": time.monotonic()}
        for daemon in DAEMONS:
            sample[daemon] = self.sandbox.get_memory_mib(daemon)
        self.memory_samples.append(sample)

    def inject_fault(self, injector):
        self.injected_faults.append(injector.__name__)
        with contextlib.contextmanager(injector)(self):
            time.sleep(self.random.uniform(1, 15) if self.is_long_run else 0.7)

    def choose_running_machine(self):
        machines = self.sandbox.directory / "machines"
        running = [id for id in self.sandbox.get_live_machines()
                   if (machines / id / "pid").exists()]
        return self.random.choice(running) if running else None

    def save_sizes(self, **changes):
        self.sizes |= changes
        self.sandbox.write_file("sizes.yaml", SIZES.format(**self.sizes))

    def is_job_start_unsaved(self, started):
        return any(-2 < kill - float(started) < STATE_SAVE_DELAY_S
                   for kill in self.controller_kill_times)

    def has_duplicate_launch(self, id):
        return any(f"Job {id} already running" in log.read_text(errors="replace")
                   for log in self.sandbox.directory.glob("machines/*/console"))

    def repair_jobs_and_check_queue_empty(self):
        """Returns whether the queue is empty, after working around two effects of killing
        slurmctld. If slurmctld lost a job's start, it may put a job hold on that job when the same
        job id is next launched on the same node; this method releases the job. If slurmctld lost
        the end of a job that started before the kill, it shows the job as running for many minutes;
        this method cancels the job."""
        last_kill = max(self.controller_kill_times, default=0)
        latest = {run[0]: run
                  for run in sorted(self.read_job_runs("starts"), key=lambda run: float(run[2]))}
        ended = {job: float(started)
                 for job, _, started in self.read_job_runs("ends") & {*latest.values()}}
        unsaved_jobs = {job for job, _, started in self.read_job_runs("starts")
                        if self.is_job_start_unsaved(started)}
        queue = [line.split()
                 for line in self.sandbox.run_command("squeue -rh -o '%i %A %Q'").splitlines()]
        for job, id, priority in queue:
            if job in ended and ended[job] < last_kill + 2:
                self.cancelled_after[job] = ended[job]
                self.sandbox.try_command(["scancel", job])
            elif priority == "0" and (job in unsaved_jobs or self.has_duplicate_launch(id)):
                self.sandbox.run_command(["scontrol", "release", job])
        return not queue

    def print_unfinished_jobs(self):
        print("slurmctld was killed at", self.controller_kill_times)
        for job in self.sandbox.run_command("squeue -rh -o %i").split():
            for file in "starts", "ends":
                print(job, file,
                      sorted(run[1:] for run in self.read_job_runs(file) if run[0] == job))

    def clear_faults(self):
        for fault in PROVIDER_FAULTS:
            self.sandbox.set_fault(fault, "off")
        self.save_sizes(down="true", idle=2)


# Each injector is a generator: it applies a fault, yields, and reverts the fault when resumed.

def fail_calls(chaos):
    for fault in chaos.random.sample(PROVIDER_FAULTS, 3):
        chaos.sandbox.set_fault(fault, chaos.random.randint(1, 2))
    yield


def delay_listings(chaos):
    chaos.sandbox.set_fault("list_delay", 20 if chaos.is_long_run else 2)
    yield
    chaos.sandbox.set_fault("list_delay", "off")


def exhaust_capacity(chaos):
    size = chaos.random.choice(list(PRICES))
    chaos.sandbox.set_fault("capacity", 0, size)
    yield
    chaos.sandbox.set_fault("capacity", "off", size)


def reclaim_machine(chaos):
    id = chaos.choose_running_machine()
    if id and chaos.random.random() < 0.5:
        chaos.sandbox.run_sandboxctl("notice", id)
    yield
    if id:
        chaos.halted_nodes.add(f"nm-{id}")
        chaos.sandbox.run_sandboxctl("halt", id)


def edit_sizes(chaos):
    chaos.sandbox.write_file("sizes.yaml", "sizes: [{name: broken")
    yield
    chaos.save_sizes(image=chaos.sizes["image"] + 1)


def fill_ledger_disk(chaos):
    chaos.sandbox.try_command("head -c 65M /dev/zero >$NODEMGR_SANDBOX/ledger/filler")
    yield
    chaos.sandbox.run_command("rm $NODEMGR_SANDBOX/ledger/filler")


def suspend_daemon(chaos, daemon):
    pid = chaos.sandbox.get_pid(daemon)
    chaos.sandbox.run_command(f"kill -STOP {pid}")
    yield
    chaos.sandbox.run_command(f"kill -CONT {pid}")


def suspend_helper(chaos):
    yield from suspend_daemon(chaos, "helper")


def suspend_controller(chaos):
    yield from suspend_daemon(chaos, "slurmctld")


def suspend_worker(chaos):
    yield from suspend_daemon(chaos, "worker")


def kill_worker(chaos):
    chaos.sandbox.run_command(f"kill -KILL {chaos.sandbox.get_pid('worker')}")
    yield


def kill_helper(chaos):
    chaos.sandbox.run_sandboxctl("kill", "helper")
    yield


def kill_controller(chaos):
    """Kills slurmctld no earlier than STATE_SAVE_DELAY_S after the last submission, because a
    killed slurmctld loses jobs that it has not saved."""
    wait_until(lambda: time.time() > chaos.submitted_at + STATE_SAVE_DELAY_S)
    chaos.sandbox.run_sandboxctl("kill", "slurmctld")
    chaos.controller_kill_times.append(time.time())
    yield
    chaos.sandbox.run_sandboxctl("start", "slurmctld")


def reconfigure_controller(chaos):
    chaos.sandbox.run_command("scontrol reconfigure")
    yield


def corrupt_ledger(chaos):
    chaos.sandbox.run_sandboxctl("stop", "helper")
    chaos.sandbox.run_command(
        "cd $NODEMGR_SANDBOX/ledger && rm -f ledger.db-wal && echo junk >ledger.db")
    chaos.sandbox.run_sandboxctl("start", "helper")
    yield


TRANSIENT_INJECTORS = [fail_calls, delay_listings, exhaust_capacity, reclaim_machine, edit_sizes,
                       fill_ledger_disk, suspend_helper, suspend_worker, suspend_controller]
RESTART_INJECTORS = [kill_helper, kill_worker, kill_controller, reconfigure_controller]
