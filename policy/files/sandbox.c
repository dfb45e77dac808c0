/* Loads a sandbox: reads it, holds it to the host's grants, and asks for its approval. */
#include "base/cleanup.h"
#include "policy/files/agent.h"
#include "policy/files/approval.h"
#include "policy/files/describe.h"
#include "policy/files/review.h"
#include "policy/files/rules_json.h"
#include "policy/files/sections.h"

static struct result read_sandbox(const struct sandbox_request *request,
                                  const struct sandboxfile *file, const struct host_config *config,
                                  struct sandbox *sandbox, struct error *err)
{
    TRY(read_settings(request, file, config, sandbox, err));
    TRY(check_coherence(sandbox->policy, err));
    if (request->tenant)
        TRY(apply_tenant(config, request, sandbox, err));
    for (size_t i = 0; i < config->ceiling_count; i++)
        TRY(apply_ceiling(&config->ceilings[i], sandbox, err));
    /* Those stores are the user's, and no tenant's. */
    if (request->locate_image && !request->tenant)
        request->locate_image(&sandbox->machine.image, &sandbox->arena);
    return sandbox->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static struct sandboxfile_version version_of(const struct sandboxfile *file)
{
    return (struct sandboxfile_version){.path = file->path,
                                        .content = buffer_span(&file->content),
                                        .read_at = file->read_at,
                                        .search_start = file->search_start};
}

struct result sandbox_load(const struct sandbox_request *request, const struct host_config *config,
                           struct sandbox *sandbox, struct error *err)
{
    CLEANUP(sandboxfile_free) struct sandboxfile file = {0};
    CLEANUP(buffer_free) struct buffer rules = {0};

    TRY(sandboxfile_open(request, &sandbox->arena, &file, err));
    TRY(request->agent && !request->name ? agent_choose_sandbox(&file, request->agent, sandbox, err)
                                         : sandboxfile_choose(&file, request, sandbox, err));
    TRY(read_sandbox(request, &file, config, sandbox, err));
    sandbox->content = arena_copy(&sandbox->arena, buffer_span(&file.content));
    sandbox_print_rules(sandbox, request->lent, &rules);
    sandbox->policy->as_written = arena_string(&sandbox->policy->arena, buffer_span(&rules));
    if (sandbox->arena.failed || rules.failed || !sandbox->policy->as_written)
        return error_no_memory(err);
    if (!request->starts_sandbox || !file.path || request->content.len)
        return RESULT_OK;

    struct sandboxfile_version version = version_of(&file);

    TRY(review_require(&version, request, config, err));
    return request->file ? RESULT_OK : require_approval(sandbox, config, err);
}

typedef struct result sandbox_visitor(const struct sandbox *sandbox, struct buffer *out,
                                      struct error *err);

/* Visits the named sandbox, or all. Before any is approved, all are checked, because a later error
 * would hide which ones had been approved. */
static struct result visit_sandboxes(const struct sandbox_request *request,
                                     const struct host_config *config, sandbox_visitor *visit,
                                     struct buffer *out, struct error *err)
{
    CLEANUP(sandboxfile_free) struct sandboxfile file = {0};
    CLEANUP(sandbox_free) struct sandbox named = {0};

    TRY(sandboxfile_open(request, &named.arena, &file, err));
    if (request->name)
        TRY(sandboxfile_choose(&file, request, &named, err));
    enum {
        PASS_CHECK,
        PASS_VISIT,
    };

    for (int pass = visit == approve_sandbox ? PASS_CHECK : PASS_VISIT; pass <= PASS_VISIT;
         pass++) {
        for (const struct node *node = file.sandboxes ? file.sandboxes->children : NULL; node;
             node = node->next) {
            CLEANUP(sandbox_free) struct sandbox sandbox = {.node = node};

            if (named.node && named.node != node)
                continue;
            TRY(read_sandbox(request, &file, config, &sandbox, err));
            if (request->check)
                TRY(request->check(&sandbox, request->context, err));
            if (pass == PASS_VISIT)
                TRY(visit(&sandbox, out, err));
            if (pass == PASS_VISIT && request->describe)
                request->describe(&sandbox, request->context, out);
        }
        if (pass == PASS_CHECK && file.path) {
            struct sandboxfile_version version = version_of(&file);

            TRY(review_accept(&version, config, out, err));
        }
    }
    return out->failed ? error_no_memory(err) : RESULT_OK;
}

static struct result describe(const struct sandbox *sandbox, struct buffer *out, struct error *err)
{
    (void)err;
    describe_sandbox(sandbox, out);
    return RESULT_OK;
}

struct result sandboxfile_describe(const struct sandbox_request *request,
                                   const struct host_config *config, struct buffer *out,
                                   struct error *err)
{
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};

    if (!request->agent)
        return visit_sandboxes(request, config, describe, out, err);
    TRY(sandbox_load(request, config, &sandbox, err));
    if (request->check)
        TRY(request->check(&sandbox, request->context, err));
    describe_sandbox(&sandbox, out);
    if (request->describe)
        request->describe(&sandbox, request->context, out);
    return out->failed ? error_no_memory(err) : RESULT_OK;
}

struct result sandboxfile_trust(const struct sandbox_request *request,
                                const struct host_config *config, struct buffer *out,
                                struct error *err)
{
    return visit_sandboxes(request, config, approve_sandbox, out, err);
}

void sandbox_free(struct sandbox *sandbox)
{
    policy_free(sandbox->policy);
    arena_free(&sandbox->arena);
    *sandbox = (struct sandbox){0};
}
