# The resident shell's frame: replies, what the host offers, and cleaning up.
#
# Every request runs in a subshell, so functions may use variables, `cd` and `exit` freely. Paths
# are absolute, and so never look like options.

# fh MARKER COMMAND...: the reply is OUTPUT MARKER STATUS " " ERRORS MARKER.
fh() {
    fh_marker=$1
    shift
    { fh_errors=$("$@" 2>&1 >&3 3>&- </dev/null); } 3>&1
    fh_status=$?
    printf '%s%s %s%s' "$fh_marker" "$fh_status" "$fh_errors" "$fh_marker"
}

# In a chain, these three take the place of `fh`. Once a step has failed, the rest is skipped.
fh_first() {
    fh_going=yes
    fh_step "$@"
}

fh_step() {
    fh_then "$@"
    [ "$fh_status" = 0 ] || fh_going=
}

fh_then() {
    if [ -n "$fh_going" ]; then
        fh "$@"
    else
        printf '%s999 %s' "$1" "$1"
    fi
}

# fh_expect "STATUS TEXT" COMMAND...
fh_expect() {
    expected=$1
    shift
    said=$("$@" 2>&1)
    [ "$? $said" = "$expected" ] || fh_fail "${said:-an answer was not the expected one}"
}

fh_fail() {
    printf '%s\n' "$1" >&2
    exit 1
}

fh_have() {
    command -v "$1" >/dev/null
}

fh_environment() {
    cat "/proc/$$/environ" 2>/dev/null ||
        awk 'BEGIN { for (name in ENVIRON) printf "%s=%s%c", name, ENVIRON[name], 0 }'
}

fh_begin() {
    export LC_ALL=C TZ=UTC0
    unset BASH_ENV BLOCK_SIZE CDPATH CLICOLOR_FORCE ENV IFS LS_BLOCK_SIZE POSIXLY_CORRECT
    unset QUOTING_STYLE TIME_STYLE
    # Handlers, because commands would inherit a signal that is ignored.
    trap exit HUP INT PIPE TERM
    trap fh_end EXIT
    fh_uid=$(id -u) fh_kernel=$(uname -s) fh_host=$(uname -n)
    fh_boot=$(fh_boot_id)
    case $(dd --version) in *uutils* | *'dd 0.'*) fh_uutils=yes ;; *) fh_uutils= ;; esac
    fh_choose_stat
    fh_choose_mv
    fh_choose_sync
    fh_choose_attributes
    for fh_sum in cksum md5sum sha256sum cat; do
        fh_have "$fh_sum" && break
    done
    fh_identify $$
    fh_self=$fh_identity
    fh_try_roots fh_make_private
    (fh_sweep)
}

fh_facts() {
    printf '%s\000' "$fh_uid" "$fh_kernel" "$fh_host" "$fh_boot" "$(umask)" "$fh_stat_style"
    pwd -P
}

# Run a command with each possible $fh_root in turn, until it succeeds.
fh_try_roots() {
    for fh_base in "${TMPDIR:-/tmp}" /tmp /var/tmp /dev/shm; do
        fh_root=$fh_base/farhand-sh-$fh_uid
        "$@" && return
    done
    # A home can be shared with other machines, whose processes would all look dead.
    fh_root=$HOME/.farhand-sh-$fh_host
    "$@"
}

# Each of a user's sessions has a directory in $fh_root, named after its process. The last to leave
# removes $fh_root, perhaps just as another arrives: hence the attempts.
fh_make_private() {
    case $fh_root in /*) ;; *) return 1 ;; esac
    for fh_attempt in 1 2 3; do
        [ -d "$fh_root" ] || (umask 077 && mkdir -m 700 "$fh_root")
        if fh_root_is_ours; then
            [ -d "$fh_root/$fh_self" ] || mkdir -m 700 "$fh_root/$fh_self" && return
        fi
    done 2>/dev/null
    return 1
}

fh_root_is_ours() {
    [ -d "$fh_root" ] && [ ! -L "$fh_root" ] && [ -O "$fh_root" ]
}

fh_end() {
    trap '' HUP INT PIPE TERM
    fh_root_is_ours || return
    fh_clear_session "$fh_root/$fh_self"
    fh_sweep
    rmdir "$fh_root"
} >/dev/null 2>&1 </dev/null

# Clean up after sessions that were killed outright.
fh_sweep() {
    fh_root_is_ours || return 0
    for session in "$fh_root"/*; do
        [ ! -d "$session" ] || fh_alive "${session##*/}" || fh_clear_session "$session"
    done
}

fh_clear_session() {
    for job in "$1"/job-*; do
        [ -d "$job" ] || continue
        fh_has_exited "$job" || fh_kill_job "$job"
        (fh_remove_job "$job")
    done
    rm -rf "$1"
}

# A session claims a lock in its own directory, and holds it if no live session has a claim too.
# Nobody ever takes over another's claim, so there is no race in breaking a dead holder's lock.
fh_lock() {
    (fh_try_roots fh_find_holder "$@") && echo busy && return
    fh_make_private || return 0
    for name; do
        true >"$fh_root/$fh_self/lock-$name"
    done
    (fh_try_roots fh_find_holder "$@") || return 0
    fh_unlock "$@"
    echo busy
}

fh_unlock() {
    fh_root_is_ours || return 0
    for name; do
        rm -f "$fh_root/$fh_self/lock-$name"
    done
}

# Tried in every root, since a disk that was full may have sent some session to another.
fh_find_holder() {
    fh_root_is_ours || return
    for name; do
        for claim in "$fh_root"/*/"lock-$name"; do
            holder=${claim%/*}
            holder=${holder##*/}
            [ -e "$claim" ] && [ "$holder" != "$fh_self" ] && fh_alive "$holder" && return
        done
    done
    return 1
}

fh_evict() {
    fh_try_roots fh_find_holder "$@" || return 0
    case $holder in *-unknown) fh_fail 'Operation not supported' ;; esac
    fh_kill_tree "${holder%%-*}" || fh_fail 'Device or resource busy'
    fh_sweep
}
