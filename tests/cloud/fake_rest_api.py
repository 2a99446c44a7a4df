"""The base of the fake Compute Engine, Azure and OpenStack APIs: bearer tokens, and operations that
fail asynchronously."""

import itertools
import json
import os
import subprocess
from urllib.parse import parse_qsl, urlsplit

from fake_cloud import CloudError, FakeApi, LostReplyError
from harness import NODEMGR
from machine_booter import format_nodemgr_conf


class ApiError(Exception):
    """An API error response. The arguments are the HTTP status, the error code and the message."""


class FakeRestApi(FakeApi):
    errors_by_class = {}  # Maps each CloudError class to the arguments of an ApiError.

    def __init__(self, **server_options):
        self.spec = self.load_spec()
        self.tokens = []  # The bearer tokens that are currently valid.
        self.token_numbers = itertools.count(1)
        self.token_lifetime_s = 3600
        self.logins = []
        self.create_bodies = {}  # The body of the create request, by machine id.
        self.interrupted_ids = set()
        self.operations_blocked = False  # While true, no operation completes.
        self.polled_operations = set()
        self.first_page_count = 0
        self.boot_failure = None  # If set, the (code, message) with which accepted machines fail.
        super().__init__(**server_options)
        self.env = self.build_env(self.server.url)

    @classmethod
    def build_env(cls, url):
        return {}

    @property
    def error_messages(self):
        return {error_class: message
                for error_class, (_, _, message) in self.errors_by_class.items()}

    def issue_token(self, login):
        self.logins.append(login)
        self.tokens.append(f"token-{next(self.token_numbers)}")
        return self.tokens[-1]

    def authorize_call(self, token, call):
        if token not in self.tokens:
            raise ApiError(401, "invalid", f"{token} is not a valid token")
        self.cloud.record_call(call)

    def poll_operation(self, operation):
        """Returns whether `operation` has completed. The first poll always reports it as in
        progress."""
        was_polled = operation in self.polled_operations
        self.polled_operations.add(operation)
        return was_polled and not self.operations_blocked

    def get_capacity_error(self, zone):
        """Returns "quota" or "capacity" if `zone` has no quota or capacity for another machine,
        otherwise None."""
        used_count = sum(machine.state not in ("gone", "failed")
                         for machine in self.cloud.machines.values())
        if used_count >= self.cloud.quota:
            return "quota"
        if used_count >= self.cloud.capacity or zone in self.cloud.exhausted_zones:
            return "capacity"
        return None

    def accept_machine(self, id, zone, tags, user_data, body):
        """Adds a machine. An exceeded quota raises CloudError immediately; insufficient capacity
        adds a machine in the `failed` state."""
        shortage = self.get_capacity_error(zone)
        if shortage == "quota":
            raise CloudError(shortage)
        assert id not in self.cloud.machines, f"machine id {id} was reused"
        machine = self.cloud.add_machine(zone, tags, user_data, id)
        self.create_bodies[id] = body
        machine.reason = self.errors_by_class[shortage][1:] if shortage else self.boot_failure
        machine.state = "failed" if machine.reason else "running"
        return machine

    def drop_reply_if_configured(self):
        if self.cloud.consume_fault("lost_replies"):
            raise LostReplyError

    def get_machine(self, id):
        if id not in self.get_live_ids():
            raise ApiError(404, "notFound", f"{id} was not found")
        return self.cloud.machines[id]

    def get_page(self, tags, cursor):
        self.first_page_count += not cursor
        machines, cursor = self.cloud.get_page(tags, cursor)
        return [machine for machine in machines if machine.state != "gone"], cursor

    @staticmethod
    def parse_request(request):
        url = urlsplit(request.path)
        request.route, request.query = url.path, dict(parse_qsl(url.query))
        is_json = request.body and request.headers["Content-Type"] == "application/json"
        request.json = json.loads(request.body) if is_json else None
        request.form = {} if is_json else dict(parse_qsl(request.body.decode()))

    def build_response(self, request):
        self.parse_request(request)
        try:
            return self.route_request(request)
        except CloudError as error:
            return self.build_error_response(*self.errors_by_class[error.args[0]])
        except ApiError as error:
            return self.build_error_response(*error.args)

    def count_listings(self):
        return self.first_page_count // self.list_calls_per_page

    def import_catalog(self, directory):
        """Runs `nodemgr sizes --import` and returns the remaining columns of each CSV row, keyed by
        machine type."""
        (directory / "nodemgr.conf").write_text(format_nodemgr_conf({self.driver: self.options}))
        output = subprocess.check_output(
            [NODEMGR, "sizes", "--import", self.driver, "--config", directory / "nodemgr.conf"],
            env={"PATH": os.defpath} | self.env, text=True, timeout=60)
        return dict(row.split(",", 1) for row in output.splitlines()[1:])
