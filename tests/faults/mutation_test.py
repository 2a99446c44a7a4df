"""mutation_test.py [GUARANTEE...]: verifies that the tests detect a violated guarantee. In a copy
of the tree, it applies one mutation at a time, builds, and expects a test to fail with the
mutation's `expected_output`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[2]
SIMULATION_PROGRAM = "tests/faults/test_fault_simulation"
# Runs the fault simulation for seeds 1 to 200, and stops at the first failure.
SIMULATION = ("for seed in $(seq 200); do "
              f"NODEMGR_FAULT_SEEDS=$seed build/obj/{SIMULATION_PROGRAM} || exit; done")
PYTEST = "/usr/bin/python3 -m pytest -c tests/pytest.ini -q --tb=short "

BLOCKING_HELPER_REQUEST = """\
#include "shared/protocol/client.h"
static void request_status(void)
{
    nm_client_t *client = nm_client_new(nm_message_get_socket_path(), 20, NULL);
    if (client)
        nm_client_send_request(client, nm_message_new("status"), NULL);
}
#define nm_submit_hook_check_job(...) (request_status(), nm_submit_hook_check_job(__VA_ARGS__))
"""


class Mutation(NamedTuple):
    guarantee: int
    description: str
    path: str
    original: str
    replacement: str
    test_command: str = SIMULATION
    expected_output: str = ""  # Defaults to the fault simulation's message for the guarantee.


MUTATIONS = [
    Mutation(1, "a draining node is marked down while it runs a job", "shared/step/retire.c",
             "(is_lost || node->is_stuck)", "true"),
    Mutation(1, "a node that a requeued job references is deleted", "shared/step/retire.c",
             "is_deletion_deferred = slurm_node->referenced_by_job",
             "is_deletion_deferred = false", expected_output="while a job references it"),
    Mutation(2, "a create is sent before it is stored", "helper/reconciler/reconciler.c",
             "!nm_persistence_commit_changes(reconciler->persistence)", "false"),
    Mutation(2, "a repeated fleet update is applied again", "helper/reconciler/reconciler.c",
             "accepted_count > 0", "false"),
    Mutation(2, "an idle node is drained and resumed while a job cannot run",
             "shared/plan/cordon.c",
             "return schedulability == NM_NODE_CORDONED && !node->demands->len;", "return false;"),
    Mutation(3, "the name prefix alone makes a node managed", "shared/resources/node_profile.c",
             "nm_comma_list_has_item(node->features, NM_FEATURE)", "true"),
    Mutation(3, "a driver does not check the cluster tag", "helper/providers/tags.c",
             "!nm_document_has_string(tags, NM_TAG_CLUSTER, task->provider->cluster)", "false",
             PYTEST + "tests/cloud/test_conformance.py -k tags_are_checked", "AssertionError"),
    Mutation(4, "the fleet limits omit instances that are being destroyed",
             "helper/reconciler/launch_validation.c", "!nm_managed_instance_is_deleted(managed)",
             "managed->instance->state != NM_DESTROYING"),
    Mutation(5, "a restarted helper destroys before its first fleet update",
             "helper/reconciler/reconciler.c", "if (reconciler->slurm_state_known)", "if (true)"),
    Mutation(5, "a network outage does not freeze the fleet", "shared/cluster/health.c",
             "MIN_OUTAGE_NODES = 3", "MIN_OUTAGE_NODES = 300"),
    Mutation(6, "the submit hook waits for the helper", "plugin/submit/entry.c",
             "#pragma GCC visibility push", BLOCKING_HELPER_REQUEST + "#pragma GCC visibility push",
             PYTEST + "tests/slurm/test_recovery.py -k suspended_helper", "Socket timed out"),
    Mutation(6, "the plugin makes an RPC inside slurmctld", "plugin/submit/supervisor.c",
             "int64_t restart_delay_ms = 0;", "int64_t restart_delay_ms = slurm_ping(0);",
             PYTEST + "tests/slurm/test_worker.py -k reads_slurm_conf", "slurm_ping"),
    Mutation(7, "a job that a quota blocks gets no message", "shared/step/report_builder.c",
             "group->message = g_strdup(key->message);",
             "group->message = key->category == NM_REASON_QUOTA ? NULL : g_strdup(key->message);"),
    Mutation(8, "a cloud's error message is returned with the token in it",
             "helper/providers/cloud_api.c", "redact_secret(message, call->credentials->token);",
             "", PYTEST + "tests/cloud/test_secrets.py", "AssertionError: there is a secret in"),
    Mutation(9, "admission ignores what the fleet has spent", "shared/policy/budget.c",
             "(double)table->fleet->budget_remaining", "(double)balance->budget->amount"),
    Mutation(10, "a pass lifts the spot restriction of a job that cannot be requeued",
             "shared/policy/job_access.c", "has_spot_offer && nm_job_request_must_avoid_spot",
             "false && has_spot_offer && nm_job_request_must_avoid_spot"),
]


def build_and_run_tests(test_command, tree):
    subprocess.run([tree / ".ci/build"], check=True, stdout=subprocess.PIPE)
    if SIMULATION_PROGRAM in test_command:
        subprocess.run(["make", "-s", "-C", tree / "build/obj", SIMULATION_PROGRAM], check=True,
                       stdout=subprocess.PIPE)
    environment = os.environ | {"NODEMGR_PREFIX": f"{tree}/build/prefix"}
    return subprocess.run(test_command, shell=True, cwd=tree, env=environment, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def is_mutation_detected(mutation, tree):
    path = tree / mutation.path
    source = path.read_text()
    path.write_text(source.replace(mutation.original, mutation.replacement))
    result = build_and_run_tests(mutation.test_command, tree)
    path.write_text(source)
    expected_output = mutation.expected_output or f"violated guarantee {mutation.guarantee} "
    return result.returncode != 0 and expected_output in result.stdout


def main(guarantees):
    mutations = [mutation for mutation in MUTATIONS
                 if not guarantees or str(mutation.guarantee) in guarantees]
    for mutation in mutations:
        count = (SOURCE / mutation.path).read_text().count(mutation.original)
        assert count == 1, f"{mutation.path} has {mutation.original!r} {count} times, expected 1"
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        tree = Path(directory, "tree")
        shutil.copytree(SOURCE, tree,
                        ignore=lambda parent, _: ["build", ".git"] * (Path(parent) == SOURCE))
        for test_command in sorted({mutation.test_command for mutation in mutations}):
            result = build_and_run_tests(test_command, tree)
            assert result.returncode == 0, f"{test_command} fails unmutated:\n{result.stdout}"
        missed_count = 0
        for mutation in mutations:
            caught = is_mutation_detected(mutation, tree)
            print(f"guarantee {mutation.guarantee}, {'caught' if caught else 'MISSED'}: "
                  f"{mutation.description}", flush=True)
            missed_count += not caught
    return missed_count > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
