"""Tests how the HTTP layer handles Retry-After headers and the origins of links in responses."""

import time
from email.utils import formatdate

import pytest

from fake_cloud import FakeHttpServer
from fake_openstack_api import FakeOpenStackApi


@pytest.fixture
def api(auto_close):
    return auto_close(FakeOpenStackApi())


@pytest.fixture
def list_with_first_response(open_driver, auto_close):
    """Returns a function that lists servers from a Nova endpoint whose first response is
    `build_first_response(url)` and whose later responses are empty pages. The function returns the
    driver's result and the time of each request to that endpoint."""
    def list_servers(build_first_response):
        request_times = []

        def build_response(_):
            request_times.append(time.monotonic())
            if len(request_times) == 1:
                return build_first_response(server.url)
            return 200, {"servers": []}

        server = auto_close(FakeHttpServer(build_response))
        return open_driver(endpoint=server.url).list_machines(), request_times

    return list_servers


def build_page(next_url):
    return 200, {"servers": [], "servers_links": [{"href": next_url}]}


def test_http_delays_retry_until_retry_after_date(list_with_first_response):
    result, (first_time, second_time) = list_with_first_response(
        lambda _: (429, "", {"Retry-After": formatdate(time.time() + 3, usegmt=True)}))
    result.assert_success()
    assert second_time - first_time >= 1


@pytest.mark.parametrize("retry_after", ["soon", "", "-50", "Wed, 21 Oct 2015 07:28:00 GMT"])
def test_http_ignores_invalid_or_past_retry_after(list_with_first_response, retry_after):
    result, (first_time, second_time) = list_with_first_response(
        lambda _: (429, "", {"Retry-After": retry_after}))
    result.assert_success()
    assert second_time - first_time < 30


def test_pagination_follows_link_with_same_origin(list_with_first_response):
    result, request_times = list_with_first_response(
        lambda url: build_page(url.upper() + "/servers/detail?marker=1"))
    result.assert_success()
    assert len(request_times) == 2


def test_pagination_rejects_link_with_user_info(list_with_first_response):
    result, request_times = list_with_first_response(
        lambda url: build_page(url.replace("://", "://user:hidden@") + "/servers/detail"))
    assert result.error == "unknown" and "another host" in result.message
    assert "hidden" not in result.message
    assert len(request_times) == 1


def test_pagination_rejects_link_with_endpoint_as_user_info(list_with_first_response, auto_close):
    other_requests = []
    other_server = auto_close(
        FakeHttpServer(lambda request: other_requests.append(request) or (200, {"servers": []})))
    result, _ = list_with_first_response(
        lambda url: build_page(other_server.url.replace("http://", url + "@") + "/servers/detail"))
    assert result.error == "unknown" and "another host" in result.message
    assert not other_requests
