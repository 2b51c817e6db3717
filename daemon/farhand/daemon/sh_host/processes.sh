# Processes, and the resident shell's side of a job. supervisor.sh describes a job's directory.

# Set fh_identity to the pid and its start time, which a later owner of the pid does not share.
# Fails if the process has ended.
fh_identify() {
    if [ -e /proc/self/stat ]; then
        fh_read_process "/proc/$1/stat" || return
        set -- "$1" $fh_process
        fh_identity=$1-${21}-$fh_boot
    else
        kill -0 "$1" 2>/dev/null || return
        set -- "$1" $(ps -o state= -o lstart= -p "$1" 2>/dev/null)
        fh_identity=$1-${4:-unknown}$5$6$7
    fi
    case $2 in Z*) return 1 ;; esac
}

# Set fh_process to the fields after the program's name, which can hold anything.
fh_read_process() {
    fh_process=
    while read -r fh_line; do
        fh_process=${fh_line##*') '}
    done <"$1"
    [ -n "$fh_process" ]
} 2>/dev/null

fh_alive() {
    fh_identify "${1%%-*}" && [ "$fh_identity" = "$1" ]
}

fh_list_parents() {
    [ -e /proc/self/stat ] || exec ps -A -o pid= -o ppid=
    for entry in /proc/[0-9]*; do
        fh_read_process "$entry/stat" && set -- $fh_process && echo "${entry##*/} $2"
    done
}

# Stop a process and its descendants, so that none can fork away, then kill them. The root goes
# last, because its death tells others that nothing of it is left.
fh_kill_tree() {
    root=$1 descendants= fresh=$1
    while [ -n "$fresh" ]; do
        kill -s STOP $fresh 2>/dev/null
        fresh=
        set -- $(fh_list_parents)
        while [ $# -ge 2 ]; do
            case " $descendants " in *" $1 "*) ;; *)
                case " $root $descendants " in *" $2 "*) fresh="$fresh $1" ;; esac ;;
            esac
            shift 2
        done
        descendants=$descendants$fresh
    done
    fh_kill_and_wait $descendants && fh_kill_and_wait "$root"
}

fh_kill_and_wait() {
    kill -s KILL "$@" 2>/dev/null
    for pid; do
        for pause in 0 0 0 0 0 0 0 0 1 1 1 never; do
            fh_identify "$pid" || break
            [ "$pause" != never ] || return
            sleep "$pause"
        done
    done
    return 0
}

# Run the script on stdin in the background. `&` without job control would make it ignore SIGINT
# and SIGQUIT for good; but setsid forks when it finds itself leading a group.
fh_detach() {
    if fh_have setsid; then
        setsid setsid sh
    else
        sh -c 'exec 3<&0; set -m; sh <&3 3<&- &'
    fi
}

# fh_spawn JOB CWD PROGRAM SUPERVISOR_CALL. Scripts go by pipe, where `ps` does not show them.
fh_spawn() {
    fh_require_searchable "$2"
    [ -e "$3" ] || fh_explain "$3"
    [ -f "$3" ] && [ -x "$3" ] || fh_fail 'Permission denied'
    fh_make_private || fh_fail 'no temporary directory can be written, and commands need one'
    job=$fh_root/$fh_self/$1
    umask 077
    mkdir "$job" && cd "$job" && mkfifo in out err in.go out.go err.go || exit
    printf '%s\n%s\n' "$fh_supervisor" "$4" | fh_detach 2>/dev/null | {
        read -r pid || fh_fail 'the command could not be started'
        fh_identify "$pid" || fh_identity=$pid-ended
        true >"pid.$fh_identity"
    }
}

fh_enter_job() {
    fh_root_is_ours && cd "$fh_root/$fh_self/$1" 2>/dev/null ||
        fh_fail "the command's temporary directory was removed"
}

# fh_collect JOB STREAM SEGMENT OFFSET: "+" if the segment is complete, "." if the whole stream is,
# or else "-"; then the segment's bytes from the offset on.
fh_collect() {
    fh_enter_job "$1"
    next=$2.$(($3 + 1))
    if [ -e "$2.ended" ]; then
        [ -s "$next" ] && state=+ || state=.
    else
        [ -e "$next" ] && state=+ || state=-
    fi
    printf %s "$state"
    [ ! -s "$2.$3" ] || tail -c "+$(($4 + 1))" "$2.$3" || exit
    [ "$state" != + ] || { rm -f "$2.$3" && echo 1<>"$2.go"; }
}

# fh_await JOB PAUSES: give a short command the time to end. Not every `sleep` takes a fraction.
fh_await() {
    fh_enter_job "$1"
    pauses=$2
    until [ "$pauses" = 0 ] || { [ -e out.ended ] && [ -e err.ended ]; }; do
        [ ! -s out.1 ] && [ ! -s err.1 ] && sleep 0.002 || break # a full segment must be fetched
        pauses=$((pauses - 1))
    done
}

fh_progress() {
    fh_enter_job "$1"
    for name in status.* fed.*; do
        [ ! -e "$name" ] || echo "$name"
    done
    [ ! -s notice ] || echo notice
}

# fh_feed JOB NUMBER FORMAT...
fh_feed() {
    fh_enter_job "$1"
    file=fed.$2
    shift 2
    fh_write 0 "" "$@" && echo "$file" 1<>in.go
}

fh_end_input() {
    fh_enter_job "$1"
    echo 1<>in.go
}

fh_kill() {
    fh_enter_job "$1"
    fh_kill_job .
}

fh_close() {
    ! fh_root_is_ours || fh_remove_job "$fh_root/$fh_self/$1"
}

fh_has_exited() {
    set -- "$1"/status.*
    [ -e "$1" ]
}

fh_kill_job() {
    set -- "$1"/pid.*
    [ -e "$1" ] || return 0
    leader=${1##*/pid.}
    if fh_alive "$leader"; then
        # It leads no group on a host with neither setsid nor job control.
        fh_kill_group "${leader%%-*}" || fh_kill_tree "${leader%%-*}"
    elif ! fh_identify "${leader%%-*}"; then # the pid was not reused, so the group is ours
        fh_kill_group "${leader%%-*}"
    fi
    return 0
} 2>/dev/null

# Shells disagree on whether "--" is required or forbidden.
fh_kill_group() {
    kill -s KILL -- "-$1" || kill -KILL "-$1"
}

# The pumps are woken only when they can no longer make files, which tells them to discard.
fh_remove_job() {
    [ -d "$1" ] || return 0
    exec 4<>"$1/in.go" 5<>"$1/out.go" 6<>"$1/err.go" 7<>"$1/in"
    for attempt in 1 2 3 4 5; do
        rm -rf "$1" && break
    done 2>/dev/null
    echo >&4 && echo >&5 && echo >&6
}
