"""Tests of catalogs: row selection, SkyPilot's format, and the CSV dialects of spreadsheets."""

import csv
import io

import pytest
from cli_workspace import CATALOG

HEADER, *ROWS = CATALOG.splitlines()
X86_TYPES = "c6i.large c6i.2xlarge m6i.2xlarge r6i.4xlarge g5.2xlarge g6.12xlarge"

SKYPILOT_CATALOG = """\
InstanceType,vCPUs,MemoryGiB,AcceleratorName,AcceleratorCount,GpuInfo,Region,AvailabilityZone,\
Price,SpotPrice
plain-4,4.0,15.5,,,,north,north-a,0.20,0.05
plain-4,4.0,15.5,,,,north,north-b,0.20,0.07
plain-4,4.0,15.5,,,,south,south-a,0.30,0.02
card-1,8.0,32.0,A10G,1.0,"{'Gpus': [{'Name': 'A10G', 'Count': 1}]}",north,north-a,1.2,
a2-highgpu-2g,24.0,170.0,,,,north,north-a,1.5,0.5
g2-standard-4,4.0,16.0,,,,north,north-a,0.1,0.1
t2a-standard-4,4.0,16.0,,,,north,north-a,0.15,0.1
,,,A100,1,,north,north-a,3.0,1.0
,,,A100,2,,north,north-a,6.0,2.0
"""


def build_catalog_entry(fields=""):
    return f"sizes:\n  - {{catalog: catalog.csv, {fields}}}\n"


def get_prices(offers):
    return {offer_id: offer["price"] for offer_id, offer in offers.items()}


@pytest.mark.parametrize("fields, expected_types", [
    ("", X86_TYPES),
    ("match: 'c6i.*'", "c6i.large c6i.2xlarge"),
    ("match: ['[mr]6i.*', g5*], exclude: r*", "m6i.2xlarge g5.2xlarge"),
    ("cpus: 16+", "r6i.4xlarge g6.12xlarge"),
    ("cpus: 2", "c6i.large"),
    ("cpus: 2-8, gpus: 0", "c6i.large c6i.2xlarge m6i.2xlarge"),
    ("memory: 128GB+", "r6i.4xlarge g6.12xlarge"),
    ("memory: 4GB-16GB", "c6i.large c6i.2xlarge"),
    ("memory: 8x", "r6i.4xlarge"),
    ("memory: 4x, cpus: 8", "m6i.2xlarge g5.2xlarge"),
    ("gpus: 1+", "g5.2xlarge g6.12xlarge"),
    ("gpus: [A10G, l4:8]", "g5.2xlarge"),
    ("arch: arm64", "m7g.large"),
    ("match: m7g*", "m7g.large"),
])
def test_catalog_selector_returns_rows_matching_each_filter(workspace, fields, expected_types):
    assert list(workspace.load_offers(build_catalog_entry(fields))) == expected_types.split()


def test_catalog_loader_sets_offer_resources_from_row(workspace):
    offer = workspace.load_offers(build_catalog_entry())["g5.2xlarge"]
    assert [offer[key] for key in ("cpus", "usable_mib", "disk_mib", "gres", "price")] == [
        8, 31129, 450000, "gpu:a10g:1", 1.212]


def test_sizes_loader_ranks_spot_first_when_ordered_lists_it_first(workspace):
    offers = workspace.load_offers(
        build_catalog_entry("cpus: 8, gpus: 0, ordered: [{spot: true}, {spot: false}]"))
    assert [(offer_id, offer["rank"], offer["price"]) for offer_id, offer in offers.items()] == [
        ("c6i.2xlarge.spot", 1, 0.12), ("c6i.2xlarge", 2, 0.34), ("m6i.2xlarge", 2, 0.384)]


def test_sizes_loader_groups_rows_into_one_size_for_named_entry(workspace):
    offers = workspace.load_offers(build_catalog_entry("name: gpu, gpus: 1+, min: 1, max: 4"))
    assert {offer_id: (offer["name"], offer["type"]) for offer_id, offer in offers.items()} == {
        "gpu.g5.2xlarge": ("gpu", "g5.2xlarge"), "gpu.g6.12xlarge": ("gpu", "g6.12xlarge")}


@pytest.mark.parametrize("order", [1, -1])
def test_sizes_loader_prefers_inline_size_to_catalog_row_in_any_order(workspace, order):
    entries = ["- {name: c6i.large, cpus: 2, memory: 4GB, price: 0.01}\n",
               "- {catalog: catalog.csv, match: c6i.*}\n"]
    offers = workspace.load_offers("".join(entries[::order]))
    assert get_prices(offers) == {"c6i.large": 0.01, "c6i.2xlarge": 0.34}


def test_sizes_loader_uses_first_entry_when_several_match_row(workspace):
    offers = workspace.load_offers(build_catalog_entry("match: c6i.large, min: 1") + """\
  - {name: c6i.2xlarge, cpus: 8, memory: 16GB, price: 0.01}
  - {catalog: catalog.csv, match: c6i.*, max: 5}
  - {catalog: catalog.csv, match: c6i.*, spot: true}
""")
    assert [(offer_id, offer["min"], offer["max"], offer["price"])
            for offer_id, offer in offers.items()] == [
        ("c6i.large", 1, None, 0.085), ("c6i.large.spot", 1, None, 0.03),
        ("c6i.2xlarge", 0, None, 0.01)]


def test_check_reports_count_of_excluded_catalog_rows(workspace):
    workspace.write_file("catalog.csv", CATALOG + """\
t3.large,2,8192,,0,,x86_64,0.08,
half,0.5,2048,,0,,x86_64,0.01,
slice,6,22528,,0.125,l4,x86_64,0.5,
unpriced,2,8192,,0,,x86_64,,
zero,2,8192,,0,,x86_64,0,
""")
    assert workspace.get_json_output("check", "--sizes", "catalog.csv")["notes"] == [
        "catalog.csv: selected 6 types; excluded 2 burstable or sharing a core, 1 sharing a GPU, "
        "2 without a price, 1 of another architecture"]


def test_catalog_loader_uses_regional_price_with_gpus_for_skypilot_csv(workspace):
    workspace.write_file("catalog.csv", SKYPILOT_CATALOG)
    offers = workspace.load_offers(build_catalog_entry("region: north"))
    assert get_prices(offers) == {"plain-4": 0.2, "card-1": 1.2, "a2-highgpu-2g": 7.5}
    assert [offer["gres"] for offer in offers.values()] == ["", "gpu:a10g:1", "gpu:a100:2"]
    assert offers["plain-4"]["memory_mib"] == 15872
    assert get_prices(workspace.load_offers(build_catalog_entry("region: north, spot: true"))) == {
        "plain-4.spot": 0.07, "a2-highgpu-2g.spot": 2.5}
    offers = workspace.load_offers(build_catalog_entry(), "--set", "providers.local.region=south")
    assert get_prices(offers) == {"plain-4": 0.3}
    arguments = ["check", "--sizes", "catalog.csv"]
    assert "choose from north, south" in workspace.get_input_error(*arguments)
    assert "did you mean 'south'?" in workspace.get_input_error(
        *arguments, "--set", "defaults.region=soutj")


def rewrite_catalog(transform_row=lambda row: row, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(map(transform_row, csv.reader(CATALOG.splitlines())))
    return output.getvalue()


def map_numeric_cells(format_cell):
    return lambda row: [format_cell(cell) if cell[:1].isdigit() else cell for cell in row]


def add_thousands_separators(cell):
    return f"{float(cell):,}".removesuffix(".0")


CATALOG_VARIANTS = {
    "bom": CATALOG.encode("utf-8-sig"),
    "bom and quotes": rewrite_catalog(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "cr": CATALOG.replace("\n", "\r"),
    "tabs": rewrite_catalog(delimiter="\t"),
    "bars": rewrite_catalog(delimiter="|"),
    "decimal commas": rewrite_catalog(map_numeric_cells(lambda cell: cell.replace(".", ",")),
                                      delimiter=";"),
    "thousands": rewrite_catalog(map_numeric_cells(add_thousands_separators)),
    "german": rewrite_catalog(
        map_numeric_cells(lambda cell: add_thousands_separators(cell).translate({44: 46, 46: 44})),
        delimiter=";"),
    "currency": CATALOG.replace("x86_64,", "x86_64,$"),
    "reversed": rewrite_catalog(lambda row: row[::-1]),
    "titles": f'Prices, "July"\n\n{HEADER.upper().replace("_", " ")}\n' + "\n".join(ROWS),
    "gaps": CATALOG.replace("\n", "\n\n,,,,\n# note\n"),
    "spaces": CATALOG.replace(",", " , "),
    "joined": CATALOG + CATALOG,
    "total": CATALOG + "Total,92,421888,,,,,7.7122,\n",
    "latin-1 notes": rewrite_catalog(
        lambda row: [*row, "notes" if "name" in row else "caf\xe9,\nbar"]).encode("latin-1"),
}


@pytest.mark.parametrize("variant", CATALOG_VARIANTS)
def test_catalog_loader_builds_identical_offers_for_each_csv_dialect(workspace, variant):
    expected_offers = workspace.load_offers(build_catalog_entry())
    workspace.write_file("catalog.csv", CATALOG_VARIANTS[variant])
    assert workspace.load_offers(build_catalog_entry()) == expected_offers


@pytest.mark.parametrize("text, expected_error", [
    ("", ":1: found no header row with the columns name, cpus, price"),
    (HEADER, ":1: no machine type follows the header"),
    (CATALOG.encode("utf-16"), ":1: is binary or UTF-16"),
    ("name,cpus,price\na,2,1\n", ":1: the header has no column 'memory_mib' or 'memory_gib'"),
    ("name,cpus,memory_mib\na,2,1\n", ":1: the header has no column 'price'"),
    (CATALOG.replace("gpus", "gpu"), ":1: unknown column 'gpu'; did you mean 'gpus'?"),
    (CATALOG.replace("spot_price", "Price"), ":1: duplicate column 'price'"),
    (CATALOG + "a,2,40", ":9: the header has 9 cells and this row 3"),
    (CATALOG + "a,2,4096,,0,,x86_64,0.0", ":9: the header has 9 cells and this row 8"),
    (CATALOG + "a,2,4096,,0,,x86_64,0,085,0,03\n", "is there an unquoted separator"),
    (CATALOG + 'a,2,"4096\nb,2,4096\n', ":9: unterminated quoted field"),
    (CATALOG + 'a"b,2,4096\n', ":9: unexpected quote character"),
    (CATALOG + "a,two,4096,,,,,1,\n", ":9: cpus: 'two' is not a number"),
    (CATALOG + "a,2,4096,,,,,-1,\n", ":9: price: '-1' is negative"),
    (CATALOG + "a,2,4096,,,,,inf,\n", ":9: price: 'inf' is not a number"),
    (CATALOG + 'a,2,4096,,,,,"0,5",\n',
     ":9: price: '0,5' does not match the file's decimal mark '.'"),
    (CATALOG + "a,9999999,4096,,,,,1,\n", ":9: cpus: '9999999' exceeds the supported maximum"),
    (CATALOG + ",2,4096,,,,,1,\n", ":9: name: is blank"),
    (CATALOG + "a;reboot,2,4096,,,,,1,\n", ":9: name: 'a;reboot' is not a valid name"),
    (CATALOG + "a,2,4096,,,,mips,1,\n", ":9: arch: 'mips' is neither x86_64 nor arm64"),
    (CATALOG + "c6i.large,2,4096,,,,,1,\n", ":9: 'c6i.large' is already on line 2"),
    ("name;cpus;memory_mib;price\na;2;4096;1,212\n", ":2: price: '1,212' has an ambiguous"),
    ("name;cpus;memory_mib;price\na;2;4.096;1\n", ":2: memory_mib: '4.096' has an ambiguous"),
], ids=lambda value: repr(value)[-25:])
def test_check_rejects_invalid_catalog_file(workspace, text, expected_error):
    workspace.write_file("catalog.csv", text)
    message = workspace.get_input_error("check", "--sizes", "catalog.csv")
    assert message.startswith("nodemgr check: catalog.csv:") and expected_error in message


@pytest.mark.parametrize("text, expected_error", [
    (build_catalog_entry("match: '^c6i.+'"),
     "no row matches this entry; 'match' takes shell patterns"),
    (build_catalog_entry("match: m6i*, spot: true"),
     "every matching row is excluded: 1 without a spot price"),
    (build_catalog_entry("cpus: 8-2"), "the range '8-2' has a minimum above its maximum"),
    (build_catalog_entry("memory: 32+"), "memory: '32' has no unit"),
    (build_catalog_entry("price: 1"), "price: comes from the catalog"),
    (build_catalog_entry("min: 1"), "min: 1 would apply to each of 6 types"),
    (build_catalog_entry("ordered: [{match: c*}, {match: m*}]"), "so give the entry a 'name'"),
    (build_catalog_entry().replace("catalog.csv", "gone.csv"),
     "gone.csv: cannot be read: No such file"),
])
def test_check_rejects_invalid_catalog_entry(workspace, text, expected_error):
    workspace.write_file("sizes.yaml", text)
    message = workspace.get_input_error("check", "--sizes", "sizes.yaml")
    assert "sizes.yaml:2: " in message and expected_error in message
