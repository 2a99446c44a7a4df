"""seeds.py TARGET: writes a fuzz target's seed corpus to ./seeds, and its libFuzzer dictionary to
./words. Both come from the project's own examples, tests and source."""

import ast
import contextlib
import hashlib
import json
import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
CATALOG = "name,cpus,memory_gib,gpus,gpu_type,price,spot_price,arch\n" \
          "c6i.large,2,4,0,,0.085,0.03,x86_64\ng5.xlarge,4,16,1,a10g,1.006,,x86_64\n"
EXTREMES = ["0", "-1", "65533", "2147483647", "4294967293", "68719476736", "9223372036854775807",
            "-9223372036854775808", "0x8000000000000100", "0xfffffffffffffffd", "1e308", "nan"]


def read_files(*patterns):
    return [path.read_text() for pattern in patterns for path in sorted(SOURCE.glob(pattern))
            if path.is_file()]


def read_c_strings(*patterns):
    literals = [literal for code in read_files(*patterns)
                for literal in re.findall(r'(?:"(?:[^"\\\n]|\\["\\n])*"\s*)+', code)]
    return [ast.literal_eval(f"({literal})") for literal in literals]


def find_examples(pattern):
    """Returns the conf/ files, docs code blocks and test strings that match `pattern`."""
    strings = read_files("conf/*") + read_c_strings("tests/unit/*.[ch]")
    for page in read_files("README.md", "docs/**/*.md"):
        strings += re.findall(r"^```\w*\n(.*?)^```", page, re.M | re.S)
    for code in read_files("tests/cli/*.py", "tests/slurm/*.py", "tests/cloud/*.py"):
        strings += [node.value for node in ast.walk(ast.parse(code))
                    if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return [text for text in strings if re.search(pattern, text)]


def generate_job_seeds():
    yield from (f"features={text}" for text in ("a&b", "[a*2&c*1]", "[a|c]", "(a|b)&S,own*1"))
    yield "array_inx=1-20:2,25%3\ncpus_per_task=2\npn_min_memory=0x8000000000000200\ntime_limit=9"
    yield "min_nodes=2\nmax_nodes=4\nnum_tasks=40\nntasks_per_node=16\nprefer=c\nshared=0"
    yield "tres_per_job=gres:gpu:a100:3\nmem_per_tres=gres:gpu:4G\ncpus_per_tres=gres/gpu=2"
    yield "tres_per_task=gres/gpu=1\nnum_tasks=3\novercommit=1\npn_min_tmp_disk=9\nbitflags=256"
    yield "partition=big,cloud\nlicenses=matlab:2\nreq_nodes=own1\nmin_nodes=2\nexc_nodes=nm-i1"
    yield "het_job_offset=0\npn_min_cpus=8\n\nhet_job_offset=1\ntres_per_node=gpu:1\n\npriority=7"


def generate_message_seeds():
    def format_message(**members):
        return json.dumps({"version": 1, **members}) + "\n"

    query = {"nodes": True, "jobs": True, "plan": True, "from_s": 1, "to_s": 1800000000, "limit": 5,
             "by": "job", "name": "nm-i1", "reason": "why"}
    gres = [{"name": "gpu", "type": "a100", "count": 1}]
    hold = {"name": "nm-i1", "partition": "cloud", "strategy": "spread", "with_features": ["G"],
            "until_s": 1800000000, "until_job": 1,
            "bundles": [{"count": 2, "cpus": 2, "memory_mib": 9, "gres": gres}, {"count": 1,
                                                                                 "cpus": 1}]}
    handlers, = read_files("helper/daemon/handlers.c")
    request_types = re.findall(
        r'^ *\{"(\w+)", .*\.(?:handle_request|run_command) =', handlers, re.M)
    assert request_types
    for ask in request_types:
        yield format_message(ask="hold", hold=hold) + \
            format_message(ask=ask, query=query, orders={}, report={})
    yield format_message(fleet={"holds": [hold],
                                "instances": [{"id": 1, "state": "idle", "kept": True}]},
                         settings={"max_price_factor": 1.5,
                                   "offers": [{"zones": ["a"], "gres": gres}]})


def generate_sizes_seeds():
    for text in find_examples(r"\b(name|catalog): "):
        yield ("" if "sizes:" in text else "sizes:\n") + f"{text}\f{CATALOG}"
    yield "a: &a [x, x]\nb: &b [*a, *a]\nsizes: [&s {name: s, cpus: 1, memory: 1G, price: 1}, " \
          "{<<: *s, name: t, features: *a}]"


def generate_conf_seeds():
    yield from find_examples(r"\w+ *= *[{\"\d].*;")
    for text in find_examples(r"^(limits|timeouts|backoff|defaults|providers|partitions)\.[\w.]+="):
        yield "\f" + text.replace(" ", "\f")
    yield "\flimits.budget=5/day\ftimeouts.boot=1h30m\fdefaults.disk=1.5TiB\fa=2030-01-02T03:04Z"


def generate_csv_seeds():
    yield CATALOG
    yield "submit_s,runtime_s,cpus,memory_mib,gpus,limit_s\n0,60,2,900,0,99\n5,7,16,9000,1,\n"
    yield "; Version: 2.2\n1 0 5 60 4 -1 -1 4 100 2048 1 1 1 1 1 1 -1 -1\n"
    yield "JobID|Submit|Start|End|Elapsed|Timelimit|NNodes|NCPUS|ReqMem|AllocTRES|State\n" \
          "7|2026-01-02T03:04:05|2026-01-02T03:05:00|2026-01-02T04:05:00|01:00:00|1-00:00:00|2|8|" \
          "4Gn|cpu=8,mem=8G,gres/gpu=2|COMPLETED\n"
    yield from find_examples(r"(?i)(cpus[,;\t].*\n.*\d)")
    yield 'Queue\r\nid;cpus;memory_mib;nodes;gpus;constraint\r\n7;2;"1.024,5";2;1;a|G\r\n'


def generate_reply_seeds():
    """Records the fake cloud APIs' responses to each driver call."""
    sys.path += [str(SOURCE / "tests/cloud"), str(SOURCE / "tests/slurm")]
    from driver import OFFER, Driver
    from test_conformance import PAGED_APIS

    def record_call(api, call, responses):
        with contextlib.closing(Driver(api)) as driver:
            responses.clear()
            if call == "create":
                driver.create_machines(2, all_or_nothing=True)
            else:
                names = [api.machine_type] if call == "spot_prices" else sorted(api.get_live_ids())[
                    :1]
                driver.run_operation(call, names)
        return "\f".join([f"{api.driver} {call}", *responses])

    def record_responses(api, responses):
        def build_response(request):
            status, body, *headers = response = api.build_response(request)
            head = "".join(f"\n{name}:{value}" for name, value in dict(*headers).items())
            responses.append(
                f"{status}{head}\n\n{json.dumps(body) if type(body) is dict else body}")
            return response

        api.server.build_response = build_response

    options = {}
    for api_class in PAGED_APIS:
        api, responses = api_class(), []
        record_responses(api, responses)
        api.set_faults(page_size=1)
        yield record_call(api, "create", responses)
        options[api.driver] = api.options | {"fuzz": {
            "id": min(api.get_live_ids()), "env": api.env | {"HOME": "/nonexistent"},
            "offer": OFFER | {"type": api.machine_type, "zones": api.zones}}}
        code = "".join(read_files(f"*/drivers/{api.driver}.c", f"*/drivers/{api.driver}/*.c"))
        for call in ("list", "stop", "start", "destroy", "catalog", "spot_prices"):
            if f" .{call} = " in code:
                yield record_call(api, call, responses)
        api.set_faults(throttled=1)
        yield record_call(api, "list", responses)
    Path("options.json").write_text(json.dumps(options))


TARGETS = {
    "job": (generate_job_seeds,
            ["tests/fuzz/job.c", "shared/resources/*.c", "plugin/slurm/job_request.c"]),
    "message": (generate_message_seeds,
                ["shared/model/*.c", "helper/api/api.c", "helper/daemon/handlers.c"]),
    "sizes": (generate_sizes_seeds,
              ["helper/base/*.c", "helper/config/*.c", "helper/drivers/local/local.c"]),
    "conf": (generate_conf_seeds,
             ["helper/base/*.c", "helper/config/*.c", "helper/drivers/**/*.c"]),
    "csv": (generate_csv_seeds,
            ["helper/config/catalog.c", "helper/base/locale_number.c",
             "helper/commands/plan/queue_file.c", "helper/simulate/trace.c",
             "helper/simulate/sacct.c"]),
    "reply": (generate_reply_seeds, ["helper/providers/*.c", "helper/drivers/**/*.c"]),
}


def build_dictionary(patterns):
    fields = [field for code in read_files(*patterns)
              for field in re.findall(r"\b(?:TEXT|NUMBER)\((\w+)", code)]
    strings = [part for text in read_c_strings(*patterns)
               for part in (text, *re.split("[./]", text))]
    return sorted({word for word in fields + strings + EXTREMES
                   if re.fullmatch(r"[\w.:/=+-]{1,40}", word, re.A)})


def main(name):
    generate_seeds, parser_sources = TARGETS[name]
    for seed in map(str.encode, generate_seeds()):
        Path("seeds", hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    dictionary = build_dictionary(parser_sources)
    Path("words").write_text("".join(f'"{word}"\n' for word in dictionary))


if __name__ == "__main__":
    main(sys.argv[1])
