/* Builds the revisions of a spec. */
#include "supervisor/spec.h"

#include "base/paths.h"
#include "control/directory.h"
#include "supervisor/agent/extras.h"
#include "supervisor/mode.h"
#include "supervisor/repository.h"
#include "supervisor/spec_changes.h"
#include "vm-launcher/store/image/image.h"

/* A spec with the memory that it owns. */
struct spec_storage {
    struct spec spec; /* first, so that spec_free() finds the rest */
    struct arena arena;
    struct sandbox sandbox;
    struct host_config *config; /* NULL in all revisions but the first */
};

static void config_free(struct host_config *config)
{
    if (config)
        host_config_free(config);
    free(config);
}

static void storage_free(struct spec_storage *storage)
{
    if (!storage)
        return;
    sandbox_free(&storage->sandbox);
    json_decref(storage->spec.overlay);
    config_free(storage->config);
    arena_free(&storage->arena);
    free(storage);
}
DEFINE_OWNED(struct spec_storage, storage_free)

void spec_free(const struct spec *spec)
{
    storage_free((struct spec_storage *)spec);
}

const char *spec_file(const struct spec *spec)
{
    return spec->made_file ? spec->made_file : spec->sandbox->file;
}

const char *spec_real_file(const struct spec *spec)
{
    return spec->made_file ? spec->made_file : spec->real_file;
}

struct result spec_draft_open(const struct launch *launch, struct spec_draft *draft,
                              struct error *err)
{
    *draft = (struct spec_draft){
        .launch = launch, .labels = launch->labels, .config = calloc(1, sizeof *draft->config)};
    return draft->config ? host_config_load(launch->config, draft->config, err)
                         : error_no_memory(err);
}

void spec_draft_free(struct spec_draft *draft)
{
    config_free(MOVE(draft->config));
}

/* With a misspelt name, the host's own secret would be used in place of the tenant's. */
static struct result check_given_values(const struct sandbox *sandbox, struct arena *arena,
                                        struct error *err)
{
    TEXTS_FOREACH (variable, environ) {
        if (!span_starts_with(span_of(variable), SPAN(GIVEN_PREFIX)))
            continue;

        const char *name = variable + strlen(GIVEN_PREFIX);

        name = arena_printf(arena, "%.*s", (int)strcspn(name, "="), name);
        if (!sandbox_secret(sandbox, name))
            return error_usage(err,
                               "'values' has %.64s, which is not among the sandbox's secrets; add "
                               "it there, or remove it",
                               name);
    }
    return RESULT_OK;
}

static struct result check_labels(const char *const *labels, struct error *err)
{
    TEXTS_FOREACH (label, labels)
        if (!strchr(label, '=') || label[0] == '=')
            return error_usage(err, "write the label '%s' as KEY=VALUE", label);
    return RESULT_OK;
}

static const char *real_path_of(const char *file, struct arena *arena)
{
    struct path real;

    return file && realpath(file, real.text) ? arena_printf(arena, "%s", real.text) : NULL;
}

/* git must be able to replace a file in its work tree. One in the system's folder needs no
 * approval, so it stays read-only even there. */
static bool git_may_replace(const char *file, const char *real_file, struct arena *arena)
{
    return real_file && !path_within(file, SYSTEM_FOLDER) &&
           !path_within(real_file, SYSTEM_FOLDER) &&
           repository_find(arena, real_file, &(struct repository){0});
}

static struct result add_overlay(struct policy *policy, void *context, struct error *err)
{
    const struct spec_overlay *overlay = context;

    return policy_add_overlay(policy, overlay->rules, overlay->check, err);
}

static struct result load_with_overlay(struct sandbox_request request, struct spec_overlay overlay,
                                       const struct host_config *config,
                                       struct spec_storage *storage, struct error *err)
{
    if (overlay.rules) {
        request.amend = add_overlay;
        request.context = &overlay;
    }
    return sandbox_load_with_extras(&request, config, &storage->arena, &storage->sandbox, err);
}

struct result spec_resolve(struct spec_draft *draft, const struct spec **spec, struct error *err)
{
    const struct launch *launch = draft->launch;
    OWNED(storage_free) struct spec_storage *storage = calloc(1, sizeof *storage);

    if (!storage)
        return error_no_memory(err);

    struct sandbox *sandbox = &storage->sandbox;
    struct arena *arena = &storage->arena;
    struct sandbox_request request = launch->request;

    request.runs_on_host = launch->mode->shares_host_files;
    request.locate_image = launch->mode->has_guest ? image_locate : NULL;
    storage->config = MOVE(draft->config);
    TRY(load_with_overlay(
        request,
        (struct spec_overlay){.rules = draft->overlay, .check = OVERLAY_ACCEPT_DENIED_HOSTS},
        storage->config, storage, err));
    if (launch->request.tenant)
        TRY(check_given_values(sandbox, arena, err));
    TRY(check_labels(draft->labels, err));
    storage->spec =
        (struct spec){.launch = launch,
                      .id = launch->id ? launch->id : sandbox_id_make(arena, sandbox->name),
                      .labels = draft->labels,
                      .config = storage->config,
                      .sandbox = sandbox,
                      .real_file = real_path_of(sandbox->file, arena),
                      .revision = 1,
                      .current = sandbox,
                      .policy = sandbox->policy,
                      .origin = file_origin_of(sandbox->file, arena),
                      .overlay = json_incref(draft->overlay)};
    storage->spec.is_file_writable =
        request.runs_on_host && git_may_replace(sandbox->file, storage->spec.real_file, arena);
    TRY(sandbox_id_check(storage->spec.id, err));
    if (arena->failed)
        return error_no_memory(err);
    *spec = &MOVE(storage)->spec;
    return RESULT_OK;
}

static void add_copies(struct arena *arena, const char ***list, const char *const *texts)
{
    TEXTS_FOREACH (text, texts)
        texts_add(arena, list, arena_printf(arena, "%s", text));
}

/* The request of the start, but for the very file and sandbox that it found. */
static struct sandbox_request request_again(const struct spec *spec, struct span content,
                                            struct spec_additions additions,
                                            const char *const *lent, struct arena *arena)
{
    struct sandbox_request request = spec->launch->request;

    request.file = spec_file(spec);
    request.name = request.file ? spec->sandbox->name : NULL;
    request.content = content;
    request.is_reload = true;
    request.runs_on_host = spec->launch->mode->shares_host_files;
    request.agent_extras = spec->sandbox->agent ? &spec->sandbox->agent->extras : NULL;
    request.has_no_file = !request.file;
    request.secrets = NULL;
    request.lent = NULL;
    request.allow = NULL;
    add_copies(arena, &request.allow, spec->launch->request.allow);
    add_copies(arena, &request.allow, additions.rules);
    TEXTS_FOREACH (text, spec->launch->request.secrets)
        texts_add(arena, &request.secrets, text);
    add_copies(arena, &request.secrets, additions.secrets);
    TEXTS_FOREACH (text, lent) {
        texts_add(arena, &request.secrets, text);
        texts_add(arena, &request.lent, text);
    }
    return request;
}

static struct result revise(const struct spec *spec, struct span content,
                            struct spec_overlay overlay, struct spec_additions additions,
                            const char *const *lent, const struct spec **next, struct error *err)
{
    OWNED(storage_free) struct spec_storage *storage = calloc(1, sizeof *storage);

    if (!storage)
        return error_no_memory(err);

    struct arena *arena = &storage->arena;
    const struct sandbox_request request = request_again(spec, content, additions, lent, arena);
    struct spec_additions kept = {0};
    const char **late_secrets = NULL;

    add_copies(arena, &kept.rules, additions.rules);
    add_copies(arena, &kept.secrets, additions.secrets);
    add_copies(arena, &late_secrets, additions.secrets);
    add_copies(arena, &late_secrets, lent);
    if (arena->failed)
        return error_no_memory(err);
    TRY(load_with_overlay(request, overlay, spec->config, storage, err));
    TRY(spec_check_changes(spec->sandbox, &storage->sandbox, late_secrets, err));
    storage->spec = *spec;
    storage->spec.overlay = json_incref(overlay.rules);
    storage->spec.additions = kept;
    storage->spec.revision++;
    storage->spec.current = &storage->sandbox;
    storage->spec.policy = storage->sandbox.policy;
    storage->spec.origin =
        content.len ? file_origin_copy(&spec->origin, arena) : file_origin_of(request.file, arena);
    if (arena->failed)
        return error_no_memory(err);
    *next = &MOVE(storage)->spec;
    return RESULT_OK;
}

struct result spec_revise_additions(const struct spec *spec, struct span content,
                                    struct spec_additions additions, const char *const *lent,
                                    const struct spec **next, struct error *err)
{
    /* A Sandboxfile may deny the host of one of the overlay's bindings. */
    const struct spec_overlay same = {.rules = spec->overlay, .check = OVERLAY_ACCEPT_DENIED_HOSTS};

    return revise(spec, content, same, additions, lent, next, err);
}

struct result spec_revise(const struct spec *spec, struct span content, const char *const *lent,
                          const struct spec **next, struct error *err)
{
    return spec_revise_additions(spec, content, spec->additions, lent, next, err);
}

struct result spec_revise_overlay(const struct spec *spec, struct spec_overlay overlay,
                                  const char *const *lent, const struct spec **next,
                                  struct error *err)
{
    return revise(spec, spec->current->content, overlay, spec->additions, lent, next, err);
}
