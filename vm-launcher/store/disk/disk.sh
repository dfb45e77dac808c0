#!/bin/sh
# What other programs do for a guest's disk. keyweir runs this in an empty folder.
#
#   disk.sh blank BYTES FEATURES    writes ./made
#   disk.sh export FOLDER NAME      writes to standard output, which is a file
#   disk.sh import FILE
set -eu
umask 077
parts="disk.json image.erofs disk.ext4"

case $1 in
blank)
    truncate -s "$2" made
    # Zeros need no writing, since a hole reads as zeros. A guest's user may fill it all.
    mke2fs -q -t ext4 -b 4096 -i 16384 -m 0 -O "$3,^resize_inode,^metadata_csum,uninit_bg" \
        -E lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0,root_owner=0:0 made
    ;;
export)
    # tar chooses the compression by the name's ending.
    ln -s /proc/self/fd/1 "./$3"
    # shellcheck disable=SC2086
    tar --force-local -caSf "./$3" --owner=0 --group=0 --numeric-owner --hard-dereference -C "$2" $parts
    ;;
import)
    mkdir unpacked
    # shellcheck disable=SC2086
    tar --force-local -xf "$2" --no-same-owner --no-same-permissions --occurrence -C unpacked $parts
    for part in $parts; do
        if [ -z "$(find "unpacked/$part" -maxdepth 0 -type f -links 1)" ]; then
            echo "keyweir: the archive's $part is no plain file" >&2
            exit 1
        fi
        mv "unpacked/$part" .
        chmod 600 "$part"
    done
    rmdir unpacked
    sync disk.ext4 image.erofs
    ;;
esac
