"""Tests the exec driver against docs/exec.md, including programs that violate the contract."""

import json
from pathlib import Path

import pytest

from driver import USER_DATA
from fake_exec_api import FakeExecApi
from harness import wait_until

CLUSTER_TAGS = {"nodemgr-cluster": "ours"}


@pytest.fixture
def api(auto_close):
    return auto_close(FakeExecApi())


@pytest.fixture
def write_program(tmp_path):
    def write_script(lines, mode=0o755):
        path = tmp_path / "a program; $HOME"
        path.write_text(f"#!/bin/sh\ncd {tmp_path}\n{lines}\n")
        path.chmod(mode)
        return str(path)

    return write_script


def build_echo_command(machine):
    return f"echo '{json.dumps({'machines': [machine]})}'"


def has_exited(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


def test_exec_create_passes_all_fields_to_program(api, open_driver):
    open_driver(settings={"project": "p"}).create_machines(
        2, all_or_nothing=True, offer={"spot": True, "disk_mib": 1024}, image="debian",
        details={"rack": "7"}, tags={"team": "x"}).assert_success()
    assert api.inputs["create"] == {
        "version": 1, "settings": {"project": "p"}, "token": "first", "count": 2,
        "all_or_nothing": True, "size": "small", "type": "m6i.large", "zone": "zone-a",
        "spot": True, "cpus": 2, "memory_mib": 8192, "disk_mib": 1024, "image": "debian",
        "details": {"rack": "7"}, "user_data": USER_DATA,
        "tags": CLUSTER_TAGS | {"team": "x", "nodemgr-token": "first", "nodemgr-offer": "small",
                                "nodemgr-digest": "d1", "nodemgr-prefix": "nm",
                                "nodemgr-price": "96000"}}


@pytest.mark.parametrize("lines, expected_error", [
    ("echo no route to the rack >&2; exit 7", "code 7: no route to the rack"),
    ("""echo '{"machines": []}'; exit 1""", "code 1"),
    ("kill -9 $$", "signal 9"),
    ("true", 'with a list "machines"'),
    ("""echo '{"machines": []} {"machines": []}'""", 'with a list "machines"'),
    ("""echo '{"machines": {}}'""", 'with a list "machines"'),
    ("""echo '{"machines": [], "next": "again"}'""", "does not terminate"),
    ("""echo '{"error": "disk failure"}'""", "disk failure"),
    (build_echo_command({"id": "a", "state": "running"}), 'no "tags"'),
    (build_echo_command({"id": "a", "state": "ACTIVE", "tags": CLUSTER_TAGS}), "machine.state"),
    (build_echo_command({"id": "Node_1", "tags": CLUSTER_TAGS}), 'not "Node_1"'),
    (build_echo_command({"id": "a", "address": "10.0.0.1 login", "tags": CLUSTER_TAGS}),
     "not an IP address"),
    ("head -c 70000000 /dev/zero; sleep 60", "more than 64 MiB"),
])
def test_exec_list_rejects_invalid_output(open_driver, write_program, lines, expected_error):
    result = open_driver(list=write_program(lines)).list_machines()
    assert (result.error, result.results) == ("unknown", [])
    assert "list program" in result.message or "id must be" in result.message
    assert expected_error in result.message


def test_exec_kills_program_and_children_on_timeout(open_driver, write_program, tmp_path):
    result = open_driver(create=write_program("sleep 600 & echo $! >child; wait"),
                         timeout=1).create_machines()
    assert result.error == "unknown" and "timed out" in result.message
    assert result.ticks >= 3
    wait_until(lambda: has_exited(int((tmp_path / "child").read_text())), "the child to exit", 10)


def test_exec_succeeds_when_program_ignores_stdin_or_leaves_stdout_open(open_driver, write_program):
    machine = {"id": "a", "tags": CLUSTER_TAGS | {"nodemgr-token": "first"}}
    driver = open_driver(create=write_program("sleep 2 &\n" + build_echo_command(machine)),
                         timeout=1.5)
    assert driver.create_machines(user_data="#" * 10**6).assert_success().ids == {"a"}


def test_exec_rejects_world_writable_program(open_driver, write_program, tmp_path):
    result = open_driver(list=write_program("touch ran", 0o777)).list_machines()
    assert result.error == "config" and "chmod o-w" in result.message
    assert not (tmp_path / "ran").exists()


def test_exec_create_reports_unknown_outcome_when_rollback_fails(api, open_driver, write_program):
    api.set_faults(capacity=1)
    result = open_driver(destroy=write_program("exit 1")).create_machines(2, all_or_nothing=True)
    assert result.error == "unknown"


def test_exec_create_returns_earlier_partial_launch_when_repeated(api, driver):
    api.set_faults(capacity=1, lost_replies=1)
    assert driver.create_machines(2, all_or_nothing=True).error == "unknown"
    result = driver.create_machines(2, all_or_nothing=True)
    assert result.error == "capacity" and result.ids == api.get_live_ids() != set()


def test_exec_create_keeps_unlisted_partial_launch_when_repeated(api, driver):
    api.set_faults(capacity=1, lost_replies=1, late_listings=True)
    assert driver.create_machines(2, all_or_nothing=True).error == "unknown"
    result = driver.create_machines(2, all_or_nothing=True, is_repeat=True)
    assert result.error == "capacity" and result.ids == api.get_live_ids() != set()


def test_rollback_skips_machine_listed_during_create(open_driver, write_program, tmp_path):
    """Rollback must skip a listed machine, which may have joined Slurm and started a job. The
    create program waits for two listings to start, which guarantees that the first listing has
    completed."""
    echo_command = build_echo_command({"id": "a",
                                       "tags": CLUSTER_TAGS | {"nodemgr-token": "first"}})
    program_path = write_program(f"""case $1 in
        create) : >seen; until [ $(wc -l <seen) -ge 2 ]; do sleep 0.05; done; {echo_command};;
        list) if [ -e seen ]; then echo >>seen; {echo_command}; else echo '{{"machines": []}}'; fi;;
        destroy) touch destroyed;;
        esac""")
    driver = open_driver(create=program_path, list=program_path, destroy=program_path)
    result = driver.create_machines(2, all_or_nothing=True, keep_listing=True)
    assert (result.error, result.ids) == ("capacity", {"a"})
    assert not (tmp_path / "destroyed").exists()


def test_exec_returns_types_and_spot_prices_from_catalog_program(open_driver, write_program):
    assert open_driver().run_operation("spot_prices", ["big"]).assert_success().results == []
    types = [{"name": "big", "cpus": 8, "memory_mib": 32768, "price": 0.36, "spot_price": "0.1"}]
    driver = open_driver(catalog=write_program(f"echo '{json.dumps({'types': types})}'"))
    for operation in ("catalog", "spot_prices"):
        assert driver.run_operation(operation, ["big"]).assert_success().results == [
            types[0] | {"price": 360000, "spot_price": 100000}]
