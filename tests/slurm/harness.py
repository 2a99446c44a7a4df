"""Controls a `nodemgr sandbox` from the host. docs/testing.md has an example."""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("NODEMGR_PREFIX", SOURCE / "build/prefix"))
NODEMGR = PREFIX / "bin/nodemgr"
SLURM_VERSION = tuple(map(int, re.findall(
    r"\d+", subprocess.check_output(["slurmctld", "-V"], text=True))[:2]))

SIZES = """\
defaults: {idle: 3s}
sizes:
  - {name: S, cpus: 2, memory: 8GB, price: 0.10}
  - {name: S2, cpus: 2, memory: 8GB, price: 0.12}
  - {name: M, cpus: 8, memory: 32GB, price: 0.36}
  - {name: L, cpus: 32, memory: 128GB, price: 1.40}
  - {name: G, cpus: 8, memory: 32GB, gpus: 1, price: 1.00}
"""


def wait_until(condition, description=None, timeout=90):
    """Polls `condition` for up to `timeout` seconds, and returns its first truthy result."""
    deadline = time.monotonic() + timeout
    interval_s = 0.1
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"timed out after {timeout} s waiting for: {description or condition}")
        time.sleep(interval_s)
        interval_s = min(interval_s * 1.3, 0.7)
    return value


def assert_stays_true(condition, duration_s, description=None):
    """Polls `condition` for `duration_s` seconds, and fails as soon as it is false."""
    deadline = time.monotonic() + duration_s
    while time.monotonic() < deadline:
        assert condition(), f"false within {duration_s} s: {description or condition}"
        time.sleep(0.3)


def parse_scontrol_fields(line):
    """Parses one line of `scontrol --oneliner show` into a dict. Values may contain spaces."""
    fields, key = {}, None
    for token in line.split():
        name, equals, value = token.partition("=")
        if equals and name[:1].isupper():
            key = name
            fields[key] = value
        elif key:
            fields[key] += " " + token
    return fields


class Sandbox:
    """A running sandbox.

    `sizes` is YAML text or a Path, `settings` a dict for --set, and `slurm` a list of slurm.conf
    lines. `config` is the text of a nodemgr.conf. `files` maps names to contents of files to copy
    beside slurm.conf. `options` lists further options, such as --accounting. `executable` is the
    nodemgr program to run.
    """

    def __init__(self, sizes=SIZES, settings=None, slurm=(), config=None, files=None, options=(),
                 env=None, executable=NODEMGR):
        # pytest's tmp_path is not accessible to the other users that jobs run as.
        self.work_directory = Path(tempfile.mkdtemp(prefix="nodemgr-test-"))
        self.work_directory.chmod(0o1777)
        self.sizes = sizes if isinstance(sizes, Path) else self.write_file("sizes.yaml", sizes)
        argv = [executable, "sandbox", "--sizes", self.sizes, *options]
        argv += [f"--set={key}={value}" for key, value in (settings or {}).items()]
        argv += [f"--slurm={line}" for line in slurm]
        argv += [f"--slurm-file={self.write_file(*file)}" for file in (files or {}).items()]
        if config is not None:
            argv += ["--config", self.write_file("nodemgr.conf", config)]
        # The sandbox exits when its stdin is closed, so it cannot outlive the test process.
        self.process = subprocess.Popen(
            [*argv, "--", "sh", "-c", "env -0 >environment; echo ready; exec cat"],
            cwd=self.work_directory,
            env=os.environ | (env or {}), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if self.process.stdout.readline() != "ready\n":
            self.close()
            raise AssertionError(
                f"the sandbox did not start: exit status {self.process.returncode}")
        self.init_pid = int(subprocess.check_output(["pgrep", "-P", str(self.process.pid)]))
        variables = (self.work_directory / "environment").read_text().split("\0")[:-1]
        self.env = dict(variable.split("=", 1) for variable in variables)
        self.directory = self.get_host_path(self.env["NODEMGR_SANDBOX"])
        self.config = self.get_host_path(self.env["NODEMGR_CONF"])

    def close(self):
        self.process.communicate(timeout=60)
        shutil.rmtree(self.work_directory)

    # Methods that access files and run commands in the sandbox.

    def get_host_path(self, sandbox_path):
        """Returns the host's path to the file that is at `sandbox_path` inside the sandbox."""
        return Path(f"/proc/{self.init_pid}/root{sandbox_path}")

    def write_file(self, name, text):
        """Atomically writes the file `name` in the working directory. Writing sizes.yaml changes
        the running helper's sizes."""
        temporary_file = self.work_directory / f".{name}.new"
        temporary_file.write_text(text)
        return temporary_file.replace(self.work_directory / name)

    def build_argv(self, command, user=None):
        """Returns the argv that runs `command`, a shell line or a list, inside the sandbox."""
        arguments = ["bash", "-c", command] if isinstance(command, str) else list(map(str, command))
        runuser_prefix = ["runuser", "-u", user, "--"] if user else []
        return ["nsenter", f"--target={self.init_pid}", "--pid", "--mount", "--net", "--uts",
                "--ipc", "--root", "--wd", *runuser_prefix, *arguments]

    def try_command(self, command, user=None, timeout=120, input=""):
        """Runs `command` and returns the CompletedProcess without checking its exit status."""
        return subprocess.run(self.build_argv(command, user), env=self.env, input=input, text=True,
                              capture_output=True, timeout=timeout)

    def run_command(self, command, **options):
        """Runs `command`, asserts that it exits with status 0, and returns its stdout."""
        process = self.try_command(command, **options)
        output = process.stdout + process.stderr
        assert process.returncode == 0, f"{command} exited with {process.returncode}: {output}"
        return process.stdout.strip()

    def spawn_command(self, command, user=None, **popen_options):
        """Starts `command` in the background. The process terminates with the sandbox."""
        return subprocess.Popen(self.build_argv(command, user), env=self.env, **popen_options)

    def read_log(self, name):
        return (self.directory / f"log/{name}.log").read_text(errors="replace")

    # Methods that submit jobs and query Slurm's jobs and nodes.

    def submit_job(self, options="", script="true", user=None):
        """Runs sbatch and returns the job id as a string."""
        command = ["sbatch", "--parsable", *shlex.split(options), "--wrap", script]
        return self.run_command(command, user=user)

    def submit_blocking_job(self, options="", sentinel="unblocked", user=None):
        """Submits a job that runs until unblock_jobs creates the file `sentinel`."""
        return self.submit_job(options, f"until [ -e {sentinel} ]; do sleep 0.5; done", user)

    def unblock_jobs(self, sentinel="unblocked"):
        (self.work_directory / sentinel).touch()

    def read_job_output(self, job):
        return (self.work_directory / f"slurm-{job}.out").read_text()

    def show_entities(self, *selectors):
        lines = self.run_command(["scontrol", "--oneliner", "show", *selectors]).splitlines()
        return [fields for fields in map(parse_scontrol_fields, lines) if fields]

    def get_job(self, job):
        return self.show_entities("job", job)[0]

    def get_job_states(self):
        """Returns the state of every job, including finished ones, keyed by squeue's job id."""
        lines = self.run_command(["squeue", "--noheader", "--all", "--states=all",
                                  "--format=%i %T"])
        return dict(line.split() for line in lines.splitlines())

    def get_nodes(self):
        """Returns Slurm's nodes by name, excluding the placeholder (FUTURE) nodes."""
        return {node["NodeName"]: node for node in self.show_entities("node")
                if "FUTURE" not in node["State"]}

    def get_managed_node_names(self):
        return [name for name, node in self.get_nodes().items()
                if "nodemgr" in node["AvailableFeatures"].split(",")]

    def wait_for_jobs(self, jobs, state="COMPLETED", timeout=90):
        """Waits until `jobs`, an id or a list of ids, are in `state`. The id of an array or of a
        heterogeneous job selects all its tasks or components."""
        jobs = {jobs} if isinstance(jobs, str) else set(jobs)

        def has_reached_state():
            states = {name: job_state for name, job_state in self.get_job_states().items()
                      if {name, name.replace("+", "_").partition("_")[0]} & jobs}
            final_states = set(states.values()) & {"COMPLETED", "FAILED", "CANCELLED", "NODE_FAIL"}
            assert final_states <= {state}, f"jobs ended while waiting for {state}: {states}"
            return len(states) >= len(jobs) and set(states.values()) == {state}

        wait_until(has_reached_state, f"jobs {sorted(jobs)} to be {state}", timeout)

    # Methods that query and control nodemgr's status and processes.

    def get_status(self):
        """Returns the output of `nodemgr-status --json`, retrying while the helper restarts."""
        def query_status():
            process = self.try_command(["nodemgr-status", "--json"])
            return process.returncode == 0 and json.loads(process.stdout)

        return wait_until(query_status, "nodemgr-status to respond", 30)

    def get_events(self, event_name=None):
        """Returns the ledger's events, oldest first: all of them, or those named `event_name`."""
        output = self.run_command("nodemgr-status --events --limit 10000 --json")
        events = json.loads(output)["events"]
        return [event for event in events if event_name in (None, event["event"])]

    def get_waiting_entry(self, job):
        """Returns the entry for `job` in the status's `waiting` list, or an empty dict."""
        return next((entry for entry in self.get_status()["waiting"] if entry["id"] == job), {})

    def wait_for_reason(self, job, reason, timeout=90):
        """Waits until `job` is pending for `reason`, and returns the reason's message."""
        def get_message():
            entry = self.get_waiting_entry(job)
            return entry.get("reason") == reason and entry["message"]

        return wait_until(get_message, f"job {job} to wait for {reason}", timeout)

    @contextlib.contextmanager
    def pause_launches(self):
        """Pauses launches during the block, so that the jobs submitted in it are planned in one
        pass regardless of timing."""
        self.run_command("nodemgr pause")
        yield
        self.run_command("nodemgr resume")

    def wait_for_no_instances(self, timeout=90):
        """Waits until the cloud has no live machine and the ledger has no instance."""
        wait_until(lambda: not self.get_live_machines(), "every instance to be destroyed", timeout)
        wait_until(lambda: (status := self.get_status())["active"] and not status["nodes"],
                   "the ledger to be empty", timeout)

    def wait_for_no_nodes(self, timeout=90):
        """Waits until no instance exists, then asserts that Slurm has no managed node either. A
        node is deleted before its machine is destroyed, so the assertion needs no polling."""
        self.wait_for_no_instances(timeout)
        remaining_nodes = self.get_managed_node_names()
        assert not remaining_nodes, f"Slurm still has the managed nodes {remaining_nodes}"

    def wait_for_no_nodes_after_requeue(self):
        """Like wait_for_no_nodes, but allows 15 s more for node deletion. A node outlives its
        instance while a requeued job refers to it, and is deleted in the following pass."""
        self.wait_for_no_instances()
        wait_until(lambda: not self.get_managed_node_names(), "the managed nodes to be deleted", 15)

    def get_worker_pids(self):
        """Returns the process ids of the plugin's workers, in the sandbox's PID namespace."""
        return self.try_command(["pgrep", "-x", "nodemgr-worker"]).stdout.split()

    def wait_for_no_workers(self):
        wait_until(lambda: not self.get_worker_pids(), "the worker to exit", 5)

    def replace_helper_socket(self):
        """Stops the helper, and returns a socket that listens on the helper's socket path."""
        self.run_sandboxctl("stop", "helper")
        path = self.directory / "helper.sock"
        server = socket.create_server(str(path), family=socket.AF_UNIX)
        path.chmod(0o666)
        return server

    def get_pid(self, daemon):
        if daemon == "worker":
            return wait_until(self.get_worker_pids, "a worker")[-1]
        return (self.directory / f"{daemon}.pid").read_text().strip()

    def get_memory_mib(self, daemon):
        status = self.run_command(f"cat /proc/{self.get_pid(daemon)}/status")
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024

    def add_slow_epilog(self, script="sleep 4"):
        epilog = self.write_file("epilog", f"#!/bin/sh\ncd {self.work_directory}\n{script}\n")
        epilog.chmod(0o755)
        self.run_command(f"echo Epilog={epilog} >>$SLURM_CONF; sandboxctl restart slurmctld")

    # Methods that control and query the local provider's machines.

    def run_sandboxctl(self, *arguments):
        """Runs sandboxctl with `arguments`, such as ("stop", "helper") or ("halt", node)."""
        return self.run_command(["sandboxctl", *arguments])

    def set_fault(self, name, value, scope=None):
        """Sets option `name` of the local provider. `scope` is a size, a zone or SIZE@ZONE."""
        self.run_sandboxctl("fault", name, value, *([scope] if scope else []))

    def get_cloud_events(self, verb=None):
        """Returns the events in the local provider's log, which is independent of the ledger."""
        events = [dict(zip(("time", "verb", "id", "size", "zone"), line.split()))
                  for line in self.read_log("cloud").splitlines()]
        return [event for event in events if verb in (None, event["verb"])]

    def get_created_sizes(self):
        """Returns the size of every machine created so far, in creation order."""
        return [event["size"] for event in self.get_cloud_events("create")]

    def get_live_machines(self):
        """Returns the size of each machine that has not been destroyed, keyed by machine id."""
        sizes = {}
        for event in self.get_cloud_events():
            if event["verb"] == "create":
                sizes[event["id"]] = event["size"]
            elif event["verb"] == "destroy":
                sizes.pop(event["id"], None)
        return sizes

    def collect_diagnostics(self):
        """Returns command outputs and log tails for a failure report, keyed by section title."""
        sections = {}
        for command in ("squeue --states=all | head -40", "sinfo -N -o '%N %T %c %m %f %E'",
                        "nodemgr-status | head -80"):
            process = self.try_command(f"timeout 5 {command}")
            sections[command] = process.stdout + process.stderr
        logs = sorted((self.directory / "log").glob("*.log"))
        consoles = sorted(self.directory.glob("machines/*/console"), key=os.path.getmtime)[-3:]
        for path in logs + consoles:
            lines = path.read_text(errors="replace").splitlines()
            sections[str(path.relative_to(self.directory))] = "\n".join(lines[-40:])
        return sections
