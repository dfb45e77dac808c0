/* The results of setups: images that are found by a key, and removed when they go unused. */
#pragma once

#include <time.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/span.h"
#include "vm-launcher/copy/draft.h"

/* In the state folder. */
#define SETUP_RESULTS_FOLDER "setups"
/* Users see a result under its key, with this before it. */
#define SETUP_RESULT_PREFIX "setup:"

struct setup_key {
    char text[25];
};

/* `inputs` is all that the result depends on. */
struct setup_key setup_key_of(struct span inputs);

/* Returns -1 if there is no such result. Otherwise it counts as used. */
int setup_result_open(struct setup_key key);

/* A result that is being built. */
struct setup_draft {
    struct setup_key key;
    int folder;
    int lock;
    struct draft file;
};

#define SETUP_DRAFT_UNOPENED ((struct setup_draft){.folder = -1, .lock = -1, .file.fd = -1})

/* Waits while another process has a draft for the same key. */
MUST_USE struct result setup_draft_open(struct setup_draft *draft, struct setup_key key,
                                        struct error *err);
/* The file must be synced. `purpose` tells users what it is for; only the latest few results with
 * the same purpose are kept. */
MUST_USE struct result setup_draft_publish(struct setup_draft *draft, const char *purpose,
                                           struct error *err);
void setup_draft_close(struct setup_draft *draft);

struct setup_result {
    const char *key;
    const char *purpose;
    uint64_t size;
    struct timespec used;
};

/* The one that was used last comes first. */
MUST_USE struct result setup_results_list(struct arena *arena, struct setup_result **results,
                                          size_t *count, struct error *err);
/* Returns false if there is no such result. Running sandboxes and kept disks are not affected. */
bool setup_result_remove(const char *key);
