#include "supervisor/agent/home.h"

#include <unistd.h>

#include "base/home_file.h"
#include "base/texts.h"
#include "policy/files/values.h"
#include "supervisor/agent/terminal.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static struct span value_of(const struct agent_home_setup *setup, const char *name,
                            struct arena *arena)
{
    const struct sandbox *sandbox = setup->sandbox;

    if (strcmp(name, "PROJECT") == 0)
        return span_of(sandbox->agent->project_in_sandbox);
    if (strcmp(name, "WORKDIR") == 0) {
        AUTO_FREE char *here = setup->runs_on_host ? getcwd(NULL, 0) : NULL;

        return arena_copy(arena, span_of(setup->runs_on_host ? here : sandbox->machine.workdir));
    }

    const struct lease *lease = leases_find(setup->leases, name);

    return span_of(lease ? lease->placeholder : NULL);
}

/* Replaces each {NAME} and {NAME:COUNT}. */
static void fill_in(const struct agent_home_setup *setup, const char *text, struct arena *arena,
                    struct buffer *out)
{
    while (*text) {
        size_t len = *text == '{' ? strspn(text + 1, NAME_CHARACTERS) : 0;
        const char *end = len ? strchr(text, '}') : NULL;

        if (!end) {
            buffer_add(out, span_bytes(text++, 1));
            continue;
        }

        struct span count = span_bytes(text + 1, (size_t)(end - text - 1));
        struct span name = span_split(&count, ':');
        struct span value = value_of(setup, arena_printf(arena, "%.*s", SPAN_FORMAT(name)), arena);
        uint64_t kept;

        if (span_to_number(count, value.len, &kept))
            value = span_after(value, value.len - kept);
        agent_add_escaped(out, value);
        text = end + 1;
    }
}

struct result agent_add_home_files(const struct agent_home_setup *setup, struct buffer *list,
                                   struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char **brought = NULL;

    TRY(agent_add_settings(setup, &arena, &brought, list, err));
    ITEMS_FOREACH (file, node_get(setup->sandbox->agent->entry, "files")) {
        CLEANUP(buffer_free) struct buffer text = {0};
        const struct node *key = node_get(file, "key");
        const char *path = node_get(file, "path")->text;

        if (texts_contain(brought, span_of(path)) ||
            (key && !leases_find(setup->leases, key->text)))
            continue;
        fill_in(setup, node_get(file, "text")->text, &arena, &text);
        home_file_encode(list, &(struct home_file){.path = path,
                                                   .content = buffer_span(&text),
                                                   .action = node_get(file, "always")
                                                                 ? HOME_FILE_REPLACE
                                                                 : HOME_FILE_CREATE});
        list->failed |= text.failed;
    }
    if (!setup->runs_on_host)
        terminal_add_description(&arena, list);
    return arena.failed || list->failed ? error_no_memory(err) : RESULT_OK;
}
