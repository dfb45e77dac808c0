/* Reads conf/catalogue.yaml, which is compiled in. */
#include "policy/files/catalogue.h"

extern const struct span catalogue_yaml;

struct result catalogue_load(struct arena *arena, const struct node **catalogue, struct error *err)
{
    return document_parse("catalogue.yaml", catalogue_yaml, arena, catalogue, err);
}

const struct node *catalogue_entry(const struct node *catalogue, const char *name)
{
    NODES_FOREACH (entry, catalogue) {
        const struct node *others = node_get(entry, "also");

        if (strcmp(entry->key->text, name) == 0)
            return entry;
        for (const struct node *other = node_first(others); other; other = other->next)
            if (strcmp(other->text, name) == 0)
                return entry;
    }
    return NULL;
}

struct result catalogue_add_variables(struct reader *reader, const struct node *entry,
                                      const char ***names)
{
    const char **all = NULL;

    texts_add(reader->arena, &all, arena_printf(reader->arena, "%s", entry->key->text));
    TRY(read_texts(reader, node_get(entry, "also"), &all));
    TEXTS_FOREACH (name, all)
        if (!texts_contain(*names, span_of(name)))
            texts_add(reader->arena, names, name);
    return RESULT_OK;
}

struct result catalogue_variables(struct arena *arena, const char ***names, struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *catalogue;

    TRY(catalogue_load(&scratch, &catalogue, err));
    NODES_FOREACH (entry, catalogue)
        TRY(catalogue_add_variables(&(struct reader){.arena = arena, .folder = "", .err = err},
                                    entry, names));
    return RESULT_OK;
}
