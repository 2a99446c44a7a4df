#!/bin/bash
# site.sh METHOD: configures a clean root as a Slurm controller without nodemgr, and downloads the
# packages that METHOD needs, because the test has no network.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
script_directory=$(dirname "$0")

echo 'APT::Get::Assume-Yes "true"; APT::Install-Recommends "false";' >/etc/apt/apt.conf.d/60test
apt-get -qq update
apt-get -qq install systemd dbus slurmctld slurmd munge iproute2 procps jq git sudo
if [[ $1 == packages ]]; then
    apt-get -qq install --download-only /srv/build/nodemgr_*.deb /srv/build/nodemgr-slurm-plugin_*.deb
else
    "$script_directory/../../.ci/install" build
fi

printf '127.0.0.1 localhost\n10.200.0.1 controller\n' >/etc/hosts
echo controller >/etc/hostname
useradd --create-home admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
systemctl mask slurmd

# Each node has simulated hardware, and shares the controller's file system except for /run/host.
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<EOT
ClusterName=cluster
SlurmctldHost=controller(10.200.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/host/slurmd.pid
SlurmdSpoolDir=/run/host/slurmd
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
JobSubmitPlugins=throttle
NodeName=own1 NodeAddr=10.200.9.9 CPUs=1 State=DOWN
PartitionName=debug Nodes=ALL Default=YES
EOT

install "$script_directory/cloud.sh" /usr/local/bin/test-cloud
install "$script_directory/../../helper/sandbox/machine.sh" /usr/local/bin/test-machine
cat >/etc/systemd/system/install-test.service <<EOT
[Unit]
Wants=dbus.service munge.service
After=dbus.service munge.service
SuccessAction=exit
FailureAction=exit

[Service]
Type=oneshot
TimeoutStartSec=20min
Environment=CFLAGS=-O0
ExecStart=$script_directory/steps.sh $1
StandardOutput=append:/srv/build/$1.log
EOT
