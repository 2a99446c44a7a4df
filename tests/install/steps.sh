#!/bin/bash
# steps.sh METHOD: runs the documented installation steps on the booted site.
# `run_documented_command` runs the manual's lines verbatim.
set -euo pipefail
method=$1
pages=(/srv/build/nodemgr/README.md /srv/build/nodemgr/docs/install.md)
cd /home/admin
trap 'echo "FAILED at line $LINENO"; journalctl --no-pager -n 40; tail /var/lib/nodemgr/cloud/*/console' ERR

run_as_admin() {
    echo "\$ $1" >&2
    runuser -u admin -- env PATH=/usr/local/bin:/usr/bin:/bin bash -e -c "$1"
}

# run_documented_command PREFIX [SED_SCRIPT]: runs the first line in `pages` that starts with
# PREFIX, after editing it with SED_SCRIPT.
run_documented_command() {
    local line
    line=$(grep -hm1 "^$1" "${pages[@]}" | sed -n "${2:-};1p")
    run_as_admin "${line:?the manual has no line \"$1\"}"
}

wait_until() {
    timeout 120 bash -o pipefail -c "until $1; do sleep 0.5; done"
}

assert_fails() {
    ! "$@"
}

start_site() {
    ip link add cloud up address 02:00:00:00:00:01 type bridge
    ip address add 10.200.0.1/16 dev cloud
    ip netns attach sandbox 1
    mkdir -p /run/scratch
    test-cloud serve &
    systemctl start slurmctld
    wait_until 'sinfo | grep debug'
    echo "passed: Slurm works before nodemgr is installed"
}

install_packages() {
    (cd /srv/build/nodemgr && run_documented_command 'sudo apt-get install \.\./')
}

install_source() {
    run_as_admin 'git config --global safe.directory "*" && git clone file:///srv/build/nodemgr'
    (
        cd nodemgr
        run_documented_command 'autoreconf '
        run_documented_command 'sudo make install'
        run_documented_command 'sudo systemd-sysusers'
    )
    rm -rf nodemgr
}

# Applies the slurm.conf lines and commands that `nodemgr setup` prints, then runs doctor.
run_documented_setup() {
    local cloud=/usr/local/bin/test-cloud conf=/etc/slurm/slurm.conf
    run_documented_command 'sudo nodemgr setup ec2' "s|ec2|exec create=$cloud list=$cloud destroy=$cloud \
instance_id='basename \$NODEMGR_MACHINE'|" | tee advice
    sed -i "$(grep -o 'slurm.conf:[0-9]*' advice | sed 's/.*:\(.*\)/\1d/')" "$conf"
    grep '^[A-Z]' advice >>"$conf"
    sed -n 's/^# *\(ln -sf .*\)/\1/p' advice | sh -e
    grep -x JobSubmitPlugins=throttle,nodemgr "$conf"
    run_documented_command 'sudo systemctl restart nodemgr-helper slurmctld'
    run_documented_command 'sudo nodemgr doctor' | tee findings
    grep '0 failures, 0 warnings' findings
    [[ $(ps -o user= -C slurmctld | sort -u) == slurm && $(ps -o user= -C nodemgr-helper) == nodemgr ]]
    systemd-analyze verify --man=no nodemgr-helper.service
    systemd-analyze security nodemgr-helper.service | tail -n 1
    echo "passed: setup's lines satisfy the doctor, with slurmctld as slurm and the helper as nodemgr"
}

run_jobs() {
    [[ $(run_documented_command 'srun -p cloud') == nm-i1 ]]
    run_documented_command 'nodemgr-status'
    run_as_admin 'sbatch --wait -p cloud -c8 --wrap hostname'
    [[ $(jq -r .size /var/lib/nodemgr/cloud/i[12]/running | xargs) == "small medium" ]]
    journalctl -u nodemgr-helper | grep 'admit nm-i2'
    echo "passed: each job ran on the cheapest size that fits"

    [[ $(systemctl show --value -p OOMPolicy slurmctld) == continue ]]
    kill -KILL "$(pgrep -u slurm -x nodemgr-worker)"
    systemctl kill --signal=KILL nodemgr-helper
    sed -i 's/idle: auto/idle: 2s/' /etc/nodemgr/sizes.yaml
    wait_until 'nodemgr-status --json | jq -e ".destroyed == 2 and .nodes == []"'
    run_documented_command 'sudo nodemgr doctor --launch'
    echo "passed: a killed worker and helper came back and released the idle nodes, and a launch test works"
}

assert_helper_updates_hosts_file() {
    mkdir /etc/systemd/system/nodemgr-helper.service.d /srv/cluster
    install -o nodemgr -m 644 /etc/hosts /srv/cluster/hosts
    sed -n '/^\[Service\]/,/^ReadWritePaths/p' "${pages[1]}" \
        >/etc/systemd/system/nodemgr-helper.service.d/paths.conf
    echo 'hosts_file = "/srv/cluster/hosts";' >>/etc/nodemgr/nodemgr.conf
    systemctl daemon-reload
    systemctl restart nodemgr-helper
    wait_until 'nodemgr-status --json | jq -e .active'
    nodemgr hold ready --cpus 2
    wait_until 'grep nm-i4 /srv/cluster/hosts'
    wait_until 'nodemgr-status --nodes | grep idle'
    echo "passed: the manual's drop-in lets the helper write a hosts file"
}

# repack_package NAME PACKAGE SED_SCRIPT: rebuilds PACKAGE as NAME.deb, after editing its control
# file with SED_SCRIPT.
repack_package() {
    dpkg-deb --raw-extract "$2" "$1"
    sed -i "$3" "$1/DEBIAN/control"
    dpkg-deb --build "$1"
}

is_slurmctld_version() {
    [[ $(dpkg-query -W -f '${db:Status-Status} ${Version}' slurmctld) == "installed $1"* ]]
}

verify_slurm_package_upgrade() {
    local next=s/22.05.8/22.05.9/g
    repack_package slurm /var/cache/apt/archives/slurmctld_*.deb "/^Version:/$next"
    repack_package plugin /srv/build/nodemgr-slurm-plugin_*.deb "$next"
    assert_fails dpkg --install slurm.deb
    assert_fails apt-get install ./slurm.deb
    assert_fails apt-get remove nodemgr
    assert_fails dpkg --force-depends --remove nodemgr
    is_slurmctld_version 22.05.8
    systemctl restart slurmctld
    nodemgr doctor
    echo "passed: neither dpkg nor apt leaves a controller that cannot start"
    apt-get install ./slurm.deb ./plugin.deb
    is_slurmctld_version 22.05.9
    echo "passed: Slurm and a rebuilt plugin are upgraded together"
}

uninstall_nodemgr() {
    run_documented_command 'sudo nodemgr wind-down'
    assert_fails compgen -G '/var/lib/nodemgr/cloud/*/running'
    sed -i 's/,nodemgr$//' /etc/slurm/slurm.conf
    run_documented_command 'sudo systemctl restart slurmctld'
    run_documented_command 'sudo scontrol delete'
    [[ $method != packages ]] || run_documented_command 'sudo apt-get remove'
    systemctl restart slurmctld
    [[ $(scontrol --future show node | grep -c NodeName=) == 1 ]]
    echo "passed: after the uninstall, Slurm starts with only its own node"
}

start_site
"install_$method"
run_documented_setup
run_jobs
assert_helper_updates_hosts_file
[[ $method != packages ]] || verify_slurm_package_upgrade
uninstall_nodemgr
echo "all steps passed"
