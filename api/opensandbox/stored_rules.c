/* Reads and writes the policy file, the note and the `.always` files. The note is a stored format:
 * {"first": the text of the variable RULES, "live": the policy}. */
#include "api/opensandbox/stored_rules.h"

#include "api/fields.h"
#include "base/file.h"
#include "policy/compat/opensandbox.h"

enum {
    POLICY_FILE_SIZE_MAX = 4 * JSON_BODY_MAX /* it is written with indentation */
};

static struct result parse_policy(const char *source, struct span text, json_t **policy,
                                  struct error *err)
{
    json_auto_t *given = NULL;

    if ((text.len && result_failed(json_body_parse(text, &given, err))) ||
        result_failed(opensandbox_read_policy(given, policy, err)))
        return error_usage(err, "%s: %s", source, err->text);
    return RESULT_OK;
}

static bool read_policy_file(const char *path, json_t **policy)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct error ignored;

    if (!path || access(path, F_OK) < 0)
        return false;
    if (!result_failed(file_read(path, POLICY_FILE_SIZE_MAX, &text, &ignored)) && text.len &&
        !result_failed(parse_policy(path, buffer_span(&text), policy, &ignored)))
        return true;
    notice("%s holds no policy, and is passed over", path);
    return false;
}

struct result stored_rules_read_first_policy(const struct egress_settings *settings,
                                             struct span note, json_t **policy, struct error *err)
{
    json_auto_t *kept = note.len ? json_loadb(note.data, note.len, 0, NULL) : NULL;

    if (read_policy_file(settings->policy_file, policy))
        return RESULT_OK;
    /* The policy that was live before a restart holds, unless the operator has changed RULES. */
    if (kept && span_is(span_of(json_field_text(kept, "first")), settings->first_rules))
        return opensandbox_read_policy(json_field(kept, "live"), policy, err);
    return parse_policy(SETTING_PREFIX "RULES", span_of(settings->first_rules), policy, err);
}

static struct result read_always_file(const char *path, const char *action, json_t *rules,
                                      struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (access(path, F_OK) < 0)
        return RESULT_OK;
    TRY(file_read(path, JSON_BODY_MAX, &text, err));

    struct span rest = span_without_bom(buffer_span(&text));

    while (rest.len) {
        struct span line = span_split(&rest, '\n');

        line = span_split(&line, '\r');
        line = span_trim(span_split(&line, '#'));
        if (line.len &&
            (span_find(line, SPAN("\0")) ||
             json_array_append_new(rules, json_pack("{s:s, s:s%}", "action", action, "target",
                                                    line.data, line.len)) < 0))
            return error_usage(err, "%s is not UTF-8; save it as that", path);
    }
    return RESULT_OK;
}

struct result stored_rules_read_always(json_t **rules, struct error *err)
{
    *rules = json_array();
    TRY(read_always_file(ALWAYS_RULES_FOLDER "/deny.always", "deny", *rules, err));
    return read_always_file(ALWAYS_RULES_FOLDER "/allow.always", "allow", *rules, err);
}

struct result stored_rules_make_note(const struct egress_settings *settings, const json_t *policy,
                                     struct arena *arena, struct span *note, struct error *err)
{
    json_auto_t *json = json_pack("{s:s, s:O}", "first", settings->first_rules, "live", policy);
    AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);

    *note = arena_copy(arena, span_of(text));
    return text && !arena->failed ? RESULT_OK : error_no_memory(err);
}

struct result stored_rules_write_policy_file(const struct egress_settings *settings,
                                             const json_t *policy, struct error *err)
{
    if (!settings->policy_file)
        return RESULT_OK;

    AUTO_FREE char *text = json_dumps(policy, JSON_INDENT(2));

    return text ? file_replace(settings->policy_file, span_of(text), 0600, err)
                : error_no_memory(err);
}
