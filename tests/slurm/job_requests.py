"""Generates random sbatch requests, and finds by brute force the nodes that can run each one.

This reference model follows sbatch's manual and shares no code with nodemgr's job parser.
"""

import re
from dataclasses import dataclass, field, replace

from harness import SLURM_VERSION

GIB = 1024
MAX_JOB_NODES = 12


@dataclass
class Size:
    name: str
    cpus: int
    memory_gib: int
    disk_gib: int
    price: float
    features: tuple
    gres: tuple = (None, None, 0)  # (GRES name, GRES type, count)


SIZES = [
    Size("s", 2, 4, 10, 0.10, ("intel",)),
    Size("m", 4, 16, 50, 0.19, ("amd", "nvme")),
    Size("r", 8, 64, 20, 0.55, ("amd",)),
    Size("l", 16, 32, 100, 0.70, ("intel", "nvme")),
    Size("t", 4, 16, 20, 0.90, ("intel",), ("gpu", "t4", 1)),
    Size("f", 4, 8, 20, 1.50, ("intel",), ("fpga", None, 2)),
    Size("a", 16, 64, 20, 3.40, ("amd", "ib"), ("gpu", "a100", 4)),
]


@dataclass
class Partition:
    name: str = ""
    threads: int = 1
    default_mib_per_cpu: int = 500
    exclusive: bool = False
    max_nodes: int = MAX_JOB_NODES
    schedules_memory: bool = True
    extra_options: str = ""  # Further options for the partition's line in slurm.conf.


def compute_ceiling_quotient(dividend, divisor):
    return -(-dividend // divisor)


def matches_constraint(expression, features):
    """Evaluates a constraint `expression` against `features`. As in Slurm, & and | have equal
    precedence and are left-associative."""
    while group := re.search(r"\(([^()]*)\)", expression):
        value = "yes" if matches_constraint(group[1], features) else "no"
        expression = expression.replace(group[0], value)
    tokens = re.split(r"([&|])", expression)
    result = tokens[0] in (*features, "yes")
    for operator, token in zip(tokens[1::2], tokens[2::2]):
        has_feature = token in (*features, "yes")
        result = result and has_feature if operator == "&" else result or has_feature
    return result


@dataclass
class JobRequest:
    """One job, or one component of a heterogeneous job."""
    nodes: tuple = ()  # (minimum node count, maximum node count)
    ntasks: int = 0
    ntasks_per_node: int = 0
    cpus_per_task: int = 0
    mincpus: int = 0
    memory: tuple = ()  # (option name, MiB)
    tmp_gib: int = 0
    flags: list = field(default_factory=list)
    gres: tuple = ()  # (option name, GRES name, type, count)
    cpus_per_gpu: int = 0
    constraint: str = ""
    prefer: str = ""
    is_component: bool = False

    def format_options(self):
        options = list(self.flags)
        if self.nodes:
            options.append("-N" + "-".join(map(str, sorted(set(self.nodes)))))
        for name in ("ntasks", "ntasks_per_node", "cpus_per_task", "mincpus", "cpus_per_gpu",
                     "constraint", "prefer"):
            if value := getattr(self, name):
                options.append(f"--{name.replace('_', '-')}={value}")
        if self.memory:
            options.append("--{}={}".format(*self.memory))
        if self.tmp_gib:
            options.append(f"--tmp={self.tmp_gib}G")
        if self.gres:
            option, name, gres_type, count = self.gres
            gres_fields = [name if option == "gres" else None, gres_type, str(count)]
            options.append(f"--{option}=" + ":".join(filter(None, gres_fields)))
        return options

    def get_node_counts(self, partition):
        total_gpus = self.gres[3] if self.gres and self.gres[0] == "gpus" else 0
        min_count, max_count = self.nodes or (1, self.ntasks or total_gpus or 1)
        if self.ntasks and self.ntasks_per_node:
            min_count = max(min_count, compute_ceiling_quotient(self.ntasks, self.ntasks_per_node))
        if self.nodes and max_count > partition.max_nodes:
            return []
        max_count = min(max_count, partition.max_nodes, self.ntasks or max_count,
                        total_gpus or max_count)
        return range(min_count, max_count + 1)

    def is_exclusive(self, partition):
        return partition.exclusive or "--exclusive" in self.flags

    def has_unplaceable_task(self, partition):
        """Returns whether Slurm 24.11 and later would leave a task without CPUs, so that the job
        never starts. test_quirks.py reproduces this on static nodes."""
        if (SLURM_VERSION < (24, 11) or self.ntasks or self.ntasks_per_node or not self.nodes or
                not self.cpus_per_task or self.is_exclusive(partition)):
            return False
        count, cpus_per_task = self.nodes[0], self.cpus_per_task
        remaining_cpus, tasks = count * cpus_per_task, 0
        for later_node_count in reversed(range(count)):
            allocated_cpus = max(remaining_cpus - later_node_count, self.mincpus, cpus_per_task)
            remaining_cpus -= allocated_cpus
            tasks += allocated_cpus // cpus_per_task
        return tasks < count * self.mincpus // cpus_per_task

    def fits_size(self, size, count, partition):
        """Returns whether `size` fits the job's largest per-node request when the job runs on
        `count` nodes."""
        tasks = self.ntasks_per_node or compute_ceiling_quotient(self.ntasks or count, count)
        is_exclusive = self.is_exclusive(partition)
        devices = 0
        if self.gres:
            option, name, gres_type, devices = self.gres
            devices = {"gpus": compute_ceiling_quotient(devices, count),
                       "gpus-per-task": devices * tasks}.get(option, devices)
            size_name, size_type, size_count = size.gres
            if name != size_name or gres_type not in (None, size_type) or devices > size_count:
                return False
            devices = size_count if is_exclusive else devices
        cpus = max(tasks * (self.cpus_per_task or 1), self.mincpus, devices * self.cpus_per_gpu)
        used_threads = 1 if "--threads-per-core=1" in self.flags else partition.threads
        all_cores = size.cpus // partition.threads
        if compute_ceiling_quotient(cpus, used_threads) > all_cores or self.tmp_gib > size.disk_gib:
            return False
        cores = all_cores if is_exclusive else compute_ceiling_quotient(cpus, used_threads)
        option, mib = self.memory or ("mem-per-cpu", partition.default_mib_per_cpu)
        if not partition.schedules_memory:
            min_cpus = max((self.ntasks_per_node or 1) * (self.cpus_per_task or 1), self.mincpus)
            factor = min_cpus if option == "mem-per-cpu" else 1
            return not self.memory or mib * factor <= size.memory_gib * GIB
        factor = {"mem": 1, "mem-per-cpu": cores * used_threads, "mem-per-gpu": devices}[option]
        return mib * factor <= size.memory_gib * GIB

    def get_price_for_constraint(self, constraint, partition, sizes):
        """Returns the lowest total price of nodes from `sizes` that satisfy `constraint` with the
        tasks distributed evenly, or None if no such nodes exist."""
        def get_min_price(expression, count, group):
            request = self
            # Backfill requires the `group` nodes of each constraint term to provide all CPUs of the
            # heterogeneous job component.
            if self.is_component and group < count:
                tasks = compute_ceiling_quotient(count * (self.ntasks_per_node or 1), group)
                cpus = tasks * (self.cpus_per_task or 1)
                request = replace(self, mincpus=max(self.mincpus, cpus))
            return min(
                (size.price for size in sizes if request.fits_size(size, count, partition) and
                 (not expression or matches_constraint(expression, size.features))), default=None)

        counted = [(term, int(n)) for term, n in re.findall(r"(\w+)\*(\d+)", constraint)]
        prices = []
        for count in self.get_node_counts(partition):
            unconstrained_count = count - sum(n for _, n in counted)
            groups = counted + [("" if counted else constraint.strip("[]"),
                                 unconstrained_count)] * bool(unconstrained_count)
            if (self.is_component and len(counted) == 1 and self.ntasks_per_node and
                    not self.is_exclusive(partition)):
                groups = [(counted[0][0], count)]
            group_prices = [(get_min_price(expression, count, n), n) for expression, n in groups]
            if all(price for price, _ in group_prices):
                prices.append(sum(price * n for price, n in group_prices))
        return min(prices, default=None)

    def get_max_price(self, partition, offered=SIZES):
        """Returns the maximum acceptable price of the job's nodes, or None if no size can run
        it."""
        if self.has_unplaceable_task(partition):
            return None
        preferred_sizes = [size for size in offered if self.gres or size.gres[0] != "gpu"]
        prices = [self.get_price_for_constraint(constraint, partition, sizes)
                  for constraint in [self.prefer] * bool(self.prefer) + [self.constraint]
                  for sizes in (preferred_sizes, offered)]
        return next(filter(None, prices), None)


def generate_layout(rng):
    nodes = rng.randint(2, 3)
    return rng.choice([
        JobRequest(), JobRequest(), JobRequest(),
        JobRequest(ntasks=rng.randint(2, 12)),
        JobRequest(ntasks=rng.randint(2, 12)),
        JobRequest(nodes=(1, 1), ntasks=rng.randint(2, 12)),
        JobRequest(nodes=(nodes, nodes)),
        JobRequest(nodes=(nodes, nodes), ntasks=rng.randint(nodes, 12)),
        JobRequest(nodes=(nodes - 1, nodes + 1), ntasks=rng.randint(nodes + 1, 12)),
        JobRequest(nodes=(nodes, nodes), ntasks_per_node=rng.randint(1, 5)),
        JobRequest(ntasks=rng.randint(4, 9), ntasks_per_node=rng.randint(3, 4)),
    ])


def add_devices(rng, request):
    min_node_count = request.nodes[0] if request.nodes else 1
    gres_type = rng.choice([None, None, None, "t4", "a100", "a100", "h100"])
    choices = [("gres", "gpu", gres_type, rng.choice([1, 1, 2, 5])),
               ("gpus-per-node", "gpu", gres_type, rng.choice([1, 2, 4])),
               ("gres", "fpga", None, rng.randint(1, 3))]
    if not request.ntasks_per_node:
        choices.append(("gpus", "gpu", gres_type, rng.randint(min_node_count, 6)))
    if request.ntasks and not request.ntasks_per_node:
        choices.append(("gpus-per-task", "gpu", gres_type, rng.choice([1, 1, 2])))
    request.gres = rng.choice(choices)
    if request.gres[1] == "gpu" and not request.cpus_per_task and rng.random() < 0.4:
        request.cpus_per_gpu = rng.choice([2, 4, 6])


def add_features(rng, request):
    expressions = ["intel", "amd", "nvme", "amd&nvme", "intel&ib", "nvme|ib", "ib|nvme&intel",
                   "intel&(nvme|ib)", "(amd&nvme)|ib", "[intel|amd]", "arm"]
    has_fixed_node_count = request.nodes and request.nodes[0] == request.nodes[1] > 1
    if has_fixed_node_count and not request.ntasks and not request.gres:
        expressions += ["nvme*1", f"[intel*1&amd*{request.nodes[0] - 1}]"] * 4
    if rng.random() < 0.3:
        request.constraint = rng.choice(expressions)
    elif rng.random() < 0.15:
        request.prefer = rng.choice(["amd", "nvme", "intel&nvme"])


def is_mishandled_by_slurm(request, partition):
    """Returns whether some Slurm version rejects or never starts `request`, on any nodes."""
    total_gpus = request.gres[3] if request.gres and request.gres[0] == "gpus" else 0
    tasks = max(request.ntasks, request.ntasks_per_node)
    return (request.mincpus and (total_gpus or request.ntasks_per_node) or
            request.cpus_per_gpu and request.gres[0] != "gpus-per-task" and
            request.gres[3] * request.cpus_per_gpu < tasks or
            "--spread-job" in request.flags and not request.nodes and
            request.ntasks > partition.max_nodes)


def generate_request(rng, partition):
    request = generate_layout(rng)
    if rng.random() < 0.5:
        request.cpus_per_task = rng.choice([2, 2, 3, 4, 6, 8] + [12, 16, 20] * (not request.ntasks))
    if rng.random() < 0.1:
        request.mincpus = rng.choice([3, 6, 12])
    if rng.random() < 0.3:
        add_devices(rng, request)
    memory_options = [(), (), ("mem", rng.choice([0, 0, 3000, 7000, 15000, 30000, 60000, 90000])),
                      ("mem", rng.choice([1000, 5000])),
                      ("mem-per-cpu", rng.choice([900, 1900, 3000, 3900, 7000]))]
    if request.gres and request.gres[1] == "gpu" and partition.schedules_memory:
        memory_options += [("mem-per-gpu", rng.choice([4000, 15000, 30000]))] * 2
    request.memory = rng.choice(memory_options)
    if rng.random() < 0.12:
        request.tmp_gib = rng.choice([5, 15, 40, 80, 200])
    flags = {"--exclusive": 0.15, "--spread-job": 0.15 * (0 < request.ntasks < 7),
             "--threads-per-core=1": 0.25 * (partition.threads > 1)}
    request.flags = [flag for flag, probability in flags.items() if rng.random() < probability]
    add_features(rng, request)
    if is_mishandled_by_slurm(request, partition):
        return generate_request(rng, partition)
    return request


@dataclass
class Submission:
    options: list
    running_count: int = 1  # The number of array tasks or components that run concurrently.
    price: float = None  # The maximum acceptable price, or None if the job cannot run.
    requests: list = None


def expand_request_to_max_nodes(request):
    """Returns `request` with its minimum node count raised to its maximum, because Slurm allocates
    a component its maximum node count before considering the next component."""
    is_spread = "--spread-job" in request.flags
    max_count = request.nodes[-1] if request.nodes else request.ntasks * is_spread
    counts_devices = request.gres and request.gres[0] in ("gpus", "gpus-per-task")
    if max_count and not counts_devices:
        return replace(request, nodes=(max_count, max_count))
    return request


def get_remaining_sizes(request, partition):
    """Returns the sizes that remain for the components after `request`. Since Slurm 25.05, a
    component with --spread-job is allocated every node on which it fits."""
    if SLURM_VERSION < (25, 5) or "--spread-job" not in request.flags:
        return SIZES
    return [size for size in SIZES if not (
        request.fits_size(size, MAX_JOB_NODES, partition) and
        (not request.constraint or matches_constraint(request.constraint.strip("[]"),
                                                      size.features)))]


def get_max_prices(requests, partition):
    if len(requests) == 1:
        return [requests[0].get_max_price(partition)]
    first, last = (replace(request, is_component=True) for request in requests)
    return [expand_request_to_max_nodes(first).get_max_price(partition),
            last.get_max_price(partition, get_remaining_sizes(first, partition))]


def generate_submission(rng, partition):
    requests = [generate_request(rng, partition) for _ in range(2 if rng.random() < 0.08 else 1)]
    if len(requests) > 1:
        # sbatch copies memory options between components, and Slurm 22.05 cannot start a component
        # that has --prefer.
        memory = requests[0].memory if "mem-per-gpu" not in requests[0].memory else ()
        requests = [replace(request, memory=memory, prefer="") for request in requests]
    prices = get_max_prices(requests, partition)
    # Regenerate 70% of the infeasible submissions, which would otherwise dominate the sample.
    if not all(prices) and rng.random() < 0.7:
        return generate_submission(rng, partition)
    options = [option for request in requests for option in (":", *request.format_options())][1:]
    running_count, copies = len(requests), 1
    is_single_task = len(requests) == 1 and not requests[0].nodes and not requests[0].ntasks
    if is_single_task and rng.random() < 0.3:
        array, running_count = rng.choice([("0-2", 3), ("1-40%2", 2), ("1-7:3", 3), ("2,5", 2)])
        options.append(f"--array={array}")
        copies = running_count
    price = sum(prices) * copies if all(prices) else None
    return Submission(options, running_count, price, requests)
