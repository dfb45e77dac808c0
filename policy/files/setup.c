/* Reads `setup`. */
#include "policy/files/sections.h"

enum {
    STEPS_MAX = 256,
    STEP_SIZE_MAX = 100 << 10, /* Linux takes no longer argument than 128 KiB */
};

static struct result read_steps(struct reader *reader, const struct node *list, const char ***steps)
{
    size_t count = 0;

    if (list->kind == NODE_MAP)
        return node_error(list, reader->err,
                          "'setup' must be a list of shell commands; put quotes around one that "
                          "has ': '");
    ITEMS_FOREACH (item, list) {
        if (++count > STEPS_MAX)
            return node_error(item, reader->err, "'setup' has at most %d steps; join some",
                              STEPS_MAX);
        if (item->kind == NODE_TEXT && strlen(item->text) > STEP_SIZE_MAX)
            return node_error(item, reader->err, "a step has at most %d KiB; split it",
                              STEP_SIZE_MAX >> 10);
    }
    return read_texts(reader, list, steps);
}

/* The stage's settings come from the file's nodes, since options and an agent add to the sandbox's.
 */
struct result read_setup(struct reader *reader, const char **allow, struct sandbox *sandbox)
{
    CLEANUP(buffer_free) struct buffer network = {0};
    const struct node *list = node_get(sandbox->node, "setup");
    struct setup_stage stage = {.title = "setup", .allow = allow};
    struct sandbox with_own_env = {.secrets = sandbox->secrets,
                                   .secret_count = sandbox->secret_count};

    if (node_is_set(list))
        TRY(read_steps(reader, list, &stage.steps));
    if (!stage.steps)
        return RESULT_OK;
    TRY(read_text(reader, node_get(sandbox->node, "user"), &stage.user));
    TRY(read_env(reader, node_get(sandbox->node, "env"), &with_own_env));
    stage.env = with_own_env.env;
    if (node_is_set(node_get(sandbox->node, "network"))) {
        node_print_json(&network, node_get(sandbox->node, "network"));
        stage.network = arena_printf(reader->arena, "%s", buffer_text(&network));
    }
    sandbox->machine.setup[sandbox->machine.setup_count++] = stage;
    return network.failed ? error_no_memory(reader->err) : RESULT_OK;
}
