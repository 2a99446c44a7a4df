"""Tests the nodemgr-helper process: configuration reloads, socket, ledger lock and DNS records."""

import contextlib
import json
import pwd
import subprocess

import pytest
from harness import SIZES, assert_stays_true, wait_until
from standalone_helper import CONFIG, Site

EXTRA_SIZE = "  - {name: XL, cpus: 64, memory: 256GB, price: 3}\n"


@pytest.fixture
def site():
    with contextlib.closing(Site()) as files:
        yield files


def list_sizes(helper):
    return [offer["size"] for offer in helper.send_request("sync")["settings"]["offers"]]


def test_helper_stays_passive_until_first_sync(site):
    helper = site.start_helper()
    assert "active" not in helper.get_status()
    assert "passive" in helper.send_request("pause")["error"]
    assert not (site.directory / "state").exists()
    helper.send_request("sync")
    assert helper.get_status()["active"]


def test_helper_reloads_and_notifies_watchers_on_config_edit(site):
    helper = site.start_helper()
    helper.run_pass()
    watch = helper.connect()
    watch.send_request("watch")
    site.write_file("sizes.yaml", SIZES + EXTRA_SIZE)
    while "XL" not in list_sizes(helper):
        watch.receive_response()
    (site.directory / "sizes.yaml").write_text(SIZES)
    while "XL" in list_sizes(helper):
        watch.receive_response()


@pytest.mark.parametrize("name, text, expected_error", [
    ("sizes.yaml", SIZES + "  - {name: XL, cpu: 64}\n", "sizes.yaml:8"),
    ("nodemgr.conf", "state_dir = ;\n", "nodemgr.conf:1"),
], ids=["sizes", "conf"])
def test_helper_keeps_last_valid_config_after_invalid_edit(site, name, text, expected_error):
    helper = site.start_helper()
    valid_sizes, valid_contents = list_sizes(helper), (site.directory / name).read_text()
    helper.launch_instances()
    site.write_file(name, text)
    wait_until(lambda: expected_error in helper.get_status().get("config_error", ""),
               "the error to show")
    helper.kill()

    helper = site.start_helper()
    assert list_sizes(helper) == valid_sizes
    assert len(helper.launch_instances()) == 2
    assert expected_error in helper.get_status()["problems"][0]
    site.write_file(name, valid_contents)
    wait_until(lambda: "problems" not in helper.get_status(), "the error to clear")


@pytest.mark.parametrize("break_hook, expected_error", [
    (lambda hook: hook.unlink(), "No such file"),
    (lambda hook: hook.chmod(0o777), "world-writable"),
], ids=["removed", "writable"])
def test_helper_deletes_instances_when_dns_hook_is_unusable(site, break_hook, expected_error):
    hook = site.write_file("hook", f"#!/bin/sh\ncat >{site.directory}/zone\n")
    hook.chmod(0o755)
    site.write_file("nodemgr.conf", CONFIG + 'dns_hook = "hook";\n')
    helper = site.start_helper()
    helper.launch_instances()
    wait_until((site.directory / "zone").exists, "the hook to run")
    helper.kill()
    break_hook(hook)

    helper = site.start_helper()
    wait_until(lambda: helper.release_all_instances() or not site.list_machines(),
               "the instance to be destroyed")
    config_problem, dns_problem = helper.get_status()["problems"]
    assert "the last valid one is active" in config_problem and expected_error in config_problem
    assert "dns_hook" in dns_problem and expected_error in dns_problem


def test_helper_waits_for_first_valid_config(site):
    (site.directory / "nodemgr.conf").unlink()
    helper = site.start_helper()
    assert "none is active" in helper.get_status()["problems"][0]
    assert "nodemgr.conf" in helper.send_request("sync")["error"]
    site.write_file("nodemgr.conf", CONFIG)
    wait_until(lambda: "fleet" in helper.send_request("sync"), "the new file to be read")


def test_helper_requires_root_or_slurm_user_for_privileged_request(site):
    helper = site.start_helper()
    assert "fleet" in helper.send_request("sync", "daemon")
    for name in "sync orders watch hold release pause resume keep retire wind_down".split():
        assert "only root and slurm_user (daemon)" in helper.send_request(name, "nobody")["error"]
    assert "error" not in helper.send_request("pause", "daemon")


@pytest.mark.parametrize("request_name, response_key", [
    ("sync", "fleet"), ("status", "status"), ("settings", "settings"), ("events", "history"),
    ("stays", "history"), ("cost", "bill"), ("pause", "message"),
])
def test_helper_returns_response_key_for_version_1_request(site, request_name, response_key):
    helper = site.start_helper()
    helper.send_request("sync")
    assert response_key in helper.send_request(request_name, query={"job": "1"})


def test_sync_omits_settings_with_current_digest(site):
    helper = site.start_helper()
    digest = helper.send_request("sync")["settings"]["number"]
    assert "settings" not in helper.send_request("sync", settings_number=digest)


def test_helper_filters_by_client_uid_with_private_data(site):
    helper = site.start_helper()
    waiting = [{"reason": "node_cap", "uid": uid, "count": 1, "jobs": [job]}
               for job, uid in (("1", 0), ("2", pwd.getpwnam("nobody").pw_uid))]
    helper.run_pass({"private_jobs": True, "waiting": waiting})
    assert [item["jobs"] for item in helper.get_status("nobody", jobs=True)["waiting"]] == [["2"]]
    assert len(helper.get_status("daemon", jobs=True)["waiting"]) == 2


@pytest.mark.parametrize("line, expected_error", [
    (b"", "one JSON object"),
    (b"[1]", "one JSON object"),
    (b"[" * 5000, "one JSON object"),
    (b'{"version": 99, "ask": "status"}', "message version 99"),
    (b'{"version": 1}', "unknown request"),
    (b'{"version": 1, "ask": "orders"}', "orders is not a JSON object"),
    (b'{"version": 1, "ask": "status", "query": {"nodes": 7}}', "query.nodes"),
    (b'{"version": 1, "ask": "hold", "hold": {"name": "a b"}}', "a hold's name"),
    (b'{"version": 1, "ask": "hold", "hold": {"name": "a"}}', "bundles"),
    (b'{"version": 1, "ask": "retire"}', "no node named"),
], ids=range(10))
def test_helper_returns_error_for_invalid_request(site, line, expected_error):
    connection = site.start_helper().connect()
    connection.send_request("sync")
    connection.socket.sendall(line + b"\n")
    assert expected_error in connection.receive_response()["error"]
    assert "status" in connection.send_request("status")


def test_helper_serves_requests_despite_slow_and_flooding_clients(site):
    helper = site.start_helper()
    helper.launch_instances(200)
    request = json.dumps({"version": 1, "ask": "status", "query": {"nodes": True}}) + "\n"
    clients = [helper.connect("nobody") for _ in range(40)]
    for client, text in zip(clients, [request * 500, request[:9], "x" * 100000] * 14):
        with contextlib.suppress(ConnectionError):
            client.socket.sendall(text.encode())
    assert len(helper.launch_instances()) == 201
    assert helper.get_status("bin")["created"] == 201
    with pytest.raises((ConnectionError, json.JSONDecodeError)):
        clients[2].send_request("status")


def test_helper_fails_to_start_when_socket_is_in_use(site):
    helper = site.start_helper()
    second = subprocess.run(helper.argv, env=helper.env, capture_output=True, text=True, timeout=30)
    assert second.returncode == 1
    assert "another nodemgr-helper" in second.stderr
    assert helper.get_status()


def test_backup_helper_takes_over_ledger_after_timeout(site):
    primary, backup = site.start_helper(), site.start_helper(name="backup")
    fleet = primary.launch_instances(2)
    assert "another nodemgr-helper" in backup.send_request("sync")["error"]
    assert "cannot become active" in backup.get_status()["problems"][0]
    wait_until(lambda: "fleet" in backup.send_request("sync"), "the takeover")
    assert [item["name"] for item in backup.get_instances()] == [item["name"] for item in fleet]
    assert "active" not in primary.get_status()
    backup.release_all_instances()
    wait_until(lambda: not site.list_machines(), "the backup to destroy the primary's instances")


def test_helper_loads_late_mounted_ledger_without_overwriting_it(site):
    state = site.directory / "state"
    helper = site.start_helper()
    helper.launch_instances()
    helper.send_request("pause", query={"reason": "audit"})
    helper.kill()
    state.rename(site.directory / "unmounted")

    helper = site.start_helper()
    wait_until(helper.get_instances, "a new ledger to adopt the instance")
    state.rename(site.directory / "mount_point")
    (site.directory / "unmounted").rename(state)
    helper.send_request("resume")
    wait_until(lambda: "audit" in helper.send_request("sync")["fleet"].get("paused", ""),
               "the pause")
    assert len(helper.get_instances()) == 1


def test_hosts_file_update_preserves_site_lines(site):
    site_lines = "127.0.0.1 localhost\n\n# the login node\n10.1.1.1 login"
    hosts = site.write_file("hosts", site_lines)
    helper = site.start_helper(f"hosts_file={hosts}")
    node, = helper.launch_instances()
    line = f"{node['address']} {node['name']} # nodemgr test\n"
    wait_until(lambda: hosts.read_text() == f"{site_lines}\n{line}", "the name to be added")
    helper.release_all_instances()
    wait_until(lambda: hosts.read_text() == f"{site_lines}\n", "the name to be removed")


def test_helper_reports_dns_pending_until_hook_succeeds(site):
    hook = site.write_file(
        "hook", f"#!/bin/sh\ncd {site.directory}\ntest -e open && exec cat >zone\n"
                "echo the name server is down >&2\nexit 1\n")
    hook.chmod(0o755)
    helper = site.start_helper(f"dns_hook={hook}")
    node, = helper.launch_instances()
    wait_until(lambda: "name server is down" in str(helper.get_status().get("problems")),
               "the error")
    assert_stays_true(lambda: helper.get_instances()[0].get("unpublished"), 1)
    site.write_file("open", "")
    wait_until(lambda: "unpublished" not in helper.get_instances()[0], "the retry")
    assert (site.directory / "zone").read_text() == f"{node['address']} {node['name']}\n"
