/* The start of a git push: the refs that it wants to change (gitprotocol-pack, "Reference Update
 * Request and Packfile Transfer"). */
#pragma once

#include "base/buffer.h"
#include "base/texts.h"

enum commands_status {
    COMMANDS_MALFORMED,
    COMMANDS_INCOMPLETE,
    COMMANDS_WHOLE,
};

struct git_commands {
    size_t read; /* how far the body is already parsed */
    const char **refs;
    bool wants_report;
    bool wants_sideband;
};

/* Continues where the previous call stopped. `body` always starts at the body's first byte. */
enum commands_status git_commands_read(struct git_commands *commands, struct span body,
                                       struct arena *arena);

/* Writes a reply that refuses every ref. `reasons` has one text for each ref. */
void git_commands_refuse(const struct git_commands *commands, const char *const *reasons,
                         struct buffer *out);
