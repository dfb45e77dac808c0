/* Where `allow --save` puts a run's rules, while it runs and after its end. */
#pragma once

#include "supervisor/spec.h"

struct save_target {
    const char *file;      /* or NULL if there is none, and none should be made */
    const char *real_file; /* where that must still lead */
    const char *sandbox;
    bool is_new; /* the run is an agent's without a file, so the file may have to be made */
};

struct save_target save_target_of(const struct spec *spec, struct arena *arena);
/* Returns whether the rules are saved. `outcome` says where, or why not and what to add by hand. */
bool save_target_add_rules(const struct save_target *target, const char *const *rules,
                           const struct host_config *config, struct buffer *outcome);
