"""Types and functions shared by the benchmarks."""

import csv
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "slurm"))
from harness import NODEMGR, Sandbox, wait_until  # noqa: E402

__all__ = ["Figure", "Inputs", "Row", "Sandbox", "print_detail", "read_rows", "run_nodemgr",
           "wait_until", "write_rows"]

Row = dict[str, str]


@dataclass
class Inputs:
    data: Path
    ray_python: str
    build: Path

    def get_catalog_path(self, name: str) -> Path:
        return self.data / f"catalogs/{name}.csv"

    def get_queue_path(self, name: str) -> Path:
        return self.data / f"queues/{name}.csv"

    def get_trace_path(self, name: str) -> Path:
        return self.data / f"traces/{name}.csv"


@dataclass
class Figure:
    name: str
    value: float
    target: float
    at_least: bool = False

    @property
    def is_target_met(self) -> bool:
        return self.value >= self.target if self.at_least else self.value <= self.target

    def __str__(self) -> str:
        return (f"{'met   ' if self.is_target_met else 'MISSED'} {self.value:9.5g} "
                f"{'>=' if self.at_least else '<='} {self.target:<8.5g} {self.name}")


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, table: list[dict[str, Any]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)
    return path


def print_detail(text: str) -> None:
    print(" ", text, flush=True)


def run_nodemgr(*arguments: object) -> Any:
    return json.loads(subprocess.check_output([NODEMGR, *map(str, arguments), "--json"]))
