/* Finds a Sandboxfile, and reads one sandbox from it and the command line. */
#include <libgen.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "policy/files/approval.h"
#include "policy/files/catalogue.h"
#include "policy/files/describe.h"
#include "policy/files/key_shapes.h"
#include "policy/files/peer_formats.h"
#include "policy/files/review.h"
#include "policy/files/rules_json.h"
#include "policy/files/sections.h"

#define EXAMPLE "'keyweir init' writes an example"

enum {
    SANDBOX_NAME_MAX = 63,
    SANDBOXES_MAX = 1024,
};

struct sandboxfile {
    struct buffer content;
    const char *path; /* absolute */
    const char *folder;
    uint64_t read_at;
    const struct node *sandboxes; /* NULL if there is no file */
};

const char *const sandboxfile_names[] = {"Sandboxfile", "Sandboxfile.yaml", "Sandboxfile.yml",
                                         NULL};

static void sandboxfile_free(struct sandboxfile *file)
{
    buffer_free(&file->content);
}

/* Two of these names in one folder are an error. If one name came first, a wrapped command could
 * put its own file before the user's. */
static struct result find_file(const char **found, struct error *err)
{
    TEXTS_FOREACH (name, sandboxfile_names) {
        if (access(name, F_OK) < 0)
            continue;
        if (*found)
            return error_usage(err,
                               "this folder has both %s and %s; remove one, or name one with -f",
                               *found, name);
        *found = name;
    }
    return RESULT_OK;
}

static struct result open_file(const struct sandbox_request *request, struct arena *arena,
                               struct sandboxfile *file, struct error *err)
{
    const char *name = request->file;
    const struct node *deciding_key;
    const struct node *root;

    file->folder = ".";
    if (!name && !request->has_no_file)
        TRY(find_file(&name, err));
    if (!name && (request->allow || request->secrets || request->may_lack_file) && !request->name)
        return RESULT_OK;
    if (!name)
        return error_usage(err, "there is no Sandboxfile in this folder; " EXAMPLE
                                ", -f names one, and --allow works without one");

    char *parent = arena_string(arena, span_of(name));
    struct path real;
    const char *folder = parent ? realpath(dirname(parent), real.text) : NULL;
    const char *slash = strrchr(name, '/');

    file->folder = arena_printf(arena, "%s", folder ? folder : ".");
    file->path = arena_printf(arena, "%s/%s", file->folder, slash ? slash + 1 : name);
    file->read_at = (uint64_t)clock_ns(CLOCK_REALTIME);
    /* By the path that is approved, since a sandbox may change where a link in `name` leads. */
    if (request->content.len)
        buffer_add(&file->content, request->content);
    else if (result_failed(file_read(folder && slash ? file->path : name, DOCUMENT_SIZE_MAX,
                                     &file->content, err)))
        return error_usage(err, "%s", err->text);
    TRY(document_parse(arena_printf(arena, "%s", name), buffer_span(&file->content), arena, &root,
                       err));
    if (peer_format_of(root, &deciding_key))
        return node_error(deciding_key, err,
                          "this is %s; 'keyweir import %s' prints a Sandboxfile made from it",
                          peer_format_text(peer_format_of(root, &deciding_key)), name);
    TRY(read_keys(&(struct reader){.arena = arena, .folder = file->folder, .err = err}, root,
                  "sandboxes x-"));
    file->sandboxes = node_get(root, "sandboxes");
    if (!file->sandboxes || file->sandboxes->kind != NODE_MAP || !file->sandboxes->children)
        return node_error(file->sandboxes ? file->sandboxes : root, err,
                          "'sandboxes' must map each sandbox's name to its settings; " EXAMPLE);

    size_t count = 0;

    NODES_FOREACH (sandbox, file->sandboxes)
        if (++count > SANDBOXES_MAX)
            return node_error(sandbox->key, err, "a file has at most %d sandboxes; split it",
                              SANDBOXES_MAX);
    return RESULT_OK;
}

static struct result choose(const struct sandboxfile *file, const char *name,
                            struct sandbox *sandbox, struct error *err)
{
    if (!file->sandboxes)
        return RESULT_OK;
    sandbox->node = name ? node_get(file->sandboxes, name) : file->sandboxes->children;
    if (!sandbox->node)
        return error_usage(err, "%s has no sandbox '%s'; it has: %s", file->path, name,
                           keys_of(&sandbox->arena, file->sandboxes));
    if (!name && sandbox->node->next)
        return error_usage(err, "%s has several sandboxes; name one of: %s", file->path,
                           keys_of(&sandbox->arena, file->sandboxes));
    return RESULT_OK;
}

static struct result read_name(const struct node *key, struct sandbox *sandbox, struct error *err)
{
    if (!is_plain_name(key->text, SANDBOX_NAME_MAX))
        return node_error(key, err, "a sandbox's name has " PLAIN_NAME_RULE, SANDBOX_NAME_MAX);
    sandbox->name = arena_printf(&sandbox->arena, "%s", key->text);
    return RESULT_OK;
}

static bool has_fixed_placeholder(const struct sandbox *sandbox, const char *value)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (span_find(span_of(value), span_of(sandbox->secrets[i].placeholder)))
            return true;
    return false;
}

static struct result read_variable(struct reader *reader, const struct node *item,
                                   const struct node *catalogue, struct sandbox *sandbox)
{
    const char *text = "";

    TRY(read_text(reader, item, &text));
    if (item->key)
        text = arena_printf(reader->arena, "%s=%s", item->key->text, text);

    struct span rest = span_of(text);
    const char *name = arena_printf(reader->arena, "%.*s", (int)span_split(&rest, '=').len, text);

    if (!is_variable_name(name) || !strchr(text, '='))
        return node_error(item, reader->err,
                          "write a variable as 'NAME: value', with letters, "
                          "digits and '_' in its name");
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (strcmp(sandbox->secrets[i].name, name) == 0)
            return node_error(item, reader->err,
                              "%s holds a secret's placeholder; remove it from 'env'", name);
    if (holds_real_key(catalogue, name, strchr(text, '=') + 1) &&
        !has_fixed_placeholder(sandbox, text))
        return node_error(item, reader->err,
                          "%s seems to hold a real key, which 'env' would hand to the sandbox; "
                          "export it on the host and list it under 'secrets', or make a dummy "
                          "shorter than 20 characters",
                          name);
    texts_add(reader->arena, &sandbox->env, text);
    return RESULT_OK;
}

static struct result read_env(struct reader *reader, const struct node *env,
                              struct sandbox *sandbox)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *catalogue;

    if (!node_is_set(env))
        return RESULT_OK;
    TRY(check_item_count(reader, env));
    TRY(catalogue_load(&scratch, &catalogue, reader->err));
    if (env->kind == NODE_TEXT) {
        struct node only = *env;

        only.key = NULL;
        return read_variable(reader, &only, catalogue, sandbox);
    }
    NODES_FOREACH (item, env)
        TRY(read_variable(reader, item, catalogue, sandbox));
    return RESULT_OK;
}

static struct result read_process(struct reader *reader, struct sandbox *sandbox)
{
    const struct node *node = sandbox->node;
    const struct node *command = node_get(node, "command");

    if (command && command->kind == NODE_TEXT && strpbrk(command->text, " \n")) {
        texts_add(reader->arena, &sandbox->command, "/bin/sh");
        texts_add(reader->arena, &sandbox->command, "-c");
    }
    TRY(read_texts(reader, command, &sandbox->command));
    return read_env(reader, node_get(node, "env"), sandbox);
}

static struct result read_network(struct reader *reader, const struct node *network,
                                  struct policy *policy)
{
    unsigned mode = 0;
    unsigned is_all = true;

    TRY(read_keys(reader, network, "allow block mode inspect passthrough limits"));
    TRY(read_choice(reader, node_get(network, "mode"), "enforce observe", &mode));
    TRY(read_choice(reader, node_get(network, "inspect"), "needed all", &is_all));
    policy->observe = mode;
    if (node_get(network, "inspect"))
        policy->inspection = is_all ? INSPECT_ALL : INSPECT_NEEDED;
    TRY(read_rules(reader, node_get(network, "allow"), USE_ALLOW, &policy->allow));
    TRY(read_rules(reader, node_get(network, "block"), USE_BLOCK, &policy->block));
    TRY(read_rules(reader, node_get(network, "passthrough"), USE_HOSTS, &policy->passthrough));
    return read_limits(reader, node_get(network, "limits"), &policy->limits);
}

/* An option's value, as if a file had it. A rule in braces is read as YAML. */
static struct result option_node(struct sandbox *sandbox, const char *text,
                                 const struct node **node, struct error *err)
{
    struct node *made = arena_alloc(&sandbox->arena, sizeof *made);

    *node = made;
    if (!made)
        return error_no_memory(err);
    *made = (struct node){.kind = NODE_TEXT, .text = text};
    if (text[0] == '{') {
        TRY(document_parse("the command line", span_of(text), &sandbox->arena, node, err));
        *made = **node;
        made->file = NULL;
        made->text = text;
        *node = made;
    }
    return RESULT_OK;
}

/* A relative path starts from the current folder, not from the file's. */
static struct result read_image_option(const char *text, struct sandbox *sandbox, struct error *err)
{
    struct image_source *image = &sandbox->machine.image;
    struct node *node = arena_alloc(&sandbox->arena, sizeof *node);
    AUTO_FREE char *here = getcwd(NULL, 0);

    if (!node)
        return error_no_memory(err);
    *node = (struct node){.kind = NODE_TEXT, .text = text};
    TRY(image_source_parse(text, here ? here : ".", &sandbox->arena, image, err));
    image->node = node;
    return RESULT_OK;
}

static struct result read_policy(const struct sandbox_request *request, struct reader *reader,
                                 const struct host_config *config, struct sandbox *sandbox)
{
    const struct node *node;

    TRY(read_network(reader, node_get(sandbox->node, "network"), sandbox->policy));
    TRY(read_secrets(reader, node_get(sandbox->node, "secrets"), config, sandbox));
    TEXTS_FOREACH (text, request->allow) {
        TRY(option_node(sandbox, text, &node, reader->err));
        TRY(read_rules(reader, node, USE_ALLOW, &sandbox->policy->allow));
    }
    TEXTS_FOREACH (text, request->secrets) {
        TRY(option_node(sandbox, text, &node, reader->err));
        TRY(read_secrets(reader, node, config, sandbox));
    }
    return RESULT_OK;
}

static struct result begin_policy(const struct host_config *config, struct sandbox *sandbox,
                                  struct error *err)
{
    struct policy *policy = sandbox->policy = policy_new();

    if (!policy)
        return error_no_memory(err);
    memcpy(policy->stand_ins, config->stand_ins, sizeof policy->stand_ins);
    policy->public_ranges = config->public_ranges;
    policy->public_range_count = config->public_range_count;
    return RESULT_OK;
}

struct result sandbox_load_rules(struct span rules, const struct host_config *config,
                                 struct sandbox *sandbox, struct error *err)
{
    TRY(begin_policy(config, sandbox, err));
    TRY(document_parse("rules", rules, &sandbox->arena, &sandbox->node, err));

    struct reader reader = {.arena = &sandbox->policy->arena, .folder = ".", .err = err};

    TRY(read_keys(&reader, sandbox->node, "network secrets"));
    TRY(read_policy(&(struct sandbox_request){0}, &reader, config, sandbox));
    return sandbox->arena.failed || reader.arena->failed ? error_no_memory(err) : RESULT_OK;
}

static struct result read_settings(const struct sandbox_request *request,
                                   const struct sandboxfile *file, const struct host_config *config,
                                   struct sandbox *sandbox, struct error *err)
{
    TRY(begin_policy(config, sandbox, err));

    struct policy *policy = sandbox->policy;
    struct reader reader = {.arena = &sandbox->arena, .folder = file->folder, .err = err};

    sandbox->file = file->path;
    sandbox->name = "default";
    if (sandbox->node)
        TRY(read_name(sandbox->node->key, sandbox, err));
    TRY(read_keys(
        &reader, sandbox->node,
        "image cpus memory disk persist user workdir env volumes ports entrypoint "
        "command timeout idle_timeout disk_rate network_rate hide expose network secrets"));
    TRY(read_policy(request,
                    &(struct reader){.arena = &policy->arena, .folder = file->folder, .err = err},
                    config, sandbox));
    if (request->amend)
        TRY(request->amend(policy, request->context, err));
    TRY(read_machine(&reader, sandbox->node, &sandbox->machine));
    add_implied_volumes(request, config, sandbox);
    if (request->image)
        TRY(read_image_option(request->image, sandbox, err));
    TRY(read_process(&reader, sandbox));
    TRY(read_covers(&reader, !request->tenant, sandbox));
    return sandbox->arena.failed || policy->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result sandbox_read_as_written(const char *path, const struct host_config *config,
                                      struct sandbox *sandbox, struct error *err)
{
    char *copy = arena_string(&sandbox->arena, span_of(path));

    if (!copy)
        return error_no_memory(err);
    return read_settings(&(struct sandbox_request){0},
                         &(struct sandboxfile){.path = path, .folder = dirname(copy)}, config,
                         sandbox, err);
}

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
    return RESULT_OK;
}

static struct sandboxfile_version version_of(const struct sandboxfile *file)
{
    return (struct sandboxfile_version){
        .path = file->path, .content = buffer_span(&file->content), .read_at = file->read_at};
}

struct result sandbox_load(const struct sandbox_request *request, const struct host_config *config,
                           struct sandbox *sandbox, struct error *err)
{
    CLEANUP(sandboxfile_free) struct sandboxfile file = {0};
    CLEANUP(buffer_free) struct buffer rules = {0};

    TRY(open_file(request, &sandbox->arena, &file, err));
    TRY(choose(&file, request->name, sandbox, err));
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

    TRY(open_file(request, &named.arena, &file, err));
    if (request->name)
        TRY(choose(&file, request->name, &named, err));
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
    return visit_sandboxes(request, config, describe, out, err);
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
