/* A name for the file that a descriptor has open, for the calls that take only names. */
#pragma once

#include <stdio.h>

struct descriptor_path {
    char text[sizeof "/proc/self/fd/-2147483648"];
};

static inline struct descriptor_path descriptor_path_of(int fd)
{
    struct descriptor_path path;

    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}
