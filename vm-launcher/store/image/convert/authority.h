/* Keeps the CA of a setup's run out of its result, wherever a step has copied it. */
#pragma once

#include "vm-launcher/store/image/convert/tree.h"

enum {
    /* One line of PEM, and the bytes that it stands for. */
    MARK_TEXT_SIZE = 64,
    MARK_BYTES_SIZE = 48,
};

/* A part of the certificate's signature, which nothing else has. */
struct authority_marks {
    char bytes[MARK_BYTES_SIZE];
    char text[MARK_TEXT_SIZE];
};

MUST_USE struct result authority_marks_make(struct span pem, struct authority_marks *marks,
                                            struct error *err);

/* Set `marks`, zero the rest, and give it one file's content in order. */
struct authority_search {
    const struct authority_marks *marks;
    bool is_found;
    char seam[2 * MARK_TEXT_SIZE]; /* the end of one piece, and the start of the next */
};

void authority_search_in(struct authority_search *search, struct span piece);

/* Rewrites the file that was last added to the tree's output. Sets `inode` to NULL if the image's
 * own file is to stay instead. */
MUST_USE struct result authority_remove(const struct authority_marks *marks, struct tree *tree,
                                        const char *path, struct inode **inode, struct error *err);
