# What an open file does: reading, writing, and changing its attributes.

# fh_require_file INODE PATH: the path still names the file that was opened.
fh_require_file() {
    [ -e "$2" ] || fh_explain "$2"
    listing=$(ls -diL "$2") || exit
    case " ${listing%%/*}" in *" $1 "*) ;; *) fh_fail 'Stale file handle' ;; esac
    [ -f "$2" ] || [ -d "$2" ] || fh_fail 'Stale file handle'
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
    if [ -n "$fh_uutils" ] && [ "$1" != 0 ]; then # see fh_copy_in
        exec dd if=/dev/stdin bs=65536 skip="$1" count="$2" iflag=skip_bytes,count_bytes status=none
    fi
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

fh_require_readable() {
    [ -f "$1" ] || fh_fail 'Stale file handle'
    [ -r "$1" ] || fh_explain "$1"
}

fh_sha256() {
    fh_require_readable "$1"
    sha256sum <"$1"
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

# fh_copy_in OFFSET [SIZE]. `cat` does the writing because it reports errors, which not every printf
# does. uutils' dd cannot be relied on to move a descriptor that it shares with `cat` or `head`, so
# it does the work itself. It may also take a short write for success, so its count is checked.
fh_copy_in() {
    if [ -n "$fh_uutils" ] && [ "$1" != 0 ]; then
        said=$(dd of="$file" bs=65536 seek="$1" iflag=fullblock oflag=seek_bytes conv=notrunc 2>&1) ||
            fh_fail "$said"
        case $said in *[!0-9]"$2 byte"*) return ;; *) fh_fail 'No space left on device' ;; esac
    fi
    {
        [ "$1" = 0 ] || dd bs=1 seek="$1" conv=notrunc </dev/null 2>/dev/null || fh_fail 'Illegal seek'
        cat
    } 1<>"$file"
}

# fh_write OFFSET SIZE FORMAT...: says "whole" unless the producer died, which `cat` cannot notice.
fh_write() {
    offset=$1 size=$2
    shift 2
    {
        {
            for format; do
                printf "$format" 2>/dev/null || exit
            done
            echo whole >&4
        } | fh_copy_in "$offset" "$size"
    } 4>&1
}

fh_size() {
    set -f
    listing=$(ls -ldnL "$file") || exit
    set -- $listing
    size=$5
}

# fh_extend SIZE: append zeros in one write, and print where they end.
fh_extend() {
    fh_size
    before=$size
    {
        if ! dd if=/dev/zero bs="$1" count=1 ${fh_uutils:+conv=notrunc oflag=append} >&4; then
            fh_truncate "$size" 2>/dev/null
            exit 1
        fi
        # The file's size would also count what another program has appended since.
        { read -r _ size </proc/self/fdinfo/4; } 2>/dev/null && [ "$size" != 0 ] || fh_size
    } 4>>"$file" || exit
    if [ -n "$fh_uutils" ] && [ "$size" -lt $((before + $1)) ]; then
        fh_truncate "$before" 2>/dev/null
        fh_fail 'No space left on device'
    fi
    echo "$size"
}

# fh_shorten SIZE EXPECTED
fh_shorten() {
    fh_size
    [ "$size" = "$2" ] || return 0
    fh_truncate "$1" && echo shortened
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

fh_sync_directory() {
    fh_require_searchable "$1"
    fh_sync "$1"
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
