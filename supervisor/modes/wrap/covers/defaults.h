/* Where users keep credentials and start-up files, which `wrap` covers unless they are exposed. */
#pragma once

#include "base/texts.h"

enum place_treatment {
    TREAT_HIDE,
    TREAT_SHADOW,    /* replaced by an empty, writable one, since a program must write there */
    TREAT_SETTINGS,  /* a tool's settings; shown without their credentials */
    TREAT_NPMRC,     /* as TREAT_SETTINGS, and only the `key=value` lines are shown */
    TREAT_XML,       /* as TREAT_SETTINGS, for Maven */
    TREAT_HIDE_FILE, /* hidden unless it is a folder, such as a virtual environment named .env */
    TREAT_START_UP,  /* read-only, and shown without its credentials */
    TREAT_KEEP,      /* stays visible, read-only, within a hidden folder */
};

/* What is put at a path that does not exist, so that the command cannot create it. */
enum reservation {
    RESERVE_NOTHING,
    RESERVE_FILE,
    RESERVE_FOLDER,
};

struct default_cover {
    const char *path; /* it may not exist */
    enum place_treatment treatment;
    enum reservation reservation;
    const char *variable; /* the variable that named the path, or NULL */
    bool is_unannounced;  /* left out of the notice that lists what is hidden */
    struct default_cover *next;
};

/* Lists the covers for this process's user and variables. If `command` starts a coding agent, that
 * agent's own login is left out. A failure marks the arena. */
const struct default_cover *default_covers(struct arena *arena, const char *home,
                                           const char *const *command);
