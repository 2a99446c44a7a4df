"""Tests the HTTP layer through the EC2 driver."""

import gzip
import itertools
import socket
import ssl
import subprocess
import threading
import time

import pytest

from fake_cloud import UNLIMITED, FakeHttpServer, LostReplyError
from fake_ec2_api import FakeEc2Api, build_error_response

EMPTY_RESPONSE = "<DescribeInstancesResponse><reservationSet/>{}</DescribeInstancesResponse>"


@pytest.fixture
def api(auto_close):
    return auto_close(FakeEc2Api())


def queue_replies(api, *replies):
    """Makes `api` return `replies` in order and then repeat the last one. Returns a list to which
    the time of each request is appended."""
    times, replies = [], itertools.chain(replies, itertools.repeat(replies[-1]))

    def get_next_reply(_):
        times.append(time.monotonic())
        if (reply := next(replies)) is LostReplyError:
            raise LostReplyError
        return reply

    api.build_response = get_next_reply
    return times


def test_http_bounds_retries_with_exponential_backoff(api, open_driver):
    times = queue_replies(api, (502, "<html>Bad gateway"))
    result = open_driver(retry_wait=0.1, retries=3).list_machines()
    assert (result.error, result.message) == ("unknown", "DescribeInstances: HTTP status 502")
    waits = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert len(waits) == 3
    assert all(wait >= min_wait for wait, min_wait in zip(waits, [0.05, 0.1, 0.2]))


def test_http_waits_for_retry_after_when_throttled(api, driver):
    times = queue_replies(api, (429, "", {"Retry-After": "1"}), (200, EMPTY_RESPONSE.format("")))
    driver.list_machines().assert_success()
    assert times[1] - times[0] >= 1


def test_http_skips_retry_on_bad_request(api, driver):
    times = queue_replies(api, build_error_response(400, "InvalidParameterValue", "no"))
    assert driver.list_machines().error == "config"
    assert len(times) == 1


def test_http_reports_unknown_outcome_when_throttled_after_lost_reply(api, driver):
    driver.create_machines().assert_success()
    queue_replies(api, LostReplyError, LostReplyError,
                  build_error_response(503, "RequestLimitExceeded", "slow down"))
    assert driver.create_machines(token="second").error == "unknown"


def test_http_limits_request_rate_after_burst(driver):
    start = time.monotonic()
    for number in range(7):
        driver.create_machines(token=f"t{number}").assert_success()
    assert time.monotonic() - start >= (7 - 5) / 2


def test_http_times_out_without_blocking_loop_on_unresponsive_server(api, open_driver):
    test_finished = threading.Event()
    api.build_response = lambda request: test_finished.wait(60) and (200, "")
    result = open_driver(timeout=0.5, retries=0).list_machines()
    test_finished.set()
    assert result.error == "unknown" and "timed out" in result.message
    assert result.ticks >= 3


def test_http_classifies_refused_connection_as_throttled(open_driver, auto_close):
    unused_socket = auto_close(socket.socket())
    unused_socket.bind(("127.0.0.1", 0))
    result = open_driver(
        endpoint="http://{}:{}".format(*unused_socket.getsockname())).create_machines()
    assert result.error == "throttled" and "connect" in result.message


def test_http_rejects_unbounded_pagination(api, driver):
    queue_replies(api, (200, EMPTY_RESPONSE.format("<nextToken>again</nextToken>")))
    assert "does not terminate" in driver.list_machines().message


@pytest.mark.parametrize("body, headers, expected_error", [
    (lambda: gzip.compress(b" " * (65 << 20), 1), {"Content-Encoding": "gzip"}, "over 64 MiB"),
    (lambda: EMPTY_RESPONSE.format("<a>" * 5000 + "</a>" * 5000), {}, "unexpected response"),
    (lambda: EMPTY_RESPONSE.format("")[:-5], {}, "unexpected response"),
    (lambda: '<!DOCTYPE r [<!ENTITY e "text">]>' + EMPTY_RESPONSE.format("<a>&e;</a>"), {},
     "unexpected response"),
], ids=["huge", "deep", "truncated", "entity"])
def test_http_rejects_oversized_or_malformed_response(
        api, open_driver, body, headers, expected_error):
    queue_replies(api, (200, body(), headers))
    result = open_driver(retries=0).list_machines()
    assert result.error == "unknown" and expected_error in result.message


def test_http_sanitizes_and_truncates_api_error_message(api, driver):
    queue_replies(api, (400, {"__type": "Odd", "message": "a\nb\x1b[2J\x9b" + "é" * 5000}))
    message = driver.list_machines().message
    assert message.startswith("DescribeInstances: Odd: a b [2J")
    assert message.isprintable() and len(message) < 1000


def test_http_does_not_follow_redirect_response(api, driver, auto_close):
    other_api = auto_close(FakeEc2Api())
    queue_replies(api, (307, "", {"Location": other_api.server.url}))
    assert driver.list_machines().error == "config"
    assert not other_api.requests


def test_http_rejects_untrusted_or_mismatched_certificate(open_driver, auto_close, tmp_path):
    def start_tls_server(name):
        pem = tmp_path / f"{name}.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=x",
                        "-addext", f"subjectAltName=IP:{name}", "-keyout", pem, "-out", pem],
                       check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        return auto_close(FakeEc2Api(tls=context)).server.url, str(pem)

    url, pem = start_tls_server("127.0.0.1")
    open_driver(endpoint=url, ca_file=pem).list_machines().assert_success()
    misnamed_url, misnamed_pem = start_tls_server("127.0.0.2")
    for options in ({"endpoint": url}, {"endpoint": misnamed_url, "ca_file": misnamed_pem}):
        result = open_driver(**options).list_machines()
        assert result.error == "config" and "certificate" in result.message


def test_http_sends_api_requests_through_configured_proxy(api, open_driver, auto_close):
    paths = []
    proxy = auto_close(FakeHttpServer(lambda request: paths.append(request.path) or
                                      (200, EMPTY_RESPONSE.format(""))))
    api.set_faults(denied=UNLIMITED)
    open_driver(env={"http_proxy": proxy.url}).list_machines().assert_success()
    assert paths == [api.server.url + "/"]
