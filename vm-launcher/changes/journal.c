#include "vm-launcher/changes/journal.h"

#include <limits.h>

#include "vm-launcher/changes/files.h"

struct journal_name {
    struct shadow_origin origin; /* it has no path if this only leads to others */
};

struct name_key {
    const struct journal_name *folder; /* NULL for a volume */
    char name[NAME_MAX];
};

/* The server writes no longer names than fit. */
static struct span key_of(struct name_key *key, const struct journal_name *folder, struct span name)
{
    name = span_first(name, sizeof key->name);
    key->folder = folder;
    if (name.len)
        memcpy(key->name, name.data, name.len);
    return span_bytes(key, offsetof(struct name_key, name) + name.len);
}

static struct journal_name *find(const struct journal *journal, struct span path)
{
    struct journal_name *found = NULL;
    struct name_key key;

    do {
        found = table_get(&journal->names, key_of(&key, found, span_split(&path, '/')));
    } while (found && path.len);
    return found;
}

/* NULL without memory. */
static struct journal_name *find_or_add(struct journal *journal, struct span path)
{
    struct journal_name *found = NULL;
    struct name_key storage;

    do {
        struct span key = key_of(&storage, found, span_split(&path, '/'));

        if (!(found = table_get(&journal->names, key)) &&
            (found = arena_alloc(&journal->arena, sizeof *found)) &&
            result_failed(table_put(&journal->names, key, found)))
            return NULL;
    } while (found && path.len);
    return found;
}

static struct result add_origin(struct journal *journal, const struct shadow_origin *origin)
{
    struct journal_name *name = find_or_add(journal, span_of(origin->path));

    if (name)
        name->origin = *origin;
    return result_from(name);
}

/* Origins that were left at the new path are of files that have gone, and are dropped. */
static struct result move_folder(struct journal *journal, struct folder_move move)
{
    const struct journal_name *from = find_or_add(journal, parent_of(move.from));
    const struct journal_name *to = find_or_add(journal, parent_of(move.to));
    struct name_key key;

    if (!from || !to)
        return RESULT_FAILED;

    struct journal_name *moved =
        table_remove(&journal->names, key_of(&key, from, span_of(last_name(move.from))));

    return table_put(&journal->names, key_of(&key, to, span_of(last_name(move.to))), moved);
}

struct result journal_parse(struct journal *journal)
{
    struct shadow_origin origin;
    struct folder_move move;

    for (struct span rest = buffer_span(&journal->bytes);;) {
        if (origin_take(&rest, &origin))
            TRY(add_origin(journal, &origin));
        else if (folder_move_take(&rest, &move))
            TRY(move_folder(journal, move));
        else
            return RESULT_OK;
    }
}

const struct shadow_origin *journal_find(const struct journal *journal, const char *path)
{
    const struct journal_name *name = find(journal, span_of(path));

    return name && name->origin.path ? &name->origin : NULL;
}

void journal_free(struct journal *journal)
{
    table_forget(&journal->names);
    arena_free(&journal->arena);
    buffer_free(&journal->bytes);
}
