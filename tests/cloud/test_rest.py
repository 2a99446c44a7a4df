"""Requirements on the Compute Engine, Azure and OpenStack drivers beyond the conformance suite."""

import re

import pytest

from driver import OFFER, USER_DATA
from fake_azure_api import FakeAzureApi
from fake_cloud import UNLIMITED
from fake_gce_api import FakeGceApi
from fake_openstack_api import FakeOpenStackApi
from harness import wait_until
from machine_booter import format_nodemgr_conf
from test_conformance import parametrize_apis
from test_provider_options import SIZE_TEMPLATE, UNUSED_URL, read_examples

APIS = [FakeGceApi, FakeAzureApi, FakeOpenStackApi]
DRIVER_ROLLBACK_APIS = [FakeAzureApi, FakeOpenStackApi]


@pytest.fixture
def api(request, auto_close):
    return auto_close(request.param())


def send_create_request(driver, count, **fields):
    driver.send_request("create", count=count, token="first", zone=driver.api.zones[0],
                        user_data=USER_DATA, offer=OFFER | {"type": driver.api.machine_type},
                        options=driver.options, **fields)


@parametrize_apis(APIS)
def test_rest_driver_caches_token_until_expired_or_rejected(api, open_driver):
    driver = open_driver()
    driver.create_machines(3).assert_success()
    assert len(api.logins) == 1
    api.tokens.clear()
    driver.list_machines().assert_success()
    assert len(api.logins) == 2

    api.token_lifetime_s = 1
    short_token_driver = open_driver()
    wait_until(lambda: short_token_driver.list_machines().assert_success() and len(api.logins) > 3,
               "a new token", 30)


@parametrize_apis(APIS)
def test_rest_driver_redacts_token_from_error_message(api, driver):
    api.issue_token = lambda login: "token-never-valid"
    result = driver.list_machines()
    assert result.error == "auth" and "not a valid token" in result.message
    assert "never-valid" not in result.message


@parametrize_apis(APIS)
def test_rest_driver_preserves_long_offer_id_and_leaks_no_resource(api, driver):
    offer = "Big.Size_" + "x" * 70
    created_ids = driver.create_machines(offer={"id": offer}, disk=50 * 1024,
                                         boot_volume=True).assert_success().ids
    assert [machine["offer"] for machine in driver.list_machines().results] == [offer]
    driver.run_operation("destroy", created_ids).assert_success()
    assert not api.get_live_ids() and not api.get_leaked_resources()


@parametrize_apis(APIS)
def test_create_reports_error_and_deletes_machine_on_asynchronous_failure(api, driver):
    api.boot_failure = "SomethingNew", "The image is damaged."
    result = driver.create_machines(2)
    assert (result.error, result.results, api.get_live_ids()) == ("config", [], set())
    assert "The image is damaged." in result.message


@parametrize_apis(APIS)
def test_create_reports_quota_error_when_quota_covers_partial_batch(api, driver):
    api.set_faults(quota=2)
    result = driver.create_machines(3)
    assert (result.error, len(result.ids), result.ids) == ("quota", 2, api.get_live_ids())
    api.set_faults(quota=3)
    gang = driver.create_machines(2, token="gang", all_or_nothing=True)
    assert (gang.error, gang.results, api.get_live_ids()) == ("quota", [], result.ids)


@parametrize_apis(APIS)
@pytest.mark.parametrize("fault", ["throttled", "denied"])
def test_create_reports_unknown_outcome_on_polling_error(api, driver, fault):
    api.drop_reply_if_configured = lambda: api.set_faults(**{fault: UNLIMITED})
    assert driver.create_machines().error == "unknown"
    api.drop_reply_if_configured = lambda: None
    api.set_faults(**{fault: 0})
    assert driver.create_machines().assert_success().ids == api.get_live_ids()
    assert len(api.get_live_ids()) == 1


@parametrize_apis(APIS)
def test_rest_driver_keeps_loop_responsive_during_long_operation(api, driver):
    api.operations_blocked = True
    send_create_request(driver, 1, keep_listing=True)
    wait_until(lambda: api.polled_operations and api.count_listings() > 3,
               "listings during the operation", 30)
    api.operations_blocked = False
    assert driver.receive_result().assert_success().ids == api.get_live_ids()


@parametrize_apis(DRIVER_ROLLBACK_APIS)
def test_rollback_skips_machine_listed_by_helper(api, driver):
    """Rollback must skip a listed machine, which may have joined Slurm and started a job."""
    api.set_faults(capacity=1)
    api.operations_blocked = True
    send_create_request(driver, 2, all_or_nothing=True, keep_listing=True)
    wait_until(lambda: len(api.get_live_ids()) == 2, "both machines to be accepted", 30)
    initial_count = api.count_listings()
    wait_until(lambda: api.count_listings() > initial_count + 1,
               "a complete listing of both machines", 30)
    api.operations_blocked = False
    result = driver.receive_result()
    assert result.error == "capacity"
    assert result.ids == {machine.id for machine in api.cloud.get_running_machines()} != set()


@parametrize_apis(DRIVER_ROLLBACK_APIS)
def test_rollback_skips_machine_from_earlier_attempt(api, open_driver):
    api.set_faults(capacity=1, lost_replies=UNLIMITED)
    assert open_driver().create_machines(2, all_or_nothing=True).error == "unknown"
    api.set_faults(lost_replies=0)
    driver = open_driver()
    result = driver.create_machines(2, all_or_nothing=True)
    assert result.error == "capacity"
    assert result.ids == {machine.id for machine in api.cloud.get_running_machines()} != set()
    failed, = (machine for machine in driver.list_machines().results
               if machine["state"] == "failed")
    assert failed["no_capacity"] and api.error_messages["capacity"] in failed["message"]


@parametrize_apis(DRIVER_ROLLBACK_APIS)
def test_list_reports_halted_machine_as_stopping_until_stop_call(api, driver):
    id, = driver.create_machines().assert_success().ids
    api.cloud.machines[id].state = "halted"
    assert driver.get_states() == {id: "stopping"}
    driver.run_operation("stop", [id]).assert_success()
    assert driver.get_states() == {id: "stopped"}


@parametrize_apis(DRIVER_ROLLBACK_APIS)
def test_list_reports_machine_as_running_after_failed_update(api, driver):
    id, = driver.create_machines().assert_success().ids
    api.cloud.machines[id].reason = "VMExtensionProvisioningError", "An update failed."
    assert driver.get_states() == {id: "running"}


@parametrize_apis(DRIVER_ROLLBACK_APIS)
def test_create_rejects_oversized_user_data_before_request(api, driver):
    limit = {"azure": 65535, "openstack": 49149}[api.driver]
    result = driver.create_machines(user_data="#" * (limit + 1))
    assert result.error == "config" and "bootstrap" in result.message and not api.get_live_ids()
    driver.create_machines(user_data="#" * limit).assert_success()


@parametrize_apis([FakeGceApi, FakeAzureApi])
def test_start_reports_capacity_error_without_capacity(api, driver):
    created_ids = driver.create_machines().assert_success().ids
    driver.run_operation("stop", created_ids).assert_success()
    api.set_faults(exhausted_zones={api.zones[0]})
    result = driver.run_operation("start", created_ids)
    assert result.error == "capacity" and api.error_messages["capacity"] in result.message


@pytest.mark.parametrize("api_class, overrides, size, expected_error", [
    (FakeGceApi, {"project": "a/b"}, "", "project must be"),
    (FakeGceApi, {"region": "europe-west1-b"}, "", "region must be"),
    (FakeGceApi, {}, "zones: [europe-west10-a]", "zones must be the region's"),
    (FakeGceApi, {}, "tags: {Team: physics}", "become labels"),
    (FakeGceApi, {}, "accelerator: nvidia-tesla-t4", "accelerator needs gpus"),
    (FakeAzureApi, {"subscription": "Research"}, "", "not its name"),
    (FakeAzureApi, {"tenant": "t"}, "", "tenant needs client_secret_file"),
    (FakeAzureApi, {}, "image: debian", "PUBLISHER:OFFER:SKU:VERSION"),
    (FakeAzureApi, {}, "subnet: nodes", "subnet must be a resource id"),
    (FakeAzureApi, {}, "ssh_key: /root/.ssh/id_rsa.pub", "text of a public key"),
    (FakeAzureApi, {}, "zones: [westeurope-1]", "zones must be numbers"),
    (FakeOpenStackApi, {"clouds_file": "/etc/clouds.yaml"}, "", "needs cloud"),
    (FakeOpenStackApi, {}, "image: debian", "ids, not names"),
    (FakeOpenStackApi, {}, "boot_volume: true", "needs disk"),
    (FakeOpenStackApi, {}, "spot: true", "no spot"),
])
def test_config_loader_rejects_invalid_rest_option_with_source_location(
        run_sizes_command, api_class, overrides, size, expected_error):
    process = run_sizes_command(format_nodemgr_conf(
        {api_class.driver: api_class.build_options(UNUSED_URL) | overrides}), SIZE_TEMPLATE % size)
    assert process.returncode == 2 and expected_error in process.stderr
    assert re.search(r"sizes\.yaml:2" if size else r"nodemgr\.conf:\d+", process.stderr)


@pytest.mark.parametrize("api_class", APIS)
def test_config_loader_accepts_documented_rest_examples(run_sizes_command, tmp_path, api_class):
    (tmp_path / f"{api_class.driver}.csv").write_text(
        f"name,cpus,memory_mib,price\n{api_class.machine_type},2,8192,0.1\n")
    page = f"{api_class.driver}.md"
    process = run_sizes_command(read_examples(page, "libconfig")[0],
                                read_examples(page, "yaml")[-1])
    assert process.returncode == 0 and api_class.machine_type in process.stdout, process.stderr
