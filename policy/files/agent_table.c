/* Reads conf/agents.yaml, which is compiled in. */
#include "policy/agent.h"
#include "policy/files/document.h"

extern const struct span agents_yaml;

struct result agent_table_load(struct arena *arena, struct agent_table *table, struct error *err)
{
    const struct node *root;

    TRY(document_parse("agents.yaml", agents_yaml, arena, &root, err));
    *table = (struct agent_table){.common = node_get(root, "common"),
                                  .agents = node_get(root, "agents")};
    return RESULT_OK;
}

void agent_add_escaped(struct buffer *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = (uint8_t)text.data[i];

        buffer_printf(out, c < ' ' || c == '"' || c == '\\' || c == 0x7f ? "\\u%04x" : "%c", c);
    }
}
