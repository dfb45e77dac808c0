/* Lays the command line's options over a sandbox's settings. */
#include <unistd.h>

#include "base/cleanup.h"
#include "policy/files/sections.h"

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

struct result read_machine_options(const struct sandbox_request *request, struct sandbox *sandbox,
                                   struct error *err)
{
    return request->image ? read_image_option(request->image, sandbox, err) : RESULT_OK;
}
