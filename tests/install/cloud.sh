#!/bin/bash
# A fake cloud for the exec driver. Its actions run as the helper's user, confined by the systemd
# unit, and only write directories. `serve` runs as root and boots each directory as a machine.
set -euo pipefail
shopt -s nullglob
machines=/var/lib/nodemgr/cloud

create_machines() {
    local request directory number
    request=$(cat)
    mkdir -p "$machines"
    for _ in $(seq "$(jq .count <<<"$request")"); do
        number=1
        until mkdir "$machines/i$number" 2>/dev/null; do ((++number < 250)); done
        directory=$machines/i$number
        echo "10.200.1.$number" >"$directory/address"
        jq -r .user_data <<<"$request" >"$directory/user-data"
        jq -r '"cpus=\(.cpus) memory=\(.memory_mib)"' <<<"$request" >"$directory/hardware"
        jq "{id: \"i$number\", address: \"10.200.1.$number\", state: \"running\", tags, size}" \
            <<<"$request" | tee "$directory/draft"
        mv "$directory/draft" "$directory/running"
    done | jq --slurp '{machines: .}'
}

destroy_machines() {
    for id in $(jq -r '.ids[]'); do
        [[ ! -e $machines/$id/running ]] || mv "$machines/$id/running" "$machines/$id/off"
    done
    echo '{}'
}

serve_machines() {
    while sleep 0.3; do
        for directory in "$machines"/*; do
            if [[ -e $directory/running && ! -e $directory/console ]]; then
                setsid -f test-machine "$directory" >"$directory/console" 2>&1
            elif [[ -e $directory/off && -p $directory/power ]]; then
                echo 1<>"$directory/power"
            fi
        done
    done
}

case $1 in
list) jq --slurp '{machines: .}' /dev/null "$machines"/*/running ;;
create | destroy | serve) "$1_machines" ;;
esac
