#!/bin/bash
# The script that `quickstart demo` runs inside a sandbox with the example sizes.
set -euo pipefail

print_step() {
    printf '\n== %3d s: %s\n' "$SECONDS" "$*"
}

submit_job() {
    echo "sbatch $*"
    sbatch --quiet --hold --output=/dev/null "$@" --wrap 'srun sleep 12'
}

# wait_until DESCRIPTION COMMAND...: retries COMMAND; exits 1 once the script has run for 300 s.
wait_until() {
    until "${@:2}"; do
        if ((SECONDS > 300)); then
            print_step "Timed out waiting for $1"
            nodemgr-status
            exit 1
        fi
        sleep 0.5
    done
}

has_no_job_in_state() {
    [[ ! $(squeue --noheader --states="$1") ]]
}

has_nodes() {
    nodemgr-status --json | tr -d ' \n' | grep -qv '"nodes":\[\]'
}

has_no_nodes() {
    ! has_nodes
}

print_step "A private, real Slurm with no nodes. Its cloud is simulated, and offers these sizes:"
nodemgr sizes

print_step "A mixed batch of jobs, 12 s each:"
submit_job --job-name=sweep --array=1-8 --cpus-per-task=1 --mem=2G
submit_job --job-name=assemble --cpus-per-task=4 --mem=50G
submit_job --job-name=train --gpus=1 --cpus-per-task=6
submit_job --job-name=solver --nodes=2 --ntasks-per-node=2 --mem=4G
scontrol release "$(squeue --noheader --format=%F | paste -sd,)"

print_step "A job that no size could run is rejected at once:"
submit_job --cpus-per-task=64 2>&1 || true

wait_until "nodes to be launched" has_nodes
print_step "nodemgr has chosen which nodes to launch:"
sleep 1
nodemgr-status

wait_until "the jobs to start" has_no_job_in_state PENDING
print_step "The nodes have joined, and the jobs run:"
squeue --format='%.8i %.10j %.9T %.5C %.7m %N'

wait_until "the jobs to end" has_no_job_in_state PENDING,RUNNING,COMPLETING
print_step "The jobs are done. Each node is retired after 10 idle seconds."
wait_until "the nodes to be retired" has_no_nodes
print_step "Back to no nodes, with this cost:"
nodemgr-status

if squeue --noheader --states=all --format=%T | grep -qv COMPLETED; then
    print_step "Some jobs did not complete:"
    squeue --states=all
    exit 1
fi
echo
echo "Try your own jobs: sudo build/prefix/bin/nodemgr sandbox"
