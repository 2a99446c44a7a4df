"""Tests of sizes.yaml: the offers that valid input produces, and the errors for invalid input."""

import pytest
from cli_workspace import SMALL_SIZE


def build_sizes_yaml(fields=""):
    """Returns a sizes.yaml with one size that has `fields` on line 3. `fields` replaces the entry
    of `default_fields` whose key it starts with."""
    default_fields = [field for field in ("name: S", "cpus: 2", "memory: 8GB", "price: 0.1")
                      if not fields.startswith(field.split()[0])]
    return "sizes:\n  -\n" + "".join(f"    {line}\n" for line in [fields, *default_fields])


def get_fields(offer, *keys):
    return tuple(offer[key] for key in keys)


def test_sizes_loader_applies_defaults_to_minimal_size(workspace):
    offer = workspace.load_offers(build_sizes_yaml())["S"]
    assert offer == {
        "name": "S", "offer": "S", "type": "S", "provider": "local", "zones": [],
        "partitions": ["cloud"], "cpus": 2, "threads_per_core": 1, "memory_mib": 8192,
        "features": ["S", "instancetype=S", "ondemand", "nodemgr", "nodemgr_in_cloud"],
        "usable_mib": 7782, "disk_mib": 0, "gpus": 0, "gres": "", "price": 0.1,
        "stopped_price": 0, "spot": False, "priority": 0, "rank": 0, "ends": None, "min": 0,
        "max": None, "idle": "auto", "stop_when_idle": False, "digest": offer["digest"]}


@pytest.mark.parametrize("fields, expected", [
    ("memory: 1.5tib", {"memory_mib": 1572864}),
    ("memory: 20 GB", {"usable_mib": 19456}),
    ("usable_memory: 100%", {"usable_mib": 8192}),
    ("usable_memory: 7500MB", {"usable_mib": 7500}),
    ("price: $1.5", {"price": 1.5}),
    ("price: 0", {"price": 0}),
    ("gpus: 2", {"gres": "gpu:2"}),
    ("gpus: a100", {"gres": "gpu:a100:1"}),
    ("gpus: {a100: 4}", {"gres": "gpu:a100:4"}),
    ("gpus: 0", {"gres": ""}),
    ("gres: [fpga:xilinx:2, nic]", {"gres": "fpga:xilinx:2,nic:1"}),
    ("gres: {fpga: 2}", {"gres": "fpga:2"}),
    ("idle: never", {"idle": "never"}),
    ("idle: false", {"idle": "never"}),
    ("idle: auto", {"idle": "auto"}),
    ("idle: 0", {"idle": "0s"}),
    ("idle: {after: 5m, down: false}", {"idle": "5m", "stop_when_idle": True}),
    ("max: unlimited", {"max": None}),
    ("max: 0", {"max": 0}),
    ("priority: 1000", {"priority": 1000}),
    ("zones: [a, b]", {"zones": ["a", "b"]}),
    ("partitions: a, b", {"partitions": ["a", "b"]}),
    ("features:", {"cpus": 2}),
    ("disk: 73GB\n    disk_price: 0.1", {"disk_mib": 74752, "price": 0.11, "stopped_price": 0.01}),
    ("reservation_ends: 2030-01-01T12:00+02:00", {"ends": 1893492000}),
])
def test_sizes_loader_sets_offer_value_for_each_size_field(workspace, fields, expected):
    offer = workspace.load_offers(build_sizes_yaml(fields))["S"]
    assert {key: offer[key] for key in expected} == expected


def test_sizes_loader_prefers_inner_fields_to_inherited_fields(workspace):
    offers = workspace.load_offers("""
defaults: {idle: 5m, max: 7, disk: 10GB}
sizes:
  - name: G
    type: g5
    cpus: 8
    memory: 32GB
    max: 3
    ordered:
      - any_of: [{spot: true, price: 0.4}, {spot: true, type: g6, price: 0.3, cpus: 16}]
      - {price: 1.2, idle: 10s}
""", "--set", "defaults.disk=20GB", "--set", "defaults.max=9")
    assert {offer_id: get_fields(offer, "rank", "price", "cpus", "idle", "max", "disk_mib")
            for offer_id, offer in offers.items()} == {"G.spot": (1, 0.4, 8, "5m", 3, 20480),
                                                       "G.g6.spot": (1, 0.3, 16, "5m", 3, 20480),
                                                       "G": (2, 1.2, 8, "10s", 3, 20480)}
    assert {"G", "g6", "instancetype=g6", "spot"} <= set(offers["G.g6.spot"]["features"])
    assert "ondemand" not in offers["G.spot"]["features"]


def test_sizes_loader_creates_one_offer_per_type_in_gpu_list(workspace):
    offers = workspace.load_offers(build_sizes_yaml("gpus: [a10g:1, l4:2]"))
    assert {offer_id: offer["gres"] for offer_id, offer in offers.items()} == {
        "S.a10g": "gpu:a10g:1", "S.l4": "gpu:l4:2"}


def test_yaml_parser_expands_anchors_and_merge_keys(workspace):
    offers = workspace.load_offers("""
shape: &shape {cpus: 4, memory: 16GB, price: 9}
sizes:
  - &first {<<: [{price: 0.2}, *shape], name: A, features: &fast [nvme]}
  - {name: B, <<: *first, cpus: 8}
  - {<<: *shape, name: C, features: *fast}
""")
    assert [get_fields(offer, "name", "cpus", "price") for offer in offers.values()] == [
        ("A", 4, 0.2), ("B", 8, 0.2), ("C", 4, 9)]
    assert all("nvme" in offer["features"] for offer in offers.values())


@pytest.mark.parametrize("serialize", [
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
    lambda text: f"---\n{text}...\n",
    lambda text: text.rstrip(),
    lambda text: f"- {SMALL_SIZE}",
    lambda text: '{"sizes": [{"name": "S", "cpus": 2.0, "memory": "8g", "price": "1e-1"}]}',
])
def test_sizes_loader_builds_identical_offers_for_each_yaml_encoding(workspace, serialize):
    sizes_yaml = build_sizes_yaml()
    assert workspace.load_offers(serialize(sizes_yaml)) == workspace.load_offers(sizes_yaml)


@pytest.mark.parametrize("fields, changes_digest", [
    ("price: 0.2", False), ("idle: 1h", False), ("max: 3", False), ("priority: 5", False),
    ("usable_memory: 90%", False), ("zones: [a]", False), ("boot_delay: 1s", False),
    ("type: other", True), ("image: new", True), ("bootstrap: [mount -a]", True),
    ("ready: test -d /home", True), ("features: [nvme]", True), ("memory: 9GB", True),
    ("disk: 1GB", True), ("gpus: 1", True), ("partitions: [other]", True),
])
def test_offer_digest_changes_only_on_immutable_field_edit(workspace, fields, changes_digest):
    before = workspace.load_offers(build_sizes_yaml())["S"]
    after = workspace.load_offers(build_sizes_yaml(fields))["S"]
    assert (before["digest"] != after["digest"]) == changes_digest


def test_sizes_loader_keeps_offer_id_when_alternative_is_added(workspace):
    before = workspace.load_offers(build_sizes_yaml())["S"]
    alternatives = "ordered: [{spot: true}, {type: other}, {}]"
    after = workspace.load_offers(build_sizes_yaml(alternatives))["S"]
    assert after == before | {"rank": 3}


@pytest.mark.parametrize("fields, expected_error", [
    ("cpu: 2", "unknown key 'cpu'; did you mean 'cpus'?"),
    ("Memory: 2GB", "did you mean 'memory'?"),
    ("mem: 2GB", "did you mean 'memory'?"),
    ("instance_type: x", "did you mean 'type'?"),
    ("anyof: []", "did you mean 'any_of'?"),
    ("imgae: x", "did you mean 'image'?"),
    ("colour: red", "choose from name, type,"),
    ("subnets: [a]", "subnets: is an option of the ec2 driver, and provider 'local' uses local"),
    ("failed_lists: 1", "belongs to provider 'local' in nodemgr.conf"),
    ("provider: locl", "has no provider 'locl'; did you mean 'local'?"),
    ("cpus: 0", "cpus: '0' must be from 1 to 65535"),
    ("cpus: -2", "cpus: '-2' is negative"),
    ("cpus: 1.5", "cpus: '1.5' is not an integer"),
    ("cpus: 99999999", "must be from 1 to 65535"),
    ("cpus: 0x10", "is not a number"),
    ("cpus: [2]", "must be a single value, not a list"),
    ("cpus:", "cpus: has no value"),
    ("cpus: 8+", "is a row selector, so it needs a 'catalog'"),
    ("memory: 8", "memory: '8' has no unit; write 8GB or 8MB"),
    ("memory: 0", "must be from 2MB to 1PB"),
    ("memory: 8 gigs", "is not an amount such as"),
    ("memory: 9999PB", "exceeds the supported maximum"),
    ("memory: 4x", "needs a 'catalog'"),
    ("usable_memory: 0.9", "write 95% or 7500MB"),
    ("usable_memory: 120%", "must be from 1% to 100%"),
    ("disk: 50", "disk: '50' has no unit"),
    ("price: free", "price: 'free' is not a number"),
    ("price: .nan", "is not a number"),
    ("price: -1", "is negative"),
    ("price: 0,096", "write decimals with a point"),
    ("price: 1e9", "exceeds the supported maximum"),
    ("idle: 60", "idle: '60' has no unit; write 60s or 60min"),
    ("idle: soon", "is not a time, 'never' or 'auto'"),
    ("idle: {afer: 1m}", "did you mean 'after'?"),
    ("gpus: a100:0.5", "gpus: gpu count '0.5' is not a whole number"),
    ("gpus: a100:0", "must be from 1 to 1024"),
    ("gpus: -1", "is negative"),
    ("gpus: 'a 100:1'", "is not a valid name"),
    ("gres: {memory: 2}", "'memory' is the name of a built-in resource"),
    ("gres: GPU:1", "'GPU' is the name of a built-in resource"),
    ("gres: fpga:0", "has a count of zero"),
    ("gres: [fpga:1, fpga:2]", "'fpga' is given twice"),
    ("priority: 1001", "must be from 0 to 1000"),
    ("spot: maybe", "neither true nor false"),
    ("arch: sparc", "neither x86_64 nor arm64"),
    ("min: 2\n    max: 1", "min: 2 exceeds the size's max of 1"),
    ("name: a b", "is not a valid name"),
    ("name: $(reboot)", "is not a valid name"),
    (r'name: "a\e[2J"', "'a?[2J' is not a valid name"),
    (r'name: "a\0b"', "NUL"),
    ("features: ['a&b']", "is not a valid name"),
    ("features: [nodemgr_failed]", "are reserved"),
    ("features: [[a]]", "features: must be a single value, not a list"),
    ("gres: [[a]]", "gres: must be a single value, not a list"),
    ("features: [spot]", "needs 'spot: true'"),
    ("partitions: [a;b]", "is not a valid name"),
    ("threads_per_core: 4", "cpus=2 is not a multiple of threads_per_core=4"),
    ("usable_memory: 9GB", "9216MB, must be from 1MB to its memory of 8192MB"),
    ("gres: [a, b, c, d, e, f]", "more than 5 gres names"),
    ("reservation_ends: 01/02/2030", "is not a date such as"),
    ("match: c6i.*", "needs a 'catalog'"),
    ("any_of: []", "has no alternatives"),
    ("any_of: [cheap]", "must be a group of keys"),
    ("any_of: [{}]\n    ordered: [{}]", "cannot be combined with 'ordered'"),
    ("ordered: [{max: 2}]", "max: applies to the entire size"),
    ("ordered: [{ordered: [{}]}]", "cannot be nested in another"),
    ("features: *nowhere", "no anchor &nowhere"),
    ("features: &loop [*loop]", "no anchor &loop"),
    ("features: " + "[" * 20 + "]" * 20, "nested more than 16 deep"),
    ("<<: text", "must be a group of keys"),
])
def test_check_rejects_invalid_field_with_line_number(workspace, fields, expected_error):
    workspace.write_file("sizes.yaml", build_sizes_yaml(fields))
    message = workspace.get_input_error("check", "--sizes", "sizes.yaml")
    assert message.startswith("nodemgr check: sizes.yaml:3: ") and expected_error in message


EXPONENTIAL_ALIASES = "x-0: &a0 [aaaaaaaa]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12))


@pytest.mark.parametrize("text, expected_error", [
    ("", ":1: there are no sizes"),
    ("# all gone\n", ":1: there are no sizes"),
    ("defaults: {idle: 1m}\nsizes:\n", ":1: there are no sizes"),
    ("sizes: []", ":1: there are no sizes"),
    ("sizes:\n  - name: S\n    cpus: 2\n", ":2: size 'S' needs 'memory'"),
    ("sizes:\n  - {name: S, cpus: 2, mem", ":3: not valid YAML"),
    ("sizes:\n  - {cpus: 2}\n", ":2: a size needs a 'name' or a 'catalog'"),
    ("sizes:\n\t- name: S\n", ":2: not valid YAML: found character that cannot start any token"),
    ("sizes:\n  - name:\xa0S\n    cpus: 2\n", "line 2 has a no-break space"),
    (b"sizes:\n  # caf\xe9 \n", ":2: invalid trailing UTF-8 octet; save the file as UTF-8"),
    (f"size: [{SMALL_SIZE}]", ":1: unknown key 'size'; did you mean 'sizes'?"),
    (f"defualts: &d {{max: 1}}\nsizes: [{SMALL_SIZE}]", "did you mean 'defaults'?"),
    (f"defaults: {{name: S}}\nsizes: [{SMALL_SIZE}]", ":1: name: cannot be a default"),
    (f"defaults:\n  idel: 1m\nsizes: [{SMALL_SIZE}]", ":2: unknown key 'idel'"),
    ("sizes: {S: {cpus: 2}}", ":1: sizes: must be a list, not a group of keys"),
    (f"sizes:\n- {SMALL_SIZE}\n- {SMALL_SIZE}", ":3: size 'S' is already given on line 2"),
    (f"sizes: [{SMALL_SIZE}]\nsizes: []", ":2: sizes: is already given on line 1"),
    (f"sizes: [{SMALL_SIZE}]\n---\nsizes: []", ":3: a second YAML document"),
    ("name,cpus\nS,2\n", "a catalog's name must end in .csv"),
    (EXPONENTIAL_ALIASES, "expand past the limit of 4096 KiB"),
    ("#" * 1100000, "is larger than the limit of 1024 KiB"),
    (f"sizes:\n- {SMALL_SIZE}\n- {{name: A, arch: arm64, cpus: 2, memory: 8GB, price: 1}}",
     ":3: 'A' is arm64 and 'S' is x86_64"),
], ids=lambda value: repr(value)[:30])
def test_check_rejects_invalid_sizes_file(workspace, text, expected_error):
    workspace.write_file("sizes.yaml", text)
    assert expected_error in workspace.get_input_error("check", "--sizes", "sizes.yaml")


def test_check_rejects_mixed_architectures_without_mixed_arch(workspace):
    sizes = (f"- {SMALL_SIZE}\n"
             "- {name: A, arch: aarch64, cpus: 2, memory: 8G, price: 1, partition: %s}")
    assert len(workspace.load_offers(sizes % "arm")) == 2
    mixed = workspace.load_offers(sizes % "cloud", "--set", "partitions.cloud.mixed_arch=true")
    assert "arm64" in mixed["A"]["features"]


def test_sizes_table_shows_usable_memory(workspace):
    workspace.write_file("sizes.yaml", build_sizes_yaml("gpus: t4:1"))
    table = workspace.get_stdout("sizes", "--sizes", "sizes.yaml")
    assert [line.split() for line in table.splitlines()] == [
        "SIZE CPUS MEMORY USABLE PRICE/H MIN MAX IDLE MORE".split(),
        "S 2 8GB 7782MB 0.10 0 - auto gpu:t4:1".split()]
