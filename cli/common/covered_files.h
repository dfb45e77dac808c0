/* What `keyweir check` says about the files in a sandbox's volumes. */
#pragma once

#include "policy/sandbox.h"

/* Set `user_namespace` to -1, and zero the rest. */
struct volume_survey {
    int user_namespace;
    bool is_prepared;
    struct error failure; /* if there is no namespace */
};

/* Must come before this process hides its memory. A second call does nothing. */
void volume_survey_prepare(struct volume_survey *survey);
/* Adds a line for each covered path, or one that says why they cannot be listed. */
void volume_survey_describe(struct volume_survey *survey, const struct sandbox *sandbox,
                            struct buffer *out);
void volume_survey_free(struct volume_survey *survey);
