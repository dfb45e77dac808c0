/* Reads what encode.c wrote. Its functions come in the same order. */
#include "policy/compiled.h"
#include "policy/upstream.h"

struct policy_decoder {
    struct cursor *in;
    struct arena *arena;
    struct policy *policy;
};

/* An empty string is NULL. */
static const char *take_text(struct policy_decoder *decoder)
{
    const char *text = cursor_string(decoder->in);

    return *text ? arena_string(decoder->arena, span_of(text)) : NULL;
}

static const char **take_texts(struct policy_decoder *decoder)
{
    const char **list = NULL;

    for (const char *text; (text = take_text(decoder));)
        texts_add(decoder->arena, &list, text);
    return list;
}

static void *take_array(struct policy_decoder *decoder, size_t item_size, size_t *count)
{
    struct span bytes = cursor_prefixed(decoder->in, 4);
    void *items = arena_alloc(decoder->arena, bytes.len);

    *count = items ? bytes.len / item_size : 0;
    if (*count)
        memcpy(items, bytes.data, bytes.len);
    return items;
}

static struct result take_rules(struct policy_decoder *decoder, struct rules *rules)
{
    struct cursor *in = decoder->in;

    for (uint32_t left = cursor_u32(in); left; left--) {
        struct rule *rule = arena_alloc(decoder->arena, sizeof *rule);

        if (!rule)
            return RESULT_FAILED;
        rule->text = take_text(decoder);
        rule->kind = cursor_u8(in);
        rule->name = arena_string(decoder->arena, span_of(cursor_string(in)));
        cursor_copy(in, &rule->prefix, sizeof rule->prefix);
        rule->services = take_array(decoder, sizeof *rule->services, &rule->service_count);
        rule->methods = take_texts(decoder);
        rule->paths = take_texts(decoder);
        rule->repository = take_text(decoder);
        rule->push = take_texts(decoder);
        rule->except = take_texts(decoder);
        cursor_copy(in, &rule->body_max, sizeof rule->body_max);
        rule->is_private = cursor_u8(in);
        cursor_copy(in, &rule->limits, sizeof rule->limits);
        if (!rule->name || rule->service_count == 0)
            return RESULT_FAILED;
        TRY(rules_add(rules, rule));
    }
    return RESULT_OK;
}

static struct result take_issuers(struct policy_decoder *decoder, struct issuer **end)
{
    for (const char **hosts; (hosts = take_texts(decoder)); end = &(*end)->next) {
        if (!(*end = arena_alloc(decoder->arena, sizeof **end)))
            return RESULT_FAILED;
        (*end)->hosts = hosts;
        (*end)->methods = take_texts(decoder);
        (*end)->paths = take_texts(decoder);
        (*end)->links = take_texts(decoder);
        (*end)->tokens = take_texts(decoder);
    }
    return RESULT_OK;
}

static struct result take_binding(struct policy_decoder *decoder, const char *name)
{
    struct binding *binding = arena_alloc(decoder->arena, sizeof *binding);

    if (!binding)
        return RESULT_FAILED;
    binding->name = name;
    binding->methods = take_texts(decoder);
    binding->paths = take_texts(decoder);
    binding->headers = take_texts(decoder);
    binding->query_keys = take_texts(decoder);
    binding->form_keys = take_texts(decoder);
    binding->in_path = cursor_u8(decoder->in);
    binding->in_body = cursor_u8(decoder->in);
    binding->encodes_path_fully = cursor_u8(decoder->in);
    binding->ignores_misuse = cursor_u8(decoder->in);
    binding->stray_routes = take_texts(decoder);
    binding->yields_to = take_texts(decoder);
    binding->inject_header = take_text(decoder);
    binding->inject_value = take_text(decoder);
    binding->aws_services = take_texts(decoder);
    binding->aws_regions = take_texts(decoder);
    binding->exclusive = cursor_u8(decoder->in);
    binding->accepted_places = take_texts(decoder);
    binding->plain_keys = take_texts(decoder);
    TRY(take_issuers(decoder, &binding->issuers));
    binding->longest_user_name = cursor_u8(decoder->in);
    binding->on_misuse = cursor_u8(decoder->in);
    binding->login = arena_copy(decoder->arena, cursor_prefixed(decoder->in, 4));

    struct result taken = take_rules(decoder, &binding->hosts);

    /* The policy takes the binding even after a failure, so that its hosts are freed. */
    TRY(policy_add_binding(decoder->policy, binding));
    return taken;
}

static struct result take_policy(struct policy_decoder *decoder)
{
    struct policy *policy = decoder->policy;

    cursor_copy(decoder->in, &policy->limits, sizeof policy->limits);
    policy->observe = cursor_u8(decoder->in);
    policy->inspection = cursor_u8(decoder->in);
    cursor_copy(decoder->in, policy->stand_ins, sizeof policy->stand_ins);
    policy->public_ranges = take_array(decoder, sizeof(struct prefix), &policy->public_range_count);
    TRY(take_rules(decoder, &policy->block));
    TRY(take_rules(decoder, &policy->allow));
    TRY(take_rules(decoder, &policy->passthrough));
    for (const char *name; (name = take_text(decoder));)
        TRY(take_binding(decoder, name));
    return result_from(cursor_done(decoder->in) && !policy->arena.failed);
}

struct result policy_decode(struct cursor *in, struct policy **policy, struct error *err)
{
    OWNED(policy_free) struct policy *decoded = policy_new();

    if (!decoded || result_failed(take_policy(&(struct policy_decoder){
                        .in = in, .arena = &decoded->arena, .policy = decoded})))
        return error_set(err, "cannot take in the policy: it is malformed, or memory is short");
    *policy = MOVE(decoded);
    return RESULT_OK;
}

struct result upstream_decode(struct span bytes, struct arena *arena, struct upstream *upstream)
{
    struct cursor in = cursor_over(bytes);
    struct policy_decoder decoder = {.in = &in, .arena = arena};

    cursor_copy(&in, upstream->dns, sizeof upstream->dns);
    upstream->dns_count = cursor_u8(&in);
    upstream->dns_lacks_short_names = cursor_u8(&in);
    upstream->proxy.host = take_text(&decoder);
    upstream->proxy.port = cursor_u16(&in);
    upstream->proxy.credentials = take_text(&decoder);
    upstream->proxy.resolves_names = cursor_u8(&in);
    TRY(take_rules(&decoder, &upstream->no_proxy));
    return result_from(cursor_done(&in) && upstream->dns_count <= RESOLVERS_MAX && !arena->failed);
}
