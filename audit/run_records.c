/* Formats the `start`, `policy` and `stop` records. */
#include "audit/run_records.h"

#include <jansson.h>
#include <pwd.h>
#include <sys/utsname.h>

#include "audit/record.h"
#include "base/redaction.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    RULES_SIZE_MAX = 32 << 10 /* so that a syslog server takes the record whole */
};

/* Of two with one key, the later counts. A sink would get only that one, and its copy of the record
 * would not verify. */
static const char **distinct_labels(const char *const *labels, struct arena *arena)
{
    const char **distinct = NULL;

    for (; labels && *labels; labels++) {
        bool is_repeated = false;

        TEXTS_FOREACH (later, labels + 1)
            is_repeated |= strncmp(later, *labels, strcspn(*labels, "=") + 1) == 0;
        if (!is_repeated)
            texts_add(arena, &distinct, *labels);
    }
    return distinct;
}

static void record_rules(struct buffer *out, const char *json)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct span text = span_of(json);

    /* A rule with a mask in it would read as a wildcard, so it is all or nothing. */
    if (!json || text.len > RULES_SIZE_MAX || !span_equal(redact(text, &scratch), text))
        return;

    json_auto_t *rules = json_loads(json, 0, NULL);

    if (!rules || scratch.failed)
        return;

    AUTO_FREE char *compact = json_dumps(rules, JSON_COMPACT | JSON_ENSURE_ASCII);

    out->failed |= !compact;
    buffer_printf(out, ",\"rules\":%s", compact ? compact : "");
}

static void record_context(struct buffer *out, struct run_owner owner, const struct policy *policy)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};
    CLEANUP(buffer_free) struct buffer hash = {0};
    const struct passwd *account = getpwuid(geteuid());
    struct utsname node = {0};

    uname(&node);
    record_text(out, "node", node.nodename);
    record_text(out, "user", account ? account->pw_name : number_text(geteuid()).text);
    record_text(out, "tenant", owner.tenant);
    record_map(out, "labels", distinct_labels(owner.labels, &scratch));
    policy_encode(policy, &encoded);

    struct sha256 digest = sha256_of(buffer_span(&encoded));

    buffer_add(&hash, SPAN("sha256:"));
    text_as_hex(&hash, sha256_span(&digest));
    record_text(out, "policy", buffer_text(&hash));
    record_rules(out, policy_as_written(policy));
    out->failed |= scratch.failed || encoded.failed || hash.failed;
}

void record_identity(struct buffer *out, const char *sandbox, const char *run)
{
    record_text(out, "sandbox", sandbox);
    record_text(out, "run", run);
}

void record_start(struct buffer *out, struct run_owner owner, const struct policy *policy,
                  const char *const *argv)
{
    record_context(out, owner, policy);
    record_texts(out, "argv", argv, texts_count(argv));
}

void record_policy(struct buffer *out, struct run_owner owner, const struct policy *policy,
                   const char *refusal)
{
    record_text(out, "verdict", verdict_text(refusal ? VERDICT_DENY : VERDICT_ALLOW));
    record_reason(out, reason_with(refusal ? REASON_RELOAD_REFUSED : REASON_NONE, refusal));
    record_context(out, owner, policy);
}

void record_stop(struct buffer *out, int exit_status, const char *failure)
{
    record_reason(out, reason_with(failure ? REASON_RUN_FAILED : REASON_NONE, failure));
    record_number(out, "exit", (uint64_t)exit_status);
}
