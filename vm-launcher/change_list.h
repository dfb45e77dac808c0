/* What a setup changed in its image. The guest's init lists it, and keyweir-image applies it.
 *
 * The list follows the upper folder of the guest's overlay, depth first. Each record is a length in
 * 4 bytes and a name-value list, and an empty record ends the list. A record has:
 *
 *   depth, name        0 is the depth of the root's entries
 *   is_removed         the name is gone, and there are no other fields
 *   mode, user, group, modified, size, device
 *   attribute          a name, a NUL and a value; may repeat
 *   inode              if the file has several names
 *   target             of a symbolic link
 *   is_opaque          the folder has none of the image's entries
 *   redirect           it has those of this folder of the image: a path, or a name beside it
 *   extents            three numbers of 8 bytes for each: its offset in the file, its offset on the
 *                      guest's disk, and its length
 *
 * The host copies the files' content from the disk itself, which is many times faster than an
 * emulated guest could send it. */
#pragma once

enum {
    CHANGE_RECORD_SIZE_MAX = 32 << 20
};

/* `keyweir-image --changes` reads the list on standard input, and starts with these. */
enum change_fd {
    CHANGE_FD_OUTPUT = 3,
    CHANGE_FD_IMAGE,
    CHANGE_FD_DISK,
    CHANGE_FD_AUTHORITY, /* a file with the certificate of the setup's CA, in PEM */
    CHANGE_FD_COUNT,
};
