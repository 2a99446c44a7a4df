# shellcheck shell=bash
# Completes nodemgr and nodemgr-status. Commands and options come from --help.

_nodemgr_print_column() {
    "${@:2}" 2>/dev/null | cut -d'|' -f"$1"
}

_nodemgr_list_candidates() {
    local program=$1 word=$2 previous=$3 command=
    [[ $program == *-status ]] || ((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}
    if [[ $word == -* ]]; then
        "$program" ${command:+"$command"} --help 2>/dev/null |
            sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p'
        return
    fi
    case $command:$previous in
    *:--by) echo size user account job ;;
    *:--strategy) echo pack spread strict-pack strict-spread ;;
    *:--user) compgen -u -- "$word" ;;
    *:--account) _nodemgr_print_column 1 sacctmgr --noheader --parsable2 list accounts ;;
    *:--launch | *:--size | reprice:reprice)
        "${program%-status}" sizes 2>/dev/null | awk 'NR > 1 { print $1 }'
        ;;
    *:--node | keep:* | retire:*)
        _nodemgr_print_column 1 "${program%-status}-status" --nodes --parsable --noheader
        ;;
    setup:setup) echo ec2 gce azure openstack exec ;;
    :*nodemgr) "$program" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p' ;;
    esac
}

_nodemgr() {
    local candidate
    COMPREPLY=()
    while read -r candidate; do
        [[ $candidate != "$2"* ]] || COMPREPLY+=("$candidate")
    done < <(_nodemgr_list_candidates "$@" | tr ' ' '\n' | grep .)
}

complete -o default -F _nodemgr nodemgr nodemgr-status
