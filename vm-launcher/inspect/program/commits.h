/* Tells what the checked-out commit holds. A child process reads git's objects, with libgit2. So
 * that library costs nothing until it is needed, and an object that is a pipe, or that unpacks to
 * terabytes, ends only the child. After any failure the answer is "no". */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* A zeroed reader has no child. */
struct commit_reader {
    pid_t child;
    int socket;
    uint64_t spent_ms; /* since commit_reader_renew() */
    bool lacks_libgit2;
};

bool commit_has_path(struct commit_reader *reader, const char *path);
/* Adds the committed bytes. False if it is no file, or has more than INSPECTED_SIZE_MAX. */
bool commit_read_file(struct commit_reader *reader, const char *path, struct buffer *bytes);
/* The questions of one request share a limit of time. This starts it anew. */
void commit_reader_renew(struct commit_reader *reader);
/* Ends the child. The next question starts another. */
void commit_reader_rest(struct commit_reader *reader);
