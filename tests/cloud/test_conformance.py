"""Checks every driver against the contract in helper/providers/provider.h."""

import ipaddress
import re

import pytest

from driver import USER_DATA
from fake_azure_api import FakeAzureApi
from fake_cloud import UNLIMITED
from fake_ec2_api import FakeEc2Api
from fake_exec_api import FakeExecApi
from fake_gce_api import FakeGceApi
from fake_openstack_api import FakeOpenStackApi
from harness import wait_until
from local_api import LocalApi

PAGED_APIS = [FakeEc2Api, FakeExecApi, FakeGceApi, FakeAzureApi, FakeOpenStackApi]
APIS = PAGED_APIS + [LocalApi]  # The local provider has no pagination and no filters.


def parametrize_apis(apis):
    return pytest.mark.parametrize("api", indirect=True, argvalues=[
        pytest.param(api_class, id=api_class.driver,
                     marks=pytest.mark.xdist_group(api_class.driver))
        for api_class in apis])


@pytest.fixture(scope="module")
def plain_sandbox():
    sandbox = LocalApi.start_sandbox()
    yield sandbox
    sandbox.close()


@pytest.fixture
def api(request, auto_close):
    arguments = [request.getfixturevalue("plain_sandbox")] if request.param is LocalApi else []
    return auto_close(request.param(*arguments))


def wait_for_states(driver, ids, state):
    wait_until(lambda: driver.get_states() == dict.fromkeys(ids, state), f"{ids} to be {state}", 30)


def destroy_all_machines(driver, api, ids):
    driver.run_operation("destroy", ids).assert_success()
    wait_until(lambda: not driver.get_states() and not api.get_live_ids(),
               "the machines to be destroyed", 30)


@parametrize_apis(APIS)
def test_driver_lists_created_machines_until_destroyed(api, driver):
    assert driver.list_machines().assert_success().results == []
    created_ids = driver.create_machines(3, zone=api.zones[1]).assert_success().ids
    assert len(created_ids) == 3 and created_ids == api.get_live_ids()
    wait_for_states(driver, created_ids, "running")
    listed = driver.list_machines().results
    for machine in listed:
        assert re.fullmatch("[a-z0-9-]+", machine["id"])
        assert [machine[key] for key in ("token", "offer", "digest", "prefix", "zone")] == [
            "first", "small", "d1", "nm", api.zones[1]]
        assert machine["price"] == 96000
        assert api.get_user_data(machine["id"]) == USER_DATA
    assert len({ipaddress.ip_address(machine["address"]) for machine in listed}) == 3

    first_id = min(created_ids)
    driver.run_operation("destroy", [first_id]).assert_success()
    wait_for_states(driver, created_ids - {first_id}, "running")
    destroy_all_machines(driver, api, created_ids | {"i-0123456789abcdef0"})
    driver.run_operation("destroy", created_ids).assert_success()
    new_ids = driver.create_machines(token="second").assert_success().ids
    assert not created_ids & new_ids, "an id was reused"


@parametrize_apis(APIS)
def test_driver_succeeds_on_repeated_stop_start_and_destroy(api, driver):
    created_ids = driver.create_machines(2).assert_success().ids
    for operation, state in [("stop", "stopped"), ("stop", "stopped"), ("start", "running"),
                             ("start", "running"), ("stop", "stopped")]:
        driver.run_operation(operation, created_ids).assert_success()
        wait_for_states(driver, created_ids, state)
    destroy_all_machines(driver, api, created_ids)


@parametrize_apis(APIS)
@pytest.mark.parametrize("fault, value, error_class", [
    ("capacity", 0, "capacity"), ("quota", 0, "quota"), ("throttled", UNLIMITED, "throttled"),
    ("denied", UNLIMITED, "auth")])
def test_create_reports_error_class_and_api_message_on_rejection(
        api, driver, fault, value, error_class):
    api.set_faults(**{fault: value})
    result = driver.create_machines(2)
    assert (result.error, result.results) == (error_class, [])
    assert api.error_messages[error_class] in result.message
    api.set_faults(**{fault: UNLIMITED - value})
    wait_until(lambda: not api.get_live_ids(), "the rejected create's machines to be destroyed", 30)
    assert len(driver.create_machines(2, token="second").assert_success().ids) == 2


@parametrize_apis(APIS)
def test_create_adds_no_machine_when_repeated_by_another_process(api, driver, open_driver):
    created_ids = driver.create_machines(2).assert_success().ids
    assert driver.create_machines(2).assert_success().ids == created_ids
    assert open_driver().create_machines(2).assert_success().ids == created_ids
    result = open_driver().create_machines(2, user_data=USER_DATA + "# edited\n")
    assert result.assert_success().ids == created_ids
    assert api.get_live_ids() == created_ids


@parametrize_apis(APIS)
@pytest.mark.parametrize("lost_reply_count", [1, UNLIMITED])
def test_create_avoids_rejection_and_duplicate_after_lost_reply(api, open_driver, lost_reply_count):
    api.set_faults(lost_replies=lost_reply_count, late_listings=True)
    result = open_driver().create_machines(2)
    assert result.error == "unknown" or result.assert_success().ids == api.get_live_ids()
    assert len(api.get_live_ids()) == 2

    api.set_faults(lost_replies=0)
    result = open_driver().create_machines(2)
    assert result.error == "unknown" or result.assert_success().ids == api.get_live_ids()
    api.set_faults(late_listings=False)
    assert open_driver().create_machines(2).assert_success().ids == api.get_live_ids()
    assert len(api.get_live_ids()) == 2


@parametrize_apis(APIS)
def test_destroy_succeeds_for_machine_not_yet_listed(api, driver):
    api.set_faults(late_listings=True)
    created_ids = driver.create_machines(2).assert_success().ids
    assert len(created_ids) == 2 and driver.get_states() == {}
    driver.run_operation("destroy", created_ids).assert_success()
    api.set_faults(late_listings=False)
    assert set(driver.get_states()) >= api.get_live_ids()
    destroy_all_machines(driver, api, created_ids)


@parametrize_apis(APIS)
def test_create_returns_machines_and_error_on_partial_launch(api, driver):
    api.set_faults(capacity=3)
    result = driver.create_machines(5)
    assert result.error == "capacity"
    assert len(result.ids) == 3
    wait_until(lambda: result.ids == api.get_live_ids(), "only the returned machines to remain", 30)


@parametrize_apis(APIS)
def test_all_or_nothing_create_rolls_back_partial_launch(api, driver):
    api.set_faults(capacity=3)
    result = driver.create_machines(5, all_or_nothing=True)
    assert (result.error, result.results) == ("capacity", [])
    wait_until(lambda: not api.get_live_ids(), "the partial launch to be rolled back", 30)
    assert len(driver.create_machines(3, token="second",
                                      all_or_nothing=True).assert_success().ids) == 3


@parametrize_apis(APIS)
def test_driver_ignores_machines_of_another_cluster(api, driver, open_driver):
    other_driver = open_driver("ours2")
    unmanaged_ids = other_driver.create_machines(2).assert_success().ids
    managed_ids = driver.create_machines(2).assert_success().ids
    assert not managed_ids & unmanaged_ids, "tokens must be scoped to the cluster"
    wait_for_states(driver, managed_ids, "running")
    driver.run_operation("stop", unmanaged_ids).assert_success()
    driver.run_operation("destroy", managed_ids | unmanaged_ids).assert_success()
    wait_until(lambda: api.get_live_ids() == unmanaged_ids,
               "only this cluster's machines to be destroyed", 30)
    wait_for_states(other_driver, unmanaged_ids, "running")


@parametrize_apis(PAGED_APIS)
def test_driver_ensures_tags_are_checked_when_api_ignores_filters(api, driver):
    api.set_faults(ignores_filters=True)
    unmanaged_ids = {api.cloud.add_machine(api.zones[0], tags).id for tags in (
        {}, {"nodemgr-cluster": "ours2"}, {"nodemgr-cluster": "OURS"}, {"nodemgr-token": "first"})}
    kept_ids = driver.create_machines(token="kept").assert_success().ids
    destroyed_ids = driver.create_machines().assert_success().ids
    assert set(driver.get_states()) == kept_ids | destroyed_ids
    driver.run_operation("destroy", destroyed_ids | unmanaged_ids).assert_success()
    wait_until(lambda: api.get_live_ids() == unmanaged_ids | kept_ids,
               "only the selected machine to be destroyed", 30)


@parametrize_apis(PAGED_APIS)
def test_list_reads_each_page_once_and_fails_on_page_error(api, driver):
    created_ids = driver.create_machines(7).assert_success().ids
    api.set_faults(page_size=3, empty_pages=True)
    api.cloud.calls.clear()
    assert driver.list_machines().assert_success().ids == created_ids
    assert api.cloud.calls.total() == 6 * api.list_calls_per_page

    api.set_faults(failing_page=3)
    result = driver.list_machines()
    assert (result.error, result.results) == ("throttled", [])


@parametrize_apis(PAGED_APIS)
@pytest.mark.parametrize("body", ["", "{}", "<html><p>Please log in</p></html>", '{"machines": ['])
def test_list_rejects_malformed_response(api, driver, body):
    driver.create_machines().assert_success()
    api.build_response = lambda request: (200, body)
    assert driver.list_machines().error == "unknown"


@parametrize_apis(APIS)
def test_driver_closes_without_crash_during_pending_call(api, driver):
    api.set_faults(throttled=UNLIMITED)
    driver.send_request("list", close_after_ticks=1)
    driver.close()
