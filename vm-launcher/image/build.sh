#!/bin/sh
# Turns a folder or a tar into the erofs image that a guest has as its root.
#
#   build.sh FOLDER_OR_TAR UNUSED OUTPUT
set -eu
root=$1 output=$3
work=$output.build

fail() {
    echo "keyweir: $*" >&2
    exit 1
}

clean_up() {
    [ ! -e "$work" ] || { chmod -R u+rwX "$work" && rm -rf "$work"; }
}

command -v mkfs.erofs >/dev/null || fail "making a disk needs mkfs.erofs; on Debian: apt install erofs-utils"
clean_up
mkdir -m 700 "$work"
trap clean_up EXIT
trap 'exit 1' HUP INT TERM

if [ ! -d "$root" ]; then
    mkdir -m 755 "$work/root"
    tar -xpf "$root" -C "$work/root" --numeric-owner --anchored --exclude='dev/*' --exclude='./dev/*' ||
        fail "the image is neither a folder nor a whole tar"
    root=$work/root
    [ "$(id -u)" = 0 ] || chmod -R u+rX "$root"
fi
if [ ! -e "$root/etc" ] && { [ -e "$root/manifest.json" ] || [ -e "$root/oci-layout" ]; }; then
    fail "the image is made of layers, as from 'docker save'; use the tar from 'docker export'"
fi

# A tree that an ordinary user unpacked has lost its owners.
set --
[ "$(stat -c %u "$root")" = 0 ] || set -- --all-root

# One that root made has a few files for root alone, which a guest can do without.
find "$root" ! -type l ! -readable -prune -printf '%P\n' >"$work/unreadable"
while IFS= read -r path; do
    set -- "$@" "--exclude-path=$path"
done <"$work/unreadable"
[ ! -s "$work/unreadable" ] || echo "keyweir: leaving out of the image what you may not read:" \
    "$(head -n 5 "$work/unreadable" | tr '\n' ' ' | tr -c '[:print:]' '?')" >&2
# With this -x it does not first walk all folders, those left out too, for shared attributes.
mkfs.erofs --quiet -x 2147483647 "$@" "$work/disk" "$root"
mv "$work/disk" "$output"
