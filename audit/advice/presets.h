/* Chooses the presets that a suggested Sandboxfile uses in place of single hosts. A set of presets
 * is a uint64_t with one bit for each. */
#pragma once

#include "audit/advice/proposal.h"

enum {
    PRESETS_MAX = 64
};

struct candidate_preset {
    const char *name; /* as in a rule: "preset:NAME" */
    struct sandbox sandbox;
    uint64_t wider;         /* the other presets that allow all that this one allows */
    const char *first_host; /* the first host that it could replace */
    bool is_chosen;
};

/* A zeroed one is ready for presets_load(). */
struct preset_choice {
    struct arena arena;
    struct candidate_preset items[PRESETS_MAX];
    size_t count;
    struct table by_policy; /* the results of presets_within(), by the policy's number */
};

MUST_USE struct result presets_load(struct preset_choice *presets, struct error *err);
void presets_free(struct preset_choice *presets);

/* The presets that allow no more than the run's policy. */
uint64_t presets_within(struct preset_choice *presets, const struct run_policy *run_policy);
/* The presets that allow the connection or the request of this record. */
uint64_t presets_allowing(const struct preset_choice *presets, const struct entry *entry,
                          const struct destination *destination);

/* Call it for each host that may be suggested, and then call the two functions below. */
void presets_consider(struct preset_choice *presets, const struct host_use *use);
/* The chosen presets, without those that another chosen preset contains. */
const char **presets_chosen(struct preset_choice *presets);
/* A chosen preset allows all of this use, so the host needs no rule of its own. */
bool presets_replace(const struct preset_choice *presets, const struct host_use *use);
