"""An in-memory cloud with fault injection, and the HTTP server through which a FakeApi exposes it
as one vendor's API.

To add a cloud, subclass FakeApi as fake_ec2_api.py does, and list the subclass in
test_conformance.py.
"""

import itertools
import json
import threading
import traceback
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

UNLIMITED = 10**9
SERIALS = itertools.count(1)


class CloudError(Exception):
    """A rejected call. The argument is the error class: capacity, quota, throttled or auth."""


class LostReplyError(Exception):
    """Makes the server close the connection without a response, after the call has taken effect."""


@dataclass
class Machine:
    id: str
    address: str
    zone: str
    tags: dict
    user_data: str = ""
    state: str = "running"  # "running", "stopped" or "gone"
    listed: bool = True
    reason: str = None  # The API-specific reason why the cloud terminated the machine.


class FakeCloud:
    def __init__(self):
        self.machines = {}
        self.launches = {}
        self.calls = Counter()

        self.capacity = UNLIMITED  # `capacity` and `quota` are machine counts.
        self.quota = UNLIMITED
        self.exhausted_zones = set()
        # `throttled`, `denied` and `lost_replies` are the numbers of upcoming calls to fail.
        self.throttled = 0
        self.denied = 0
        self.lost_replies = 0
        self.late_listings = False
        self.page_size = 1000
        self.empty_pages = False
        self.failing_page = None
        self.ignores_filters = False

    def get_live_ids(self):
        return {machine.id for machine in list(self.machines.values()) if machine.state != "gone"}

    def get_running_machines(self):
        return [machine for machine in list(self.machines.values()) if machine.state == "running"]

    def consume_fault(self, fault):
        """Decrements the counter named `fault`, and returns whether the current call must fail."""
        remaining_count = getattr(self, fault)
        setattr(self, fault, max(remaining_count - 1, 0))
        return remaining_count > 0

    def record_call(self, call):
        self.calls[call] += 1
        if self.consume_fault("throttled"):
            raise CloudError("throttled")
        if self.consume_fault("denied"):
            raise CloudError("auth")

    def add_machine(self, zone, tags, user_data="", id=None):
        serial = next(SERIALS)
        # The address must be in the sandbox's network, 10.200.0.0/16.
        address = f"10.200.{100 + serial // 250 % 100}.{serial % 250 + 1}"
        machine = Machine(id or f"i-{serial:017x}", address, zone, tags, user_data,
                          listed=not self.late_listings)
        self.machines[machine.id] = machine
        return machine

    def create_machines(self, idempotency_key, min_count, max_count, zone, tags, user_data):
        """Creates `min_count` to `max_count` machines. A call that repeats `idempotency_key`
        returns the machines of the first call."""
        if idempotency_key not in self.launches:
            used_count = len(self.get_live_ids())
            if self.quota - used_count < min_count:
                raise CloudError("quota")
            if self.capacity - used_count < min_count or zone in self.exhausted_zones:
                raise CloudError("capacity")
            count = min(max_count, self.quota - used_count, self.capacity - used_count)
            self.launches[idempotency_key] = [self.add_machine(zone, tags, user_data)
                                              for _ in range(count)]
        if self.consume_fault("lost_replies"):
            raise LostReplyError
        return self.launches[idempotency_key]

    def get_page(self, tags, cursor, ids=None):
        """Returns the page at `cursor` of the machines that match `tags` and `ids`, and the next
        page's cursor or None. Cursors contain characters that need URL escaping."""
        page_index = int(cursor.split()[-1]) if cursor else 0
        if page_index == self.failing_page:
            raise CloudError("throttled")
        matches = [machine for machine in self.machines.values()
                   if (machine.listed or not self.late_listings) and (self.ignores_filters or (
                     tags.items() <= machine.tags.items() and (ids is None or machine.id in ids)))]
        pages = [matches[start:start + self.page_size]
                 for start in range(0, len(matches) or 1, self.page_size)]
        if self.empty_pages:
            pages = [page for full_page in pages for page in ([], full_page)]
        next_cursor = f"a+b/c= {page_index + 1}" if page_index + 1 < len(pages) else None
        return pages[page_index], next_cursor

    def set_state(self, ids, state):
        for id in ids:
            if self.machines[id].state != "gone":
                self.machines[id].state = state


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def dispatch_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            with self.server.lock:
                status, body, *headers = self.server.build_response(self)
        except LostReplyError:
            self.close_connection = True
            return
        except Exception:
            self.server.tracebacks.append(traceback.format_exc())
            status, body, headers = 400, "the fake server raised an exception", []
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in dict(*headers, **{"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = dispatch_request

    def log_message(self, *_):
        pass


class FakeHttpServer(ThreadingHTTPServer):
    """Serves requests on a thread. `build_response` maps a request to a status, a body
    and optionally a dict of headers. If it raises, for example on a failed assertion about the
    request, close() fails with that traceback."""

    request_queue_size = 128
    block_on_close = False

    def __init__(self, build_response, address=("127.0.0.1", 0), tls=None):
        super().__init__(address, RequestHandler)
        self.build_response, self.lock, self.tracebacks = build_response, threading.Lock(), []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = "{}://{}:{}".format("https" if tls else "http", *self.server_address)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_bind(self):
        """Binds without the reverse DNS lookup that HTTPServer.server_bind performs."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_):
        """Ignores connection errors, because the client disconnects in some tests."""

    def close(self):
        self.shutdown()
        self.server_close()
        assert not self.tracebacks, self.tracebacks[0]


class FakeApi:
    """The interface that the conformance suite requires of a fake cloud API."""

    driver = None
    machine_type = "m6i.large"
    zones = ["zone-a", "zone-b"]
    env = {}
    list_calls_per_page = 1  # The number of API list calls that the driver makes per page.
    error_messages = {}  # Maps each CloudError class to a substring of the API's error message.

    def __init__(self, **server_options):
        self.cloud = FakeCloud()
        self.server = FakeHttpServer(lambda request: self.build_response(request), **server_options)
        self.options = self.build_options(self.server.url)

    @classmethod
    def build_options(cls, url):
        """Returns the provider's options, with every endpoint set to `url`."""
        raise NotImplementedError

    def build_response(self, request):
        raise NotImplementedError

    def wrap_command(self, argv):
        return argv

    def set_faults(self, **faults):
        for name, value in faults.items():
            assert hasattr(self.cloud, name)
            setattr(self.cloud, name, value)

    def get_live_ids(self):
        return self.cloud.get_live_ids()

    def get_user_data(self, id):
        return self.cloud.machines[id].user_data

    def close(self):
        self.server.close()
