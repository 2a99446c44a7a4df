"""Checks that includes follow the order of the layers, and that the reconciler has no call cycle.

Run it from the top of the source tree, after .ci/build. docs/architecture.md describes the layers.
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# A file may include headers only from its own directory, from earlier directories in the same
# LAYERS list, and from any directory of shared/.
LAYERS = {
    "shared": ["base", "model", "protocol", "resources", "policy", "pack", "cluster", "plan",
               "submit", "step"],
    "plugin": ["slurm", "snapshot", "worker", "submit"],
    "helper": ["base", "http", "providers", "drivers", "config", "ledger", "api", "reconciler",
               "join", "site", "simulate", "sandbox", "daemon", "commands"],
}
RECONCILER = Path("helper/reconciler")
OBJECT_DIRECTORY = Path("build/obj")

Graph = dict[str, set[str]]


def read_includes(source: Path) -> list[Path]:
    return [Path(name) for name in re.findall(r'^#include "(.+)"', source.read_text(), re.M)]


def get_layer_index(path: Path) -> int | None:
    top, layer, *_ = *path.parts, ""
    return LAYERS[top].index(layer) if layer in LAYERS.get(top, []) else None


def is_include_allowed(source: Path, header: Path) -> bool:
    source_index, header_index = get_layer_index(source), get_layer_index(header)
    if source_index is None or header_index is None:
        return False
    if source.parts[0] != header.parts[0]:
        return header.parts[0] == "shared"
    return header_index <= source_index


def find_cycle_errors(graph: Graph, description: str) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter({key: value - {key} for key, value in graph.items()}).prepare()
    except graphlib.CycleError as error:
        yield f"{description}: {' -> '.join(reversed(error.args[1]))}"


def find_include_errors() -> Iterator[str]:
    directories: Graph = {}
    for source in sorted(path for top in LAYERS for path in Path(top).rglob("*.[ch]")):
        if get_layer_index(source) is None:
            yield f"{source}: its directory is not in LAYERS"
        for header in read_includes(source):
            directories.setdefault(str(source.parent), set()).add(str(header.parent))
            if not is_include_allowed(source, header):
                yield f"{source}: may not include {header}"
    yield from find_cycle_errors(directories, "include cycle between directories")


def read_symbols(source: Path, selection: str) -> set[str]:
    command = ["nm", "--extern-only", "--format=just-symbols", selection,
               str(OBJECT_DIRECTORY / source.with_suffix(".o"))]
    return set(subprocess.check_output(command, text=True).split())


def find_call_cycle_errors() -> Iterator[str]:
    sources = sorted(RECONCILER.glob("*.c"))
    definitions = {symbol: source.name for source in sources
                   for symbol in read_symbols(source, "--defined-only")}
    calls = {source.name: {definitions[symbol]
                           for symbol in read_symbols(source, "--undefined-only")
                           if symbol in definitions} for source in sources}
    yield from find_cycle_errors(calls, f"call cycle in {RECONCILER}")


def main() -> int:
    errors = [*find_include_errors(), *find_call_cycle_errors()]
    for error in errors:
        print(error)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
