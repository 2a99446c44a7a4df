#!/bin/bash
# Joins a cloud machine to Slurm and supervises its slurmd. join.c replaces the settings marker with
# the settings and the provider's instance_id and spot_notice functions.
# shellcheck disable=SC2154
run_directory=/run/nodemgr
poll_s=5
#@settings

log_message() {
    printf '%(%FT%T%z)T nodemgr: %s\n' -1 "$*"
}

# Sleeps by reading an empty FIFO with a timeout, which forks no process.
wait_seconds() {
    read -r -t "$1" -u "$timer_fd" || true
}

# Succeeds if the slurmstepd of a job step other than the extern step has a child process.
# slurmstepd alone is not sufficient, because it outlives its tasks while slurmctld is unreachable.
has_job() {
    local steps
    steps=$(pgrep -d, -f '^slurmstepd: \[[^.]*\.[^e]') && pgrep -P "$steps" >/dev/null
}

power_off_if_orphaned() {
    if ((orphan_s > 0 && SECONDS - last_needed_s >= orphan_s)); then
        log_message "no job, and no controller that knows this node, for $orphan_s s: powering off"
        poweroff
    fi
}

# Runs the command in the arguments until it succeeds.
retry_until_success() {
    until "$@"; do
        power_off_if_orphaned
        wait_seconds 1
    done
}

set_node_name() {
    local id
    id=$(instance_id) && [[ $id ]] || return
    export NODEMGR_NODE=$prefix-$id
    echo "$NODEMGR_NODE" >/proc/sys/kernel/hostname
}

# run_site_commands NAME COMMANDS: runs the size's bootstrap or ready COMMANDS, with a timeout that
# expires when $SECONDS reaches $site_s. On failure, sets $failure to the error message.
run_site_commands() {
    [[ $2 && ! $failure && ! ${NODEMGR_SKIP_SITE_LINES:-} ]] || return 0
    local status=0 remaining_s=$((site_s - SECONDS))
    timeout -k 5 "$((remaining_s > 0 ? remaining_s : 1))" bash -e -o pipefail -c "$2" >"$run_directory/$1.out" 2>&1 ||
        status=$?
    cat "$run_directory/$1.out"
    case $status in
    0) return ;;
    124 | 137) failure="$1 did not finish in $site_s s" ;;
    *) failure="$1 failed with status $status" ;;
    esac
    local last_line
    last_line=$(grep -a . "$run_directory/$1.out" | tail -n 1 | LC_ALL=C tr -cd ' -~' | tr '"' "'" | cut -c -200)
    failure+=${last_line:+: $last_line}
    log_message "$failure"
}

read_slurm_config() {
    [[ $(scontrol show config) =~ TmpFS\ *=\ ([^[:space:]]+) ]] || return
    scratch=${BASH_REMATCH[1]//%[nh]/$NODEMGR_NODE}
}

find_gpus() {
    # NVIDIA's device files appear when the driver is first used.
    [[ -e /dev/nvidia0 ]] || nvidia-smi -L 2>/dev/null
    gpu_files=(/dev/nvidia[0-9]*)
    if ((${#gpu_files[@]} == 0)) && [[ -e /dev/kfd ]]; then
        gpu_files=(/dev/dri/renderD*)
    fi
}

# gres.conf must list each GPU's device file. Unless the site's gres.conf covers every node, use a
# copy of the configuration directory with a generated gres.conf, because the original directory may
# be shared.
describe_gpus() {
    local conf=${SLURM_CONF:-/etc/slurm/slurm.conf}
    [[ ! $conf_server && -e $conf ]] || return 0
    if grep -isv NodeName= "${conf%/*}/gres.conf" | grep -qiE '^[^#]*(AutoDetect=|Name=gpu)'; then
        return
    fi
    mkdir -p "$run_directory/slurm"
    ln -sf "${conf%/*}"/* "$run_directory/slurm"
    rm -f "$run_directory/slurm/gres.conf"
    printf "Name=gpu ${gpu_type:+Type=$gpu_type }File=%s\n" "${gpu_files[@]}" \
        >"$run_directory/slurm/gres.conf"
    export SLURM_CONF=$run_directory/slurm/${conf##*/}
}

# Sets $node to the detected hardware, which nodemgr compares with the size's declared resources.
describe_node() {
    local memory_kib blocks block_bytes gpu_files=() gres=$other_gres
    [[ $(slurmd -C) =~ CPUs=.*ThreadsPerCore=[0-9]+ ]] || return
    node=${BASH_REMATCH[0]}
    read -r _ memory_kib _ </proc/meminfo
    read -r blocks block_bytes < <(stat -f -c '%b %S' "$scratch")
    node+=" RealMemory=$((memory_kib / 1024)) TmpDisk=$((blocks * block_bytes >> 20))"
    ((gpus == 0)) || find_gpus
    if ((${#gpu_files[@]})); then
        gres=gpu:${gpu_type:+$gpu_type:}${#gpu_files[@]}${gres:+,$gres}
        describe_gpus
    fi
    node+="${gres:+ Gres=$gres} Feature=$features${failure:+,$failed_feature}"
    node+=" State=DRAIN Reason=\"nodemgr: joining\""
}

start_slurmd_if_stopped() {
    kill -0 "$slurmd_pid" 2>/dev/null && return
    log_message "starting slurmd: $node"
    slurmd -D -Z -N "$NODEMGR_NODE" ${conf_server:+--conf-server "$conf_server"} --conf "$node" &
    slurmd_pid=$!
}

# Sets the node's Comment to $failure after the node has registered, because Slurm 22.05 ignores a
# Comment from slurmd.
report_failure() {
    for _ in {1..20}; do
        scontrol update NodeName="$NODEMGR_NODE" Comment="$failure" 2>/dev/null && failure= && return
        wait_seconds 0.2
    done
}

report_notice() {
    spot_notice || return
    log_message "the cloud will take this instance back"
    scontrol update NodeName="$NODEMGR_NODE" State=DRAIN Reason="$notice_reason"
}

# Succeeds if this node runs a job or slurmctld lists it. Uses sinfo, which unlike scontrol requests
# only this node. A multi-node job may have no process on this node for hours, so $was_allocated is
# used while slurmctld is unreachable.
is_node_needed() {
    local cpus
    if pgrep -f '^slurmstepd: \[[^.]*\.batch' >/dev/null && has_job; then
        was_allocated=
    elif cpus=$(sinfo --all --noheader --nodes="$NODEMGR_NODE" --format=%C); then
        [[ $cpus == [1-9]* ]] && was_allocated=yes || was_allocated=
        [[ $cpus == */*[1-9]* ]] || has_job
    else
        [[ $was_allocated ]] || has_job
    fi
}

supervise_node() {
    local slurmd_pid='' notice_reported='' was_allocated='' check_s=$((orphan_s / 4 < 60 ? orphan_s / 4 : 60))
    last_needed_s=$SECONDS
    while true; do
        start_slurmd_if_stopped
        [[ ! $failure ]] || report_failure
        [[ $notice_reported ]] || ! report_notice || notice_reported=yes
        if ((orphan_s > 0 && SECONDS - last_needed_s >= check_s)); then
            if is_node_needed; then
                last_needed_s=$SECONDS
            fi
            power_off_if_orphaned
        fi
        wait_seconds "$poll_s"
    done
}

join_cluster() {
    local failure='' last_needed_s=0 timer_fd scratch node
    [[ -p $run_directory/timer ]] || mkfifo "$run_directory/timer"
    exec {timer_fd}<>"$run_directory/timer"
    retry_until_success set_node_name
    run_site_commands bootstrap "$bootstrap"
    run_site_commands ready "$ready"
    # The image's own slurmd would already be bound to the slurmd port.
    [[ ! -d /run/systemd/system ]] || systemctl stop slurmd
    if [[ $conf_server ]]; then
        unset SLURM_CONF
        export SLURM_CONF_SERVER=$conf_server
    fi
    # Wait for slurmctld before starting slurmd, because slurmd itself would either exit or retry
    # with an unbounded backoff.
    retry_until_success read_slurm_config
    retry_until_success describe_node
    ulimit -l unlimited -n 131072 2>/dev/null
    supervise_node
}

PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
shopt -s nullglob
umask 022
mkdir -p "$run_directory"
# Install this script as a per-boot script, because cloud-init runs user data only at the first
# boot, and a restarted machine must join again.
if [[ $0 == /var/lib/cloud/instance* ]]; then
    install -D "$0" /var/lib/cloud/scripts/per-boot/nodemgr-join
fi
# Run in the background, because user data must return. Job control (set -m) prevents this node's
# jobs from inheriting ignored signals.
set -m
(set -m && join_cluster) </dev/null >>"${NODEMGR_JOIN_LOG:-/var/log/nodemgr-join.log}" 2>&1 &
