#!/bin/bash
# Controls the daemons and the machines of the enclosing sandbox.
# shellcheck disable=SC2154 # settings.sh assigns the variables
set -euo pipefail

dir=${NODEMGR_SANDBOX:?run this inside a sandbox}
# shellcheck source=/dev/null
. "$dir/lib/settings.sh"

print_usage() {
    cat >&2 <<EOT
Usage: sandboxctl start|stop|restart|kill DAEMON...
       sandboxctl fault NAME NUMBER|off [SIZE|ZONE|SIZE@ZONE|REGION]
       sandboxctl boot MACHINE USER_DATA [cpus=N threads=N memory=MiB disk=MiB gpus=N delay=S]
       sandboxctl halt|power-on|notice MACHINE...
       sandboxctl enter MACHINE COMMAND...
Daemons: helper slurmctld backup-helper backup-slurmctld slurmdbd database munged
Faults: ${faults[*]}
EOT
    exit 2
}

exit_with_error() {
    echo "sandboxctl: $*" >&2
    exit 1
}

# wait_until DESCRIPTION COMMAND...: retries COMMAND until it succeeds; exits after a 60 s timeout.
wait_until() {
    local description=$1 deadline=$((SECONDS + 60))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || exit_with_error "timed out after 60 s waiting for $description"
        sleep 0.05
    done
}

# Daemon control. $dir/NAME.pid exists while daemon NAME runs, and $dir/NAME.enabled exists until
# the daemon is stopped.

# A plugin built with a sanitizer requires the sanitizer runtime to be loaded first.
find_sanitizer_library() {
    ldd "$dir"/plugins/*.so 2>/dev/null | grep -o '/.*/lib[at]san[^ ]*'
}

exec_daemon() {
    echo "$BASHPID" >"$dir/$1.pid"
    case $1 in
    munged)
        exec munged --foreground --force --key-file="$dir/munge.key" --num-threads=4 \
            --pid-file=/run/munge/pid --seed-file=/run/munge/seed
        ;;
    database)
        exec mariadbd --no-defaults --user=root --datadir="$dir/database" --tmpdir=/run/scratch \
            --socket=/run/host/database.sock --bind-address=127.0.0.1 --skip-grant-tables \
            --innodb-log-file-size=8M
        ;;
    slurmdbd) exec slurmdbd -D ;;
    *slurmctld) LD_PRELOAD=$(find_sanitizer_library) exec slurmctld -D -L "$dir/log/$1.log" ;;
    *helper) exec nodemgr-helper "${helper_options[@]}" ;;
    esac
}

# Runs daemon $1. A helper is restarted whenever it exits, as under its systemd unit, until
# $dir/$1.enabled is removed.
supervise_daemon() {
    if [[ $1 == backup-* ]]; then
        echo backup >/proc/sys/kernel/hostname
        mount -t tmpfs host /run/host
    fi
    while [[ -e $dir/$1.enabled ]]; do
        (exec_daemon "$1") || true
        rm -f "$dir/$1.pid"
        [[ $1 == *helper ]] || break
        sleep 0.3
    done
    rm -f "$dir/$1.enabled"
}

is_daemon_stopped() {
    flock -n "$dir/$1.lock" true
}

is_daemon_ready() {
    [[ -e $dir/$1.enabled ]] || exit_with_error "$1 did not start:"$'\n'"$(tail -n 5 "$(get_output_path "$1")")"
    case $1 in
    munged) [[ -S /run/munge/munge.socket.2 ]] ;;
    database) [[ -S /run/host/database.sock ]] ;;
    slurmdbd) grep -qs 'slurmdbd version .* started' "$dir/log/slurmdbd.log" &&
        sacctmgr show cluster >/dev/null 2>&1 ;;
    slurmctld) is_listening "$1" && scontrol ping | grep -q 'primary.* UP' ;;
    backup-slurmctld) is_listening "$1" ;;
    *helper) [[ -S $dir/$1.sock ]] ;;
    esac
}

# Succeeds if daemon $1 listens on port 6817 (0x1AA1). Reads /proc instead of running a Slurm
# command, because those commands wait 1 s before they retry a closed port.
is_listening() {
    grep -qs ':1AA1 [0:]* 0A' "/proc/$(cat "$dir/$1.pid" 2>/dev/null)/net/tcp"
}

# Prints the path of the file for daemon $1's stdout and stderr. Slurm's daemons use $1.stderr,
# because they write $1.log themselves, with timestamps.
get_output_path() {
    [[ $1 == *slurm* ]] && echo "$dir/log/$1.stderr" || echo "$dir/log/$1.log"
}

start_daemon() {
    local network=sandbox socket=$dir/helper.sock
    if [[ $1 == backup-* ]]; then
        [[ $backup_address ]] || exit_with_error "this sandbox was started without --backup"
        network=backup socket=$dir/backup-helper.sock
    fi
    if is_daemon_stopped "$1"; then
        rm -f "$dir/$1.sock"
        touch "$dir/$1.enabled"
        NODEMGR_SOCKET=$socket setsid -f flock -o "$dir/$1.lock" \
            nsenter --net="/run/netns/$network" unshare --uts --mount env -C / \
            "$0" supervise "$1" </dev/null >>"$(get_output_path "$1")" 2>&1
    fi
    wait_until "$1" is_daemon_ready "$1"
}

# signal_daemon_and_check_exit SIGNAL DAEMON DEADLINE: sends SIGNAL; succeeds if DAEMON has exited.
signal_daemon_and_check_exit() {
    local signal=$1
    # Send SIGKILL to slurmctld once $SECONDS reaches DEADLINE, because before Slurm 24.11.6 it can
    # block indefinitely on slurmscriptd after saving its state.
    [[ $2 != *slurmctld ]] || ((SECONDS < $3)) || signal=KILL
    { kill "-$signal" "$(cat "$dir/$2.pid")"; } 2>/dev/null
    is_daemon_stopped "$2"
}

stop_daemon() {
    rm -f "$dir/$1.enabled"
    wait_until "$1 to end" signal_daemon_and_check_exit "${2:-TERM}" "$1" $((SECONDS + 30))
}

restart_daemon() {
    stop_daemon "$1"
    start_daemon "$1"
}

kill_daemon() {
    stop_daemon "$1" KILL
    [[ $1 != *helper ]] || start_daemon "$1"
}

has_registered() {
    [[ $(sinfo --noheader --nodes="$1" --format=%t) != *unk* ]]
}

# Succeeds if the number of placeholder nodes is positive and unchanged since the previous call,
# because the worker creates them in several Slurm API calls.
has_placeholders() {
    local previous_count=${placeholders:-0}
    placeholders=$(scontrol --future --oneliner show node | grep -c ' State=FUTURE')
    ((placeholders > 0 && placeholders == previous_count))
}

wait_for_condition() {
    case $1 in
    node) wait_until "node $2 to register" has_registered "$2" ;;
    placeholders) wait_until "the plugin's placeholders" has_placeholders ;;
    esac
}

# Machine control. machine.sh describes the files in a machine's directory.

find_machine_directory() {
    local directory=$dir/machines/$1
    [[ -d $directory ]] || directory=$dir/machines/${1#"$prefix"-}
    [[ -d $directory ]] || exit_with_error "there is no machine $1"
    echo "$directory"
}

# Prints the IP address of the machine in directory $1. The address derives from the machine's line
# number in the append-only file $dir/addresses, so no lock is needed.
get_machine_address() {
    local number
    if [[ ! -s $1/address ]]; then
        echo "$1" >>"$dir/addresses"
        number=$(grep -nxFm1 "$1" "$dir/addresses")
        number=$((${number%%:*} - 1))
        echo "${address%.*.*}.$((1 + number / 250 % 250)).$((1 + number % 250))" >"$1/address"
    fi
    echo "$(<"$1/address")"
}

make_machine() {
    local directory=$dir/machines/$1
    mkdir -p "$directory"
    cat "$2" >"$directory/user-data"
    shift 2
    printf '%s\n' "$@" >"$directory/hardware"
    get_machine_address "$directory"
}

# flock holds $directory/lock while the machine runs, which prevents a second machine.sh process
# from starting.
launch_machine() {
    local directory=$dir/machines/$1
    get_machine_address "$directory" >/dev/null
    setsid -f flock -F -w 5 "$directory/lock" "$dir/lib/machine.sh" "$directory" \
        </dev/null >>"$directory/console" 2>&1
}

power_on_machine() {
    local directory
    directory=$(find_machine_directory "$1")
    rm -f "$directory"/{off,notice}
    launch_machine "${directory##*/}"
}

halt_machine() {
    local directory
    directory=$(find_machine_directory "$1")
    touch "$directory/off"
    [[ ! -p $directory/power ]] || echo 1<>"$directory/power"
    flock -w 30 "$directory/lock" true
}

send_notice() {
    local directory
    directory=$(find_machine_directory "$1")
    touch "$directory/notice"
}

enter_machine() {
    local directory pid
    directory=$(find_machine_directory "$1")
    pid=$(<"$directory/pid")
    shift
    exec nsenter --target="$pid" --mount --net --uts --ipc --root --wd="$PWD" \
        --pid="/proc/$pid/ns/pid_for_children" "$@"
}

set_fault() {
    local file=$dir/faults/$1${3:+@$3}
    [[ " ${faults[*]} " == *" $1 "* && $2 =~ ^(off|[0-9]+(\.[0-9]+)?)$ ]] || print_usage
    rm -f "$file.used"
    if [[ $2 == off ]]; then
        rm -f "$file"
    else
        echo "$2" >"$file.new"
        mv "$file.new" "$file"
    fi
}

run_for_each_name() {
    local action=$1 name
    shift
    for name; do
        "$action" "$name"
    done
}

run_for_each_daemon() {
    local name
    for name in "${@:2}"; do
        [[ $name =~ ^((backup-)?(helper|slurmctld)|slurmdbd|database|munged)$ ]] || print_usage
    done
    run_for_each_name "$@"
}

command=${1:-}
shift || print_usage
case $command:$# in
power-on:*) run_for_each_name power_on_machine "$@" ;;
*:0) print_usage ;;
start:* | stop:* | restart:* | kill:*) run_for_each_daemon "${command}_daemon" "$@" ;;
halt:* | launch:*) run_for_each_name "${command}_machine" "$@" ;;
notice:*) run_for_each_name send_notice "$@" ;;
supervise:1) supervise_daemon "$@" ;;
await:*) wait_for_condition "$@" ;;
fault:[23]) set_fault "$@" ;;
*:1) print_usage ;;
enter:*) enter_machine "$@" ;;
make:*) make_machine "$@" ;;
boot:*)
    make_machine "$@"
    power_on_machine "$1"
    ;;
*) print_usage ;;
esac
