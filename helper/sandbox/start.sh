#!/bin/bash
# Starts the cluster in a sandbox's new namespaces, then executes the user's command.
# shellcheck disable=SC2154 # settings.sh assigns the variables
set -euo pipefail

dir=$NODEMGR_SANDBOX
# shellcheck source=/dev/null
. "$dir/lib/settings.sh"

exit_with_error() {
    echo "nodemgr sandbox: $*" >&2
    exit 1
}

require_programs() {
    for program; do
        hash "$program" 2>/dev/null || exit_with_error "$program is not installed; see .ci/packages"
    done
}

# get_conf_value KEY LINES: prints the first value of KEY in LINES of slurm.conf, if any.
get_conf_value() {
    local settings
    settings=$(cut -d '#' -f 1 <<<"$2")
    [[ ! " $settings" =~ [[:space:]]$1=([^[:space:]]*) ]] || echo "${BASH_REMATCH[1]}"
}

# Creates the sandbox's directories. The bind mounts make the installed programs accessible to every
# user, even if the installation prefix is not.
make_directories() {
    mkdir -p /run/{host,munge,netns,nodemgr,scratch} \
        "$dir"/{faults,installed/{bin,sbin},ledger,log/slurmd,machines,plugins,state}
    chmod 1777 /run/{host,scratch} "$dir/log"
    : >"$dir/log/cloud.log"
    mount --bind "$bin_dir" "$dir/installed/bin"
    [[ ! -d $sbin_dir ]] || mount --bind "$sbin_dir" "$dir/installed/sbin"
    ((!has_plugin)) || install "$plugin_dir"/{job_submit_nodemgr.so,nodemgr-worker} "$dir/plugins"
    getent passwd "$slurm_user" >/dev/null || useradd --system --no-log-init "$slurm_user"
    chown "$slurm_user" "$dir/state"
}

# The network has no default route. The bridge's MAC address is fixed, because it would otherwise
# change as ports are added.
make_network() {
    echo controller >/proc/sys/kernel/hostname
    rm -f /etc/hosts /etc/resolv.conf
    printf '%s\n' "127.0.0.1 localhost" "$address controller" \
        ${backup_address:+"$backup_address backup"} >/etc/hosts
    echo "nameserver 127.0.0.1" >/etc/resolv.conf
    touch /run/netns/sandbox
    mount --bind /proc/self/ns/net /run/netns/sandbox
    ip -batch - <<EOT
link set lo up
link add cloud address 02:00:00:00:00:01 type bridge
address add $address/16 dev cloud
link set cloud up
EOT
    [[ $backup_address ]] || return 0
    ip netns add backup
    ip link add up master cloud type veth peer name eth0 netns backup
    printf '%s\n' "link set lo up" "address add $backup_address/16 dev eth0" "link set eth0 up" |
        ip -netns backup -batch -
}

append_slurm_conf_defaults() {
    local slurm_plugin_directory cgroups=disabled
    slurm_plugin_directory=$(ldd "$(command -v slurmctld)" | sed -n 's|.* \(/.*\)/libslurmfull.*|\1|p')
    grep -qi '^PluginDir=' "$SLURM_CONF" ||
        echo "PluginDir=$slurm_plugin_directory:$dir/plugins" >>"$SLURM_CONF"
    # Slurm 22.05 lacks CgroupPlugin=disabled; cgroup/v1 modifies no cgroups until used.
    [[ $(slurmctld -V) != *' 22.'* ]] || cgroups=cgroup/v1
    [[ -e $dir/slurm/cgroup.conf ]] || echo "CgroupPlugin=$cgroups" >"$dir/slurm/cgroup.conf"
}

start_accounting() {
    require_programs mariadb-install-db mariadbd slurmdbd sacctmgr
    # Temporary tables are named by process id, so sandboxes cannot share /tmp.
    mariadb-install-db --no-defaults --datadir="$dir/database" --skip-test-db --force \
        --tmpdir=/run/scratch --innodb-log-file-size=8M >"$dir/log/database.log" 2>&1 ||
        exit_with_error "cannot make a database: $(<"$dir/log/database.log")"
    # Create the slurm_acct_db database before slurmdbd starts: if slurmdbd creates it, newer
    # MariaDB client libraries reject slurmdbd's later queries.
    mkdir "$dir/database/slurm_acct_db"
    printf '%s\n' DbdHost=controller "SlurmUser=$slurm_user" PidFile=/run/host/slurmdbd.pid \
        "LogFile=$dir/log/slurmdbd.log" StorageType=accounting_storage/mysql \
        StorageHost=127.0.0.1 StorageUser=root |
        install -m 600 -o "$slurm_user" /dev/stdin "$dir/slurm/slurmdbd.conf"
    sandboxctl start database slurmdbd
    sacctmgr -i add cluster "$(get_conf_value ClusterName "$(<"$SLURM_CONF")")" >/dev/null
}

# Creates a machine for each on-premises node, and appends the names of the nodes whose State is
# neither CLOUD nor FUTURE to $on_premises, to be powered on.
make_on_premises_nodes() {
    local line names name gpus
    while read -r line; do
        names=$(get_conf_value NodeName "$line") gpus=0
        [[ $names != DEFAULT ]] || continue
        if [[ ,$(get_conf_value Gres "$line") =~ ,gpu:(([^:,]+):)?([0-9]+) ]]; then
            gpus=${BASH_REMATCH[3]}
            echo "NodeName=$names Name=gpu ${BASH_REMATCH[2]:+Type=${BASH_REMATCH[2]}}" \
                "File=/dev/nvidia[0-$((gpus - 1))]" >>"$dir/slurm/gres.conf"
        fi
        for name in $(scontrol show hostnames "$names"); do
            echo "$(sandboxctl make "$name" <(echo "hostname $name; slurmd -D") "gpus=$gpus")" \
                "$name" >>/etc/hosts
            [[ $(get_conf_value State "$line") =~ CLOUD|FUTURE ]] || on_premises+=("$name")
        done
    done < <(grep -i '^ *NodeName=' "$SLURM_CONF")
}

start_cluster() {
    local on_premises=() has_plugin=0
    shopt -s nocasematch
    umask 022
    require_programs ip munged slurmctld slurmd sbatch unshare nsenter flock setsid
    slurm_user=$(get_conf_value SlurmUser "$(<"$SLURM_CONF")")
    slurm_user=${slurm_user:-root}
    [[ $(get_conf_value JobSubmitPlugins "$(<"$SLURM_CONF")") != *nodemgr* ]] || has_plugin=1
    make_directories
    make_network
    append_slurm_conf_defaults
    (umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")
    sandboxctl start munged
    [[ ! $accounting ]] || start_accounting
    make_on_premises_nodes
    ((!has_plugin)) || sandboxctl start helper ${backup_address:+backup-helper}
    sandboxctl start slurmctld ${backup_address:+backup-slurmctld}
    sandboxctl power-on "${on_premises[@]}"
    for name in "${on_premises[@]}"; do
        sandboxctl await node "$name"
    done
    ((!has_plugin)) || sandboxctl await placeholders
}

# These systemd variables would make the helper use the host's paths.
unset STATE_DIRECTORY NOTIFY_SOCKET
# These variables would make Slurm's commands refer to the real cluster's jobs and partitions.
for name in $(compgen -e); do
    [[ $name == SLURM_CONF || ! $name =~ ^S(LURM|BATCH|ALLOC|RUN|INFO|QUEUE|ACCT|CONTROL|CANCEL)_ ]] ||
        unset "$name"
done
export PATH=$dir/bin:$dir/installed/bin:$dir/installed/sbin:$PATH:/usr/sbin:/sbin
(start_cluster) </dev/null
if (($# == 0)); then
    echo "This is a private Slurm cluster. Try sbatch, squeue, sinfo and nodemgr-status;" \
        "exit removes it."
    set -- "${SHELL:-bash}"
fi
exec "$@"
