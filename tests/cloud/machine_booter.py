"""Boots a fake cloud's machines in a sandbox. Each machine runs the user data that the cloud
stored, and can query a fake metadata service for its id."""

import contextlib
import ctypes
import json
import threading
import traceback

from fake_cloud import FakeHttpServer

# The address at which machines and the helper reach the fake servers.
CONTROLLER_ADDRESS = "10.200.0.1"
CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def enter_sandbox_network(sandbox):
    """Moves this thread, and the threads and processes that it starts, into the sandbox's network
    namespace, which has no external route. Ports there cannot conflict, so the configuration can
    use fixed ports."""
    def set_namespace(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0

    with (open("/proc/thread-self/ns/net") as host_namespace,
          open(f"/proc/{sandbox.init_pid}/ns/net") as sandbox_namespace):
        set_namespace(sandbox_namespace)
        try:
            yield
        finally:
            set_namespace(host_namespace)


def format_libconfig(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + "".join(f"{key} = {format_libconfig(member)};\n"
                         for key, member in value.items()) + "}"


def format_nodemgr_conf(providers, **settings):
    """Returns the text of a nodemgr.conf. `providers` maps each provider name to its options, in
    the format of FakeApi.options."""
    providers = {name: options | ({"retry_wait": "0.01s"} if "retry_wait" in options else {})
                 for name, options in providers.items()}
    return format_libconfig({"cluster": "ours", "limits": {"max_nodes": 2000},
                             "providers": providers} | settings)[1:-1]


class MachineBooter:
    """Boots and halts sandbox machines to match the cloud.

    `get_addresses` returns the address of each running machine by id, and `get_user_data` the user
    data of one machine. `serve_metadata` receives the requesting machine's id and the request,
    and returns a response as FakeHttpServer expects.
    """

    def __init__(self, sandbox, get_addresses, get_user_data, serve_metadata, port):
        self.sandbox, self.get_addresses, self.get_user_data = sandbox, get_addresses, get_user_data
        self.ids_by_address, self.booted_ids, self.tracebacks = {}, set(), []
        self.server = FakeHttpServer(
            lambda request: serve_metadata(self.ids_by_address[request.client_address[0]], request),
            (CONTROLLER_ADDRESS, port))
        self.stop_event = threading.Event()
        self.thread = threading.Thread(target=self.sync_machines)
        self.thread.start()

    @classmethod
    def from_cloud(cls, sandbox, cloud, serve_metadata, port):
        return cls(sandbox, lambda: {machine.id: machine.address
                                     for machine in cloud.get_running_machines()},
                   lambda id: cloud.machines[id].user_data, serve_metadata, port)

    def sync_machines(self):
        try:
            while not self.stop_event.wait(0.2):
                addresses = self.get_addresses()
                for id in addresses.keys() - self.booted_ids:
                    self.boot_machine(id, addresses[id])
                for id in self.booted_ids - addresses.keys():
                    self.sandbox.run_sandboxctl("halt", id)
                self.booted_ids = set(addresses)
        except Exception:
            self.tracebacks.append(traceback.format_exc())

    def boot_machine(self, id, address):
        self.ids_by_address[address] = id
        directory = self.sandbox.directory / "machines" / id
        directory.mkdir(exist_ok=True)
        (directory / "address").write_text(address)
        script = self.sandbox.write_file(f"{id}.user-data", self.get_user_data(id))
        self.sandbox.run_sandboxctl("boot", id, script, "cpus=2", "memory=7900")

    def close(self):
        self.stop_event.set()
        self.thread.join()
        self.server.close()
        assert not self.tracebacks, self.tracebacks[0]
