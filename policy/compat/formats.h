/* Tells other tools' files from ours. */
#pragma once

#include "policy/files/document.h"

enum peer_format {
    PEER_NONE,
    PEER_MICROSANDBOX_CLASSIC,
    PEER_MICROSANDBOX,
    PEER_OPENSANDBOX,
};

/* `telltale` becomes the key that gives it away. */
enum peer_format peer_format_of(const struct node *root, const struct node **telltale);
const char *peer_format_text(enum peer_format format);
