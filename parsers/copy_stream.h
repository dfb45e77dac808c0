/* The stream in which `keyweir cp` sends a file or a folder, and its decoder.
 *
 * The stream is one entry. An entry is a struct copy_entry and its name, which is a single name and
 * never a path. A folder's entry is followed by the entries in it, and by one whose mode is 0.
 * A file's content or a link's target follows its entry in pieces: each after its length in 4
 * bytes, and the last one empty. A hole is the length COPY_HOLE, and its size in 8 bytes. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct copy_entry {
    uint32_t mode;
    uint32_t name_len;
    int64_t modified;
};

#define COPY_HOLE UINT32_MAX

enum {
    COPY_PIECE_MAX = 65536
};

enum copy_step_kind {
    COPY_STEP_CUT_SHORT,
    COPY_STEP_MALFORMED,
    COPY_STEP_ENTRY, /* `name`, `mode` and `modified`; `bytes` is a link's target */
    COPY_STEP_DATA,  /* `bytes` */
    COPY_STEP_HOLE,  /* `hole_size` */
    COPY_STEP_FILE_END,
    COPY_STEP_FOLDER_END,
};

/* What the decoder hands to the writer. Every field has a fixed place. A step is sent as one
 * datagram without its last field, so even the length of `bytes` is the kernel's word. */
struct copy_step {
    uint32_t kind; /* enum copy_step_kind */
    uint32_t mode;
    int64_t modified;
    uint64_t hole_size;
    char name[NAME_MAX + 1];
    char bytes[COPY_PIECE_MAX];
    size_t len; /* of `bytes` */
};

#define COPY_STEP_HEAD_SIZE offsetof(struct copy_step, bytes)

/* Set `stream`, and zero the rest. */
struct copy_decoder {
    FILE *stream;
    uint64_t open_folders;
    bool is_in_file;
    bool is_done; /* the latest step was the copy's last, or a failure */
};

/* Blocks until the next step has arrived. */
void copy_decode(struct copy_decoder *decoder, struct copy_step *step);
