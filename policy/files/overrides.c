/* Lays the command line's options over a sandbox's settings. */
#include <unistd.h>

#include "base/cleanup.h"
#include "policy/files/env_option.h"
#include "policy/files/sections.h"

/* An option's value, as if a file had it. A rule in braces is read as YAML. */
static struct result option_node(struct sandbox *sandbox, const char *text,
                                 const struct node **node, struct error *err)
{
    struct node *made = node_of_text(&sandbox->arena, text);

    *node = made;
    if (!made)
        return error_no_memory(err);
    if (text[0] == '{') {
        TRY(document_parse("the command line", span_of(text), &sandbox->arena, node, err));
        *made = **node;
        made->file = NULL;
        made->text = text;
        *node = made;
    }
    return RESULT_OK;
}

struct result read_policy_options(const struct sandbox_request *request, struct reader *reader,
                                  const struct host_config *config, struct sandbox *sandbox)
{
    const struct node *node;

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

static void add_entry(struct arena *arena, struct node *map, const char *key, const char *text)
{
    struct node *entry = text ? node_of_text(arena, text) : NULL;

    if (!entry)
        return;
    entry->key = node_of_text(arena, key);
    entry->next = map->children;
    map->children = entry;
}

/* Docker takes a share of a CPU too, which a microVM could not be held to. */
static struct result check_whole_cpus(const char *text, struct error *err)
{
    struct span fraction = span_of(text);
    struct span whole = span_split(&fraction, '.');
    uint64_t count = 0;
    uint64_t part;

    if ((!whole.len || span_to_number(whole, UINT32_MAX, &count)) &&
        span_to_number(fraction, UINT64_MAX, &part) && part)
        return error_usage(err, "a microVM has whole CPUs; write --cpus %llu",
                           (unsigned long long)count + 1);
    return RESULT_OK;
}

/* A bare number counts bytes for Docker and MiB in a file. No size is valid in both. */
static const char *with_unit(struct arena *arena, const char *memory)
{
    uint64_t number;

    return span_to_number(span_of(memory), UINT64_MAX, &number) && number > 1 << 20
               ? arena_printf(arena, "%sb", memory)
               : memory;
}

static struct result read_single_values(struct reader *reader,
                                        const struct sandbox_overrides *given,
                                        struct machine_spec *machine)
{
    struct arena *arena = reader->arena;
    struct node map = {.kind = NODE_MAP};

    TRY(check_whole_cpus(given->cpus, reader->err));
    add_entry(arena, &map, "cpus", given->cpus);
    add_entry(arena, &map, "memory", with_unit(arena, given->memory));
    add_entry(arena, &map, "user", given->user);
    add_entry(arena, &map, "workdir", given->workdir);
    if (given->entrypoint) {
        machine->has_entrypoint = true;
        machine->entrypoint = NULL;
        if (*given->entrypoint)
            texts_add(arena, &machine->entrypoint, given->entrypoint);
    }
    return arena->failed ? error_no_memory(reader->err) : read_size_and_user(reader, &map, machine);
}

static struct result read_each(struct reader *reader, const char *const *texts,
                               struct result (*read_one)(struct reader *, const struct node *,
                                                         struct machine_spec *),
                               struct machine_spec *machine)
{
    TEXTS_FOREACH (text, texts) {
        const struct node *node = node_of_text(reader->arena, text);

        TRY(node ? read_one(reader, node, machine) : error_no_memory(reader->err));
    }
    return RESULT_OK;
}

static struct result check_host_options(const struct sandbox_overrides *given, struct error *err)
{
    const char *option = given->volumes      ? "--volume"
                         : given->workdir    ? "--workdir"
                         : given->user       ? "--user"
                         : given->cpus       ? "--cpus"
                         : given->memory     ? "--memory"
                         : given->entrypoint ? "--entrypoint"
                                             : NULL;

    if (option)
        return error_usage(
            err, "%s is for a microVM, and this command runs on the host; leave it out", option);
    return RESULT_OK;
}

struct result read_machine_options(const struct sandbox_request *request, struct sandbox *sandbox,
                                   struct error *err)
{
    const struct sandbox_overrides *given = &request->overrides;
    struct machine_spec *machine = &sandbox->machine;
    AUTO_FREE char *here = getcwd(NULL, 0);
    /* A relative path starts from the current folder, not from the file's. */
    struct reader reader = {.arena = &sandbox->arena, .folder = here ? here : ".", .err = err};

    if (request->runs_on_host)
        TRY(check_host_options(given, err));
    if (request->image) {
        TRY(image_source_parse(request->image, reader.folder, reader.arena, &machine->image, err));
        if (!(machine->image.node = node_of_text(reader.arena, request->image)))
            return error_no_memory(err);
    }
    TRY(read_single_values(&reader, given, machine));
    TRY(read_each(&reader, given->volumes, read_volume_option, machine));
    return read_each(&reader, given->ports, read_port_option, machine);
}

static bool is_secrets_variable(const struct sandbox *sandbox, struct span name)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (texts_contain(sandbox->secrets[i].variables, name))
            return true;
    return false;
}

struct result read_env_options(const struct sandbox_request *request, struct sandbox *sandbox,
                               struct error *err)
{
    const char **others = NULL;

    /* A running sandbox keeps the variables that it started with. */
    TEXTS_FOREACH (text, request->is_reload ? NULL : request->overrides.env) {
        struct span name = span_bytes(text, strcspn(text, "="));

        if (!is_secrets_variable(sandbox, name))
            texts_add(&sandbox->arena, &others, text);
        else if (text[name.len])
            return error_usage(err,
                               "%.*s is a secret, so the sandbox gets its placeholder; export the "
                               "value, and leave out -e %.*s",
                               SPAN_FORMAT(name), SPAN_FORMAT(name));
    }
    return env_options_resolve(others, &sandbox->arena, &sandbox->option_env, err);
}
