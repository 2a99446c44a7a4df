"""Runs jobs on real Slurm, on machines of the fake Compute Engine, Azure and OpenStack APIs. The
sandbox boots the user data that each API stored. One cluster uses all three providers, to save
time."""

import subprocess

from fake_azure_api import FakeAzureApi
from fake_gce_api import FakeGceApi
from fake_openstack_api import FakeOpenStackApi
from harness import wait_until
from machine_booter import CONTROLLER_ADDRESS, MachineBooter, format_nodemgr_conf
from test_doctor_launch import parse_steps
from test_on_slurm import CONNECT_SCRIPT, SIZE_RESOURCES

# Each metadata service listens on the API's port plus 1.
PORTS = {FakeGceApi: 5010, FakeAzureApi: 5020, FakeOpenStackApi: 5030}
STEPS = ["slurm", "create", "list", "join", "destroy"]


def build_url(port):
    return f"http://{CONTROLLER_ADDRESS}:{port}"


def start_clouds(start_networked_sandbox):
    sizes, providers, env = "sizes:\n", {}, {}
    for api_class, port in PORTS.items():
        # load_spec may download packages, so call it before entering the sandbox's network.
        api_class.load_spec()
        sizes += (f"- {{name: {api_class.driver}, provider: {api_class.driver}, "
                  f"type: {api_class.machine_type}, {SIZE_RESOURCES}, price: 0.1, idle: 1s, "
                  f"spot: {api_class is not FakeOpenStackApi}}}\n")
        providers[api_class.driver] = api_class.build_options(build_url(port)) | {
            "metadata_endpoint": build_url(port + 1)}
        env |= api_class.build_env(build_url(port))
    sandbox, add_server = start_networked_sandbox(sizes, config=format_nodemgr_conf(providers),
                                                  env=env)
    sandbox.run_sandboxctl("stop", "helper")
    apis = []
    for api_class, port in PORTS.items():
        apis.append(api := add_server(api_class(address=(CONTROLLER_ADDRESS, port))))
        api.set_faults(exhausted_zones={api.zones[0]})
        booter = add_server(MachineBooter.from_cloud(sandbox, api.cloud, api.serve_metadata,
                                                     port + 1))
        booter.ids_by_address[CONTROLLER_ADDRESS] = None
    sandbox.run_sandboxctl("start", "helper")
    return sandbox, apis


def test_gang_launch_falls_back_to_second_zone_on_each_cloud(start_networked_sandbox):
    sandbox, apis = start_clouds(start_networked_sandbox)
    script = (f"srun /usr/bin/python3 {sandbox.write_file('connect.py', CONNECT_SCRIPT)} && "
              "until [ -e unblocked ]; do sleep 0.5; done")
    jobs = [sandbox.submit_job(f"-N2 -C {api.driver}", script) for api in apis]
    sandbox.wait_for_jobs(jobs, "RUNNING")
    for api, job in zip(apis, jobs):
        machines = api.cloud.get_running_machines()
        assert [machine.zone for machine in machines] == [api.zones[1]] * 2
        wait_until((sandbox.work_directory / f"slurm-{job}.out").exists, "the job to begin")
        output = wait_until(lambda: sandbox.read_job_output(job).strip(), "the job's output")
        assert set(output.split(" received from ")) == {f"nm-{machine.id}" for machine in machines}

    for api in apis[:2]:
        api.interrupted_ids.add(api.cloud.get_running_machines()[0].id)
    interrupted_nodes = {f"nm-{id}" for api in apis for id in api.interrupted_ids}
    wait_until(lambda: interrupted_nodes == {name for name, node in sandbox.get_nodes().items()
                                             if "DRAIN" in node["State"]},
               "the notices to drain their nodes")

    sandbox.unblock_jobs()
    sandbox.wait_for_jobs(jobs)
    wait_until(lambda: not any(api.get_live_ids() for api in apis), "every machine to be destroyed")
    sandbox.wait_for_no_nodes()
    assert not any(api.get_leaked_resources() for api in apis)


def test_doctor_launch_passes_on_each_cloud(start_networked_sandbox):
    sandbox, apis = start_clouds(start_networked_sandbox)
    doctors = [sandbox.spawn_command(f"nodemgr doctor --launch {api.driver}",
                                     stdout=subprocess.PIPE, text=True)
               for api in apis]
    for api, doctor in zip(apis, doctors):
        output, _ = doctor.communicate(timeout=120)
        assert parse_steps(output) == [f"ok {step}" for step in STEPS], output
        assert f" in {api.zones[1]}\n" in output and not api.get_live_ids()
    assert not sandbox.get_nodes()
