/* Shows settings and start-up files without their credentials. keyweir-parse finds those. */
#include "base/file.h"
#include "supervisor/modes/wrap/covers/planner.h"

enum {
    REDACTED_SIZE_MAX = 4 << 20
};

static struct result redact(struct cover_planner *planner, enum place_treatment treatment,
                            const char *file, struct span text, struct redacted_file *out,
                            struct error *err)
{
    enum settings_format format = treatment == TREAT_XML     ? FORMAT_XML
                                  : treatment == TREAT_NPMRC ? FORMAT_NPMRC
                                                             : FORMAT_KEY_VALUE;

    return treatment == TREAT_START_UP
               ? redactor_clean_start_up(&planner->redactor, file, text, out, err)
               : redactor_clean_settings(&planner->redactor, file, format, text, out, err);
}

struct result show_redacted(struct cover_planner *planner, const struct default_cover *cover,
                            const struct trace *trace, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer concealed = {0};
    struct redacted_file redacted;

    /* A large file in a start-up folder is a program, not a script. */
    if (!S_ISREG(trace->status.st_mode) || access(trace->end, R_OK) < 0 ||
        (cover->treatment == TREAT_START_UP && trace->status.st_size > REDACTED_SIZE_MAX))
        return RESULT_OK;
    if (result_failed(file_read(trace->end, REDACTED_SIZE_MAX, &text, err)))
        return error_set(err, "%s; to leave it unchecked for keys, add it to 'expose'", err->text);
    if (!text.len)
        return RESULT_OK;
    TRY(redact(planner, cover->treatment, trace->end, buffer_span(&text), &redacted, err));

    bool had_secrets =
        leases_conceal(supervisor_leases(planner->supervisor), redacted.text, &concealed);

    if (concealed.failed)
        return error_no_memory(err);
    if (!redacted.had_keys && !had_secrets)
        return RESULT_OK;
    planner_replace(planner, trace, buffer_span(&concealed));
    texts_add(&planner->arena, &planner->concealed, trace->end);
    planner_announce(planner, cover, "the keys found in ");
    return RESULT_OK;
}
