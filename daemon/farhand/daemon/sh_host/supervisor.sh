# Runs one command, apart from the resident shell, in the job's directory:
#
#   in out err     FIFOs: the command's stdin, stdout and stderr
#   fed.N          input that waits its turn; a line on the FIFO in.go names each
#   out.N err.N    output, in numbered segments; a line on out.go or err.go allows one more
#   out.ended      all of that stream is in its segments
#   pid.IDENTITY   the command's process
#   status.N       it has exited; `notice` holds what the shell said if a signal killed it
#
# Facts are the names of empty files, which can be made even when the disk is full.

# Keeps two segments at most, of 128 reads each. With bs=, dd passes on a short read at once.
pump() {
    number=0
    while dd bs=4096 count=128 >"$1.$number"; do
        # An empty segment is the end of the stream, and a missing one the end of the job.
        [ -s "$1.$number" ] || break
        [ "$number" = 0 ] || read -r _ <&4
        number=$((number + 1))
    done
    true >"$1.ended"
    # Background children must not get SIGPIPE.
    cd / && exec cat >/dev/null 4<&-
}

feed() {
    while read -r name <&4 && [ -n "$name" ]; do
        cat "$name"
        rm -f "$name"
    done
}

# The shell starts with no variable but PATH, so that the script can export just the command's own.
lead_group() {
    if command -v setsid >/dev/null; then
        setsid env -i "PATH=$PATH" sh
    else
        sh -c 'set -m; env -i "PATH=$PATH" sh; exit $?'
    fi
}

# supervise MARKER SCRIPT. The script must print its pid on descriptor 7, and use 5 and 6 as the
# command's stdout and stderr. The marker follows the command's last output on both, since a
# background child can keep them from ever ending.
supervise() {
    exec 7>&1 >/dev/null </dev/null
    (exec 7>&- 4<>in.go >in && feed) &
    (exec 7>&- 4<>out.go <out && pump out) &
    (exec 7>&- 4<>err.go <err && pump err) &
    exec 5>out 6>err 2>notice
    printf '%s\n' "$2" | lead_group
    true >"status.$?"
    printf %s "$1" >&5
    printf %s "$1" >&6
    exit
}
