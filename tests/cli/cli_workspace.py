"""Runs `nodemgr` in a temporary directory that holds a test's input files."""

import json
import os
import subprocess

from harness import NODEMGR

SMALL_SIZE = "{name: S, cpus: 2, memory: 8GB, price: 0.1}"
CATALOG = """\
name,cpus,memory_mib,disk_mib,gpus,gpu_type,arch,price,spot_price
c6i.large,2,4096,,0,,x86_64,0.085,0.03
c6i.2xlarge,8,16384,,0,,x86_64,0.34,0.12
m6i.2xlarge,8,32768,,0,,x86_64,0.384,
r6i.4xlarge,16,131072,,0,,x86_64,1.008,0.4
g5.2xlarge,8,32768,450000,1,a10g,x86_64,1.212,0.48
g6.12xlarge,48,196608,,4,l4,x86_64,4.6016,
m7g.large,2,8192,,0,,arm64,0.0816,
"""


class CliWorkspace:
    """A working directory with a valid catalog.csv and sizes.yaml, and no running helper."""

    def __init__(self, path):
        self.path = path
        self.write_file("catalog.csv", CATALOG)
        self.write_file("sizes.yaml", f"sizes: [{SMALL_SIZE}]\n")

    def write_file(self, name, contents):
        file = self.path / name
        file.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        file.chmod(0o644)
        return file

    def run_command(self, *arguments):
        env = os.environ | {"NODEMGR_SOCKET": "no.sock", "NODEMGR_CONF": "nodemgr.conf"}
        return subprocess.run([NODEMGR, *map(str, arguments)], cwd=self.path, env=env,
                              capture_output=True, text=True, timeout=60)

    def get_stdout(self, *arguments):
        """Runs `nodemgr` with `arguments`, asserts exit status 0 and an empty stderr, and returns
        stdout."""
        result = self.run_command(*arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def get_json_output(self, *arguments):
        return json.loads(self.get_stdout(*arguments, "--json"))

    def get_input_error(self, *arguments):
        """Runs `nodemgr` with `arguments`, asserts exit status 2 (invalid input) and an empty
        stdout, and returns stderr."""
        result = self.run_command(*arguments)
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        return result.stderr

    def load_offers(self, sizes_yaml, *options):
        """Writes `sizes_yaml` to sizes.yaml, and returns its offers as a dict by offer id."""
        self.write_file("sizes.yaml", sizes_yaml)
        offers = self.get_json_output("sizes", "--sizes", "sizes.yaml", *options)["sizes"]
        return {offer["offer"]: offer for offer in offers}
