/* The options of `keyweir daemon`. */
#pragma once

/* Any may be NULL. */
struct daemon_settings {
    const char *config;
    const char *socket;
    const char *listen;
    const char *certificate;
    const char *key;
};
