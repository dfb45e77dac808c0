/* Tells other tools' files from ours. */
#pragma once

#include "policy/files/document.h"

enum peer_format {
    PEER_NONE,
    PEER_MICROSANDBOX_CLASSIC,
    PEER_MICROSANDBOX,
    PEER_OPENSANDBOX,
};

/* Sets `deciding_key` to the key that shows the format. */
enum peer_format peer_format_of(const struct node *root, const struct node **deciding_key);
const char *peer_format_text(enum peer_format format);

/* In a file with `sandboxes`: the first key that tells its format, or NULL. */
const struct node *key_only_classic_has(const struct node *root);
const struct node *key_only_we_have(const struct node *root);
