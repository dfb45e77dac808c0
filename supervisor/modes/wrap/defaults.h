/* Where users keep credentials and start-up files, which `wrap` covers unless they are exposed. */
#pragma once

#include "base/texts.h"

enum treatment {
    TREAT_HIDE,
    TREAT_SHADOW, /* the command gets a blank one of its own, since its program must write there */
    TREAT_SETTINGS,  /* a tool's settings, which are shown without their credentials */
    TREAT_NPMRC,     /* the same, and only its `key=value` lines */
    TREAT_XML,       /* the same, for Maven */
    TREAT_HIDE_FILE, /* but not a folder of that name, such as a virtual environment */
    TREAT_START_UP,  /* read-only, and shown without its credentials */
    TREAT_KEEP,      /* read-only, within a folder that is hidden */
};

/* What is put at a path that does not exist, so that the command cannot create it. */
enum reservation {
    RESERVE_NOTHING,
    RESERVE_FILE,
    RESERVE_FOLDER,
};

struct default_cover {
    const char *path; /* it may not exist */
    enum treatment treatment;
    enum reservation reservation;
    const char *variable; /* that named it, or NULL */
    bool is_unannounced;
    struct default_cover *next;
};

/* For this process's user and variables. The login of the agent that `command` starts is left out.
 * A failure marks the arena. */
const struct default_cover *default_covers(struct arena *arena, const char *home,
                                           const char *const *command);
