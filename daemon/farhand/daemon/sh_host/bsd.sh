# What macOS and FreeBSD do differently. It is tested only against a simulation of their programs.

fh_boot_id() {
    case $fh_kernel in
    Darwin) PATH=$PATH:/usr/sbin sysctl -n kern.bootsessionuuid | tr A-F a-f ;;
    FreeBSD) PATH=$PATH:/sbin sysctl -b kern.boot_id | od -An -v -tx1 | tr -d ' \n' ;;
    *) read -r id </proc/sys/kernel/random/boot_id && echo "$id" ;;
    esac
}

# macOS shows the directories on its data volume at the root too. Set $resolved to the short name.
fh_skip_firmlink() {
    case $resolved in /System/Volumes/Data/*) ;; *) return 0 ;; esac
    short=${resolved#/System/Volumes/Data/}
    [ -L "/${short%%/*}" ] || [ ! "/$short" -ef "$resolved" ] || resolved=/$short
}

fh_can_carry_attributes() {
    case $fh_kernel in
    Darwin) fh_have xattr ;;
    FreeBSD) fh_have lsextattr && fh_have getfacl ;;
    *) return 1 ;;
    esac
}

# An ACL is only compared. A new file has the same one if the directory handed it down.
fh_acl() {
    if [ "$fh_kernel" = Darwin ]; then
        listing=$(ls -ldeqL "$1") || exit
        printf '%s\n' "$listing" | sed 1d
    else
        listing=$(ls -ldL "$1") || exit
        case $listing in ??????????+*) getfacl -q "$1" ;; esac
    fi
}

# fh_carry_attributes ORIGINAL COPY
fh_carry_attributes() {
    if [ "$fh_kernel" = Darwin ]; then
        names=$(xattr "$1") || return
    else
        names=$(lsextattr -q user "$1" 2>/dev/null | tr '\t' '\n')
    fi
    printf '%s\n' "$names" | while IFS= read -r name; do
        case $fh_kernel:$name in
        *: | Darwin:com.apple.provenance | Darwin:com.apple.macl) ;; # only the system sets these
        Darwin:*) value=$(xattr -px -- "$name" "$1") && xattr -wx -- "$name" "$value" "$2" ;;
        *)
            getextattr -qq user "$name" "$1" >/dev/null &&
                getextattr -qq user "$name" "$1" | setextattr -i user "$name" "$2"
            ;;
        esac || exit
    done
}

# As fh_descriptors, but only the writers, and with no position. Where the host does not tell, a
# writer is taken to append, as on Linux.
fh_bsd_descriptors() {
    case $fh_kernel in
    Darwin)
        PATH=$PATH:/usr/sbin lsof -w -F pa -- "$1" |
            awk '/^p/ { pid = substr($0, 2) } /^a[wu]/ { print pid, 0, "2001" }'
        ;;
    FreeBSD)
        fuser -f "$1" 2>&1 | sed -n '$s/.*://p' | tr ' ' '\n' |
            awk '/^[0-9]+[a-z]*w/ { print $0 + 0, 0, ($0 ~ /a/ ? "2001" : "1") }'
        ;;
    esac 2>/dev/null
}
