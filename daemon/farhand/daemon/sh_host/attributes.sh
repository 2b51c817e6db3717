# Giving a new file another's owner, mode, ACL and extended attributes.

# macOS and FreeBSD have programs that carry attributes over; elsewhere `ls` marks a file that has
# any. On Linux they take getfattr to see, or GNU cp to copy; before 8.17, that would also empty the
# file. BusyBox's own getfattr lacks the options, and shows no ACL.
fh_choose_attributes() {
    fh_attributes_are=marked
    if fh_can_carry_attributes; then
        fh_attributes_are=carried
    elif getfattr -d -m '^$' -e hex /; then
        fh_attributes_are=listed
    elif [ "$fh_kernel" = Linux ]; then
        case $(cp --version) in
        *'GNU coreutils) '[5-7].* | *'GNU coreutils) 8.'[0-9][!0-9]* | *'GNU coreutils) 8.1'[0-6]*)
            fh_attributes_are=unseen
            ;;
        *'GNU coreutils) '*) fh_attributes_are=copied ;;
        *) fh_attributes_are=unseen ;;
        esac
    fi
}

fh_attribute_support() {
    printf %s "$fh_attributes_are"
}

# fh_imitate OWNER MODE INODE ORIGINAL PATH: prints the mode and owner that PATH ends up with, and
# fails if its attributes are not the original's. The owner goes first: until it is right, the mode
# admits the wrong group, and changing it drops capabilities.
fh_imitate() {
    fh_require_file "$3" "$4"
    fh_examine "$4"
    wanted=$attributes
    case $wanted in +*) exit 1 ;; esac
    fh_examine "$5"
    [ "$owner" = "$1" ] || chown "$1" "$5" || exit
    case $fh_attributes_are in
    copied) cp --attributes-only --preserve=xattr "$4" "$5" || exit ;;
    carried) fh_carry_attributes "$4" "$5" || exit ;;
    listed) [ "$attributes" = "$wanted" ] || fh_set_attributes "$wanted" "$5" || exit ;;
    esac
    chmod "$2" "$5" 2>/dev/null # some filesystems have no modes; the caller looks at the result
    fh_examine "$5"
    [ "$attributes" = "$wanted" ] && printf '%.10s %s\n' "$mode" "$owner"
}

# Set $mode, $owner and $attributes. The last starts with "+" if the file has some that are unseen.
fh_examine() {
    set -f
    listing=$(ls -ldnL "$1") || exit
    set -- "$1" $listing
    mode=$2 owner=$4:$5 attributes=
    case $fh_attributes_are in
    carried)
        attributes=$(fh_acl "$1") || exit
        return
        ;;
    listed) attributes=$(fh_list_attributes "$1") ;;
    marked) ! fh_have lsextattr || [ -z "$(lsextattr -q user "$1" 2>/dev/null)" ] || attributes=+ ;;
    esac
    case $attributes in *system.posix_acl_access=*) return ;; esac
    case $mode in ??????????[+@]) attributes=+$attributes ;; esac
}

# The kernel derives two of them from the content, so those differ without anything being lost.
fh_list_attributes() {
    getfattr -d -m - -e hex "$1" 2>/dev/null | while IFS= read -r line; do
        case $line in '' | '#'* | security.ima=* | security.evm=*) ;; *) printf '%s\n' "$line" ;; esac
    done
}

# fh_set_attributes LINES PATH
fh_set_attributes() {
    setfattr -x system.posix_acl_access "$2" 2>/dev/null # which the directory may have handed down
    printf '%s\n' "$1" | while IFS= read -r line; do
        case $line in
        *=0x?*) setfattr -n "${line%=*}" -v "${line##*=}" "$2" ;;
        ?*) setfattr -n "${line%=*}" "$2" ;;
        esac || exit
    done
}
