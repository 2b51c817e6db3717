# Files and directories. `fh_stat SEPARATOR -L|-- PATH...` prints, for each path that it can
# examine, the separator, the fields of the host's style, and the path.

fh_choose_stat() {
    if stat -c %f / >/dev/null; then
        fh_stat_style=gnu
        fh_stat() {
            format="$1%f %s %d %i %h %u %g %Y %y %Z %z %n"
            shift
            stat -c "$format" "$@"
        }
    elif stat -f %Xp / >/dev/null; then
        fh_stat_style=bsd
        fh_stat() {
            format="$1%Xp %z %d %i %l %u %g %.9Fm %.9Fc %N"
            [ "$2" = -L ] && [ ! -e "$3" ] && fh_explain "$3" # it would describe the broken link
            shift
            stat -f "$format" "$@"
        }
    else
        fh_stat_style=ls
        fh_stat() {
            separator=$1 follow=$2 status=0
            shift 2
            set -f
            for name; do
                listing=$(ls -ldin "$follow" "$name") && fh_print_listing $listing || status=1
            done
            return "$status"
        }
    fi
}

fh_print_listing() {
    [ "$follow" = -L ] && [ ! -e "$name" ] && fh_explain "$name"
    seconds=$(date -r "$name" +%s 2>/dev/null) || seconds=0
    printf '%s%s %s\n' "$separator" "$1 $2 $3 $4 $5 $6 $seconds" "$name"
}

# Fail with the reason that a path cannot be opened: shells reword it, or leave it out.
fh_explain() {
    dd if="$1" count=0 >/dev/null && fh_fail 'Resource temporarily unavailable'
    exit 1
}

fh_exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

fh_is_directory() {
    [ -d "$1" ] && [ ! -L "$1" ]
}

fh_require_searchable() {
    [ -d "$1/." ] || fh_explain "$1/."
}

# fh_require_file INODE PATH: the path still names the file that was opened.
fh_require_file() {
    [ -e "$2" ] || fh_explain "$2"
    listing=$(ls -diL "$2") || exit
    case " ${listing%%/*}" in *" $1 "*) ;; *) fh_fail 'Stale file handle' ;; esac
    [ -f "$2" ] || [ -d "$2" ] || fh_fail 'Stale file handle'
}

fh_readlink() {
    [ -L "$1" ] || [ -e "$1" ] || fh_explain "$1"
    [ -L "$1" ] || fh_fail 'Invalid argument'
    readlink -n "$1"
}

fh_resolve() {
    resolved= pending=$1/ links=0
    while [ -n "$pending" ]; do
        name=${pending%%/*} pending=${pending#*/}
        if [ "$name" = .. ]; then
            fh_require_searchable "$resolved"
            resolved=${resolved%/*}
        elif [ -L "$resolved/$name" ]; then
            links=$((links + 1))
            [ "$links" -le 40 ] || fh_fail 'Too many levels of symbolic links'
            # The slash also keeps a trailing newline from being stripped.
            pending=$(readlink -n "$resolved/$name" && echo /)$pending || exit
            case $pending in /*) resolved= ;; esac
        elif [ -n "$name" ] && [ "$name" != . ]; then
            resolved=$resolved/$name
        fi
    done
    printf %s "${resolved:-/}"
}

fh_entries() {
    fh_require_searchable "$1"
    [ -r "$1" ] || fh_fail 'Permission denied'
    cd -P "$1" || exit
    for name in * .[!.]* ..?*; do
        if [ -L "./$name" ]; then
            printf 'l%s\000' "$name"
        elif [ -f "./$name" ]; then
            printf 'f%s\000' "$name"
        elif [ -d "./$name" ]; then
            printf 'd%s\000' "$name"
        elif [ -e "./$name" ]; then
            printf 'o%s\000' "$name"
        fi
    done
}

fh_which() {
    for name; do
        [ -f "$name" ] && [ -x "$name" ] && printf %s "$name" && break
    done
    return 0
}

# fh_read PATH OFFSET SIZE
fh_read() {
    [ -f "$1" ] || fh_fail 'Stale file handle'
    if [ -s "$1" ]; then
        fh_copy_out "$2" "$3" <"$1"
    else
        fh_copy_out_briefly "$@"
    fi
}

fh_copy_out() {
    [ "$1" = 0 ] || dd bs=1 skip="$1" count=0 2>/dev/null || fh_fail 'Illegal seek'
    exec head -c "$2"
}

# Some of the kernel's files pass for empty regular ones, and block whoever reads them.
fh_copy_out_briefly() {
    [ -r "$1" ] || fh_explain "$1"
    fh_copy_out "$2" "$3" <"$1" &
    reader=$!
    (
        trap 'kill -s KILL $!; exit' TERM
        sleep 3 &
        wait $! && kill -s KILL "$reader"
    ) >/dev/null 2>&1 &
    wait "$reader" 2>/dev/null
    status=$?
    kill $! 2>/dev/null
    [ "$status" -le 128 ] || fh_fail 'Resource temporarily unavailable'
    return "$status"
}

fh_require_writable() {
    [ -f "$1" ] || fh_fail 'Stale file handle'
    true <>"$1"
}

# A digest of the first SIZE bytes of PATH, unless its change time has a fraction of a second.
fh_digest_if_coarse() {
    if [ "$fh_stat_style" != ls ]; then
        fields=$(fh_stat '' -L "$1") || exit
        fields=${fields%%/*}
        case $fields in *.*) case ${fields##*.} in 000000000*) ;; *) return ;; esac ;; esac
    fi
    [ ! -f "$1" ] || [ ! -r "$1" ] || fh_read "$1" 0 "$2" | "$fh_sum"
}

# fh_change INODE PATH CREATED COMMAND...: run a command that writes to $file.
fh_change() {
    fh_require_file "$1" "$2"
    file=$2 created=$3
    shift 3
    trap '' XFSZ
    if [ "$created" = 0 ] || [ -w "$file" ]; then
        "$@"
    else # Whoever creates a file may write to it, whatever its mode.
        chmod u+w "$file" || exit
        ("$@")
        status=$?
        chmod u-w "$file" && return "$status"
    fi
}

# `cat` does the writing because it reports errors, which not every printf does.
fh_copy_in() {
    {
        [ "$1" = 0 ] || dd bs=1 seek="$1" </dev/null 2>/dev/null || fh_fail 'Illegal seek'
        cat
    } 1<>"$file"
}

# fh_write OFFSET FORMAT...: says "whole" unless the producer died, which `cat` cannot notice.
fh_write() {
    offset=$1
    shift
    {
        {
            for format; do
                printf "$format" 2>/dev/null || exit
            done
            echo whole >&4
        } | fh_copy_in "$offset"
    } 4>&1
}

fh_write_zeros() {
    { { head -c "$2" /dev/zero 2>/dev/null && echo whole >&4; } | fh_copy_in "$1"; } 4>&1
}

fh_fill() {
    fh_require_file "$1" "$2"
    fh_copy_in 0 <"$2"
}

fh_truncate() {
    dd if=/dev/null of="$file" bs=1 seek="$1"
}

fh_choose_sync() {
    if fh_have fsync; then
        fh_sync() { fsync "$1"; }
    else
        case $(sync --help 2>&1) in
        *FILE*) fh_sync() { sync "$1"; } ;;
        *) fh_sync() { [ -f "$1" ] && dd of="$1" conv=notrunc,fsync 2>/dev/null || sync; } ;;
        esac
    fi
}

# fh_on INODE PATH COMMAND...: run the command with the path as its last argument.
fh_on() {
    fh_require_file "$1" "$2"
    file=$2
    shift 2
    "$@" "$file"
}

# fh_touch PRECISE WHOLE_SECONDS PATH
fh_touch() {
    touch -c -d "$1" "$3" 2>/dev/null || touch -c -t "$2" "$3"
}

# fh_own OWNER MODE PATH. The owner goes first: until it is right, the mode admits the wrong group.
fh_own() {
    [ -z "$1" ] || chown "$1" "$3" && chmod "$2" "$3"
}

# The mark that `ls` gives a file with an ACL, then whatever the host can show of its attributes.
fh_attributes() {
    listing=$(ls -ldL "$1") || exit
    case $listing in ??????????[+@]*) printf + ;; esac
    if fh_have getfattr; then
        getfattr -d -m - -e hex "$1" 2>/dev/null
    elif fh_have lsextattr; then
        [ -z "$(lsextattr -q user "$1" 2>/dev/null)" ] || printf +
    fi
    return 0
}

# fh_create PATH UMASK [MODE]
fh_create() {
    # `set -C` alone would open a FIFO or a device.
    fh_exists "$1" && fh_fail 'File exists'
    fh_require_searchable "${1%/*}"
    umask "$2"
    set -C
    true >"$1" || exit
    [ -z "$3" ] || chmod "$3" "$1" 2>/dev/null
    return 0
}

# Under a default ACL the umask counts for nothing, and someone may have opened the new file
# already. Swap it for one that was private from the start.
fh_recreate() {
    private=$(mktemp "${2%/*}/.farhand-XXXXXX") || exit
    chmod "$1" "$private" 2>/dev/null # some filesystems have no modes
    mv -f "$private" "$2" || {
        rm -f "$private"
        exit 1
    }
}

# fh_mkdir UMASK ARGUMENT...
fh_mkdir() {
    umask "$1"
    shift
    mkdir "$@"
}

fh_symlink() {
    fh_exists "$2" && fh_fail 'File exists'
    ln -sn -- "$1" "$2"
}

fh_choose_mv() {
    fh_mv_options=-f
    for option in -T -h --no-copy; do
        case $(mv "$option" /dev/null/a /dev/null/b 2>&1) in
        *'Not a directory') fh_mv_options="$fh_mv_options $option" ;;
        esac
    done
}

# Left to itself, mv copies where it cannot rename, and moves into a directory.
fh_rename() {
    fh_exists "$1" || fh_explain "$1"
    fh_require_searchable "${2%/*}"
    [ "${1%/*}" = "${2%/*}" ] || fh_require_one_mount "${1%/*}/." "${2%/*}/."
    [ "$1" != "$2" ] || return 0
    case $2 in "$1"/*) fh_fail 'Invalid argument' ;; esac
    if fh_is_directory "$1"; then
        ! fh_exists "$2" || fh_is_directory "$2" || fh_fail 'Not a directory'
        case $fh_mv_options in *-T*) ;; *) [ ! -d "$2" ] || rmdir "$2" || exit ;; esac
    elif [ -d "$2" ]; then
        [ -L "$2" ] && [ "$fh_mv_options" != -f ] || fh_fail 'Is a directory'
    fi
    mv $fh_mv_options "$1" "$2"
}

fh_require_one_mount() {
    if [ "$fh_kernel" = Linux ]; then
        # Bind mounts share a device number. But Linux, asked for a hard link to a directory,
        # objects to another mount before it refuses the link.
        fh_have link && program=link || program=ln
        case $("$program" "$1" "$2/$fh_marker" 2>&1) in
        *ross-device\ link) fh_fail 'Cross-device link' ;;
        esac
    fi
    [ "$(fh_device "$1")" = "$(fh_device "$2")" ] || fh_fail 'Cross-device link'
}

fh_device() {
    case $fh_stat_style in
    gnu) stat -c %d "$1" ;;
    bsd) stat -f %d "$1" ;;
    ls) df -P "$1" 2>/dev/null | { read -r _ && read -r device _ && printf %s "$device"; } ;;
    esac
}
