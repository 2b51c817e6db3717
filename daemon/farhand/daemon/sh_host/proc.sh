# What Linux shows of other processes: the files that they have open, and their mounts.

# fh_descriptors ENDING PATH: prints PID POSITION FLAGS for each descriptor that has the file open.
# Only links whose text has that ending are followed, since a file on a dead mount would hang.
fh_descriptors() {
    if [ "$fh_kernel" != Linux ]; then
        fh_bsd_descriptors "$2"
        return 0
    fi
    [ -d /proc/self/fdinfo ] || return 0
    ls -ln /proc/self/fd /proc/[0-9]*/fd 2>/dev/null | awk -v ending="$1" '
        /^\/proc\// { split($0, parts, "/"); pid = parts[3] }
        substr($0, length($0) - length(ending) + 1) == ending && /^l.* -> \// {
            print pid, $9
        }' | while read -r pid number; do
        [ "/proc/$pid/fd/$number" -ef "$2" ] || continue
        { read -r _ position && read -r _ flags; } 2>/dev/null <"/proc/$pid/fdinfo/$number" &&
            echo "$pid $position $flags"
    done
    return 0
}

fh_mount_table() {
    [ ! -r /proc/self/mountinfo ] || cat /proc/self/mountinfo
}

# fh_mounts TEXT: one table is read for each namespace, which is known by its first mount.
fh_mounts() {
    [ -r /proc/self/mountinfo ] || return 0
    printf '%s\n' /proc/[0-9]* | text=$1 awk '{
        table = $0 "/mountinfo"
        if ((getline <table) > 0 && !seen[$1]++) {
            do {
                if (index($0, ENVIRON["text"])) print
            } while ((getline <table) > 0)
        }
        close(table)
    }'
}
