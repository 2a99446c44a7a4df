#!/bin/bash
# machine.sh DIRECTORY: one run of a machine, from power on to power off. DIRECTORY holds:
#   hardware   KEY=VALUE lines        user-data  the boot script     console  that script's output
#   address    the IP address         notice     exists after an interruption notice
#   off        exists if powered off  power      a FIFO; writing a line to it ends the machine
set -euo pipefail

directory=$1
cpus=1 threads=1 memory=1024 disk=0 gpus=0 delay=0
# shellcheck source=/dev/null
. "$directory/hardware"

# A PID namespace kills the machine's jobs when the machine powers off, and confines a real poweroff
# command.
if (($$ != 1)); then
    echo $$ >"$directory/pid"
    [[ -p $directory/power ]] || mkfifo "$directory/power"
    exec unshare --pid --fork --mount-proc --net --uts --ipc "$0" "$directory"
fi

# A fixed MAC address keeps other machines' ARP caches valid after a restart.
connect_network() {
    local address link
    address=$(<"$directory/address")
    # shellcheck disable=SC2086 # intentional word splitting
    printf -v link '02:00:%02x:%02x:%02x:%02x' ${address//./ }
    { echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6; } 2>/dev/null || true
    nsenter --net=/run/netns/sandbox \
        ip link add up master cloud type veth peer name eth0 address "$link" netns 1
    ip -batch - <<<"link set lo up"$'\n'"address add $address/16 dev eth0"$'\n'"link set eth0 up"
    echo "ip-${address//./-}" >/proc/sys/kernel/hostname
}

add_gpus() {
    mkdir -p /run/host/dev/{pts,shm}
    mount --bind /run/host/dev /run/host/dev
    cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} /run/host/dev
    ln -s pts/ptmx /run/host/dev/ptmx
    mount -t devpts -o ptmxmode=666 devpts /run/host/dev/pts
    for ((gpu = 0; gpu < gpus; gpu++)); do
        mknod -m 666 "/run/host/dev/nvidia$gpu" c 1 3
    done
    mount --move /run/host/dev /dev
}

add_hardware() {
    mount -t tmpfs host /run/host
    mount -t tmpfs nodemgr /run/nodemgr
    # $disk is in MiB. If it is 0, use 4 KiB, because size=0 would make the tmpfs unlimited.
    mount -t tmpfs -o "size=$((disk ? disk * 1024 : 4))k" scratch /run/scratch
    echo "MemTotal: $((memory * 1024)) kB" >/run/host/meminfo
    mount --bind /run/host/meminfo /proc/meminfo
    export HWLOC_SYNTHETIC="package:1 core:$((cpus / threads)) pu:$threads"
    ((gpus == 0)) || add_gpus
}

poweroff() {
    touch "$NODEMGR_MACHINE/off"
    echo >"$NODEMGR_MACHINE/power"
}

# A power-off creates $directory/off before it writes to the power FIFO. Opening the FIFO before
# checking for that file ensures that this script detects either the file or the write.
exec 3<>"$directory/power"
[[ ! -e $directory/off ]] || exit 0
trap ': >"$directory/off"' EXIT
if read -r -t "$delay" -u 3; then
    exit 0
fi
cd /
connect_network
add_hardware
export NODEMGR_MACHINE=$directory NODEMGR_JOIN_LOG=$directory/console
export -f poweroff
setsid -f bash "$directory/user-data" 3>&-
read -r -u 3
