/* The table of keys that people write in a Sandboxfile, and of what they mean. */
#include "policy/files/key_advice.h"

#include "base/texts.h"

/* Each map of a Sandboxfile is recognised by a key that only it has. */
#define AT_TOP "sandboxes"
#define IN_SANDBOX "workdir"
#define IN_NETWORK "passthrough"

#define OR_IMPORT "; if this file is microsandbox's, 'keyweir import' converts it"

static const struct {
    const char *where;
    const char *keys;
    const char *advice;
} rows[] = {
    {.where = AT_TOP, .keys = "services", .advice = "write 'sandboxes'"},
    {.where = AT_TOP,
     .keys = "image network secrets env volumes ports command allow",
     .advice = "it belongs to one sandbox, under 'sandboxes' and that sandbox's name"},
    {.where = IN_SANDBOX,
     .keys = "allow block mode inspect passthrough limits",
     .advice = "it belongs under 'network', as in 'network: {KEY: ...}'"},
    {.where = IN_SANDBOX, .keys = "deny", .advice = "write 'network: {block: ...}'"},
    {.where = IN_SANDBOX,
     .keys = "env_file",
     .advice = "put variables under 'env', and each key under 'secrets' with 'from: "
               "\"dotenv:.env\"'" OR_IMPORT},
    {.where = IN_SANDBOX,
     .keys = "depends_on",
     .advice = "start each sandbox with its own 'keyweir run'" OR_IMPORT},
    {.where = IN_SANDBOX, .keys = "environment", .advice = "write 'env'"},
    {.where = IN_SANDBOX, .keys = "working_dir cwd", .advice = "write 'workdir'"},
    {.where = IN_SANDBOX, .keys = "mem_limit ram", .advice = "write 'memory'"},
    {.where = IN_SANDBOX, .keys = "mounts", .advice = "write 'volumes'"},
    {.where = IN_SANDBOX, .keys = "tmpfs", .advice = "write 'volumes: [\"tmpfs:/path\"]'"},
    {.where = IN_SANDBOX, .keys = "cmd args", .advice = "write 'command'"},
    {.where = IN_SANDBOX,
     .keys = "build",
     .advice = "name an 'image', and put the commands that add to it under 'setup'"},
    {.where = IN_NETWORK,
     .keys = "secrets ports env volumes image hide expose command timeout",
     .advice = "it belongs beside 'network', not under it"},
    {.where = IN_NETWORK, .keys = "deny", .advice = "write 'block'"},
    {.where = IN_NETWORK,
     .keys = "hosts domains egress allowlist allowed_domains",
     .advice = "write 'allow'"},
};

static bool has_word(const char *words, const char *word)
{
    for (struct span rest = span_of(words); rest.len;)
        if (span_is(span_split(&rest, ' '), word))
            return true;
    return false;
}

const char *key_advice(struct arena *arena, const char *key, const char *known)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *advice = rows[i].advice;
        const char *gap = strstr(advice, "KEY");

        if (has_word(known, rows[i].where) && has_word(rows[i].keys, key))
            return gap ? arena_printf(arena, "%.*s%s%s", (int)(gap - advice), advice, key,
                                      gap + strlen("KEY"))
                       : advice;
    }
    return NULL;
}
