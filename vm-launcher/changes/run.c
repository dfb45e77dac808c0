#include "vm-launcher/changes/run.h"

#include <errno.h>
#include <sys/file.h>

#include "base/file.h"
#include "vm-launcher/inspect/client.h"
#include "vm-launcher/shadows/store.h"

const char *run_file(struct run *run, const char *name)
{
    return arena_printf(&run->arena, "%s/%s", run->folder, name);
}

struct result run_open(struct run *run, const char *folder, bool takes_lock, struct error *err)
{
    AUTO_FREE char *real = realpath(folder, NULL);

    if (!real)
        return error_errno(err, "cannot open %s", folder);
    run->folder = arena_printf(&run->arena, "%s", real);
    run->id = last_name(run->folder);

    const char *plan = run_file(run, SHADOWS_PLAN);

    if (takes_lock &&
        ((run->lock = open(plan, O_RDWR | O_CLOEXEC)) < 0 || flock(run->lock, LOCK_EX) < 0))
        return error_errno(err, "cannot lock %s", plan);
    run->was_running = shadow_store_is_in_use(run->folder);
    TRY(file_read(plan, SHADOWS_FILE_MAX, &run->plan_bytes, err));
    if (result_failed(share_plan_decode(buffer_span(&run->plan_bytes), &run->plan)))
        return error_set(err, "%s is damaged, or was written by a newer keyweir", plan);
    run->files =
        place_open(on_host(run_file(run, SHADOWS_GUEST "/" SHADOWS_FILES)), O_PATH | O_DIRECTORY);
    if (run->files < 0 && errno != ENOENT)
        return error_errno(err, "cannot open the shadows in %s", run->folder);
    return RESULT_OK;
}

static struct result read_if_present(struct run *run, const char *name, struct buffer *bytes,
                                     struct error *err)
{
    const char *path = run_file(run, name);

    if (result_failed(place_read(on_host(path), SHADOWS_FILE_MAX, bytes)) && errno != ENOENT)
        return error_errno(err, "cannot read %s", path);
    return RESULT_OK;
}

static struct result read_journal(struct run *run, const char *name, struct journal *journal,
                                  struct error *err)
{
    TRY(read_if_present(run, name, &journal->bytes, err));
    return result_failed(journal_parse(journal)) ? error_no_memory(err) : RESULT_OK;
}

/* Without a last field that the server is still writing, or that a crash cut short. */
static struct span whole_fields(struct span list)
{
    struct cursor in = cursor_over(list);
    size_t len = 0;

    while (in.rest.len) {
        cursor_string(&in);
        cursor_prefixed(&in, NV_LENGTH_SIZE);
        if (in.failed)
            break;
        len = list.len - in.rest.len;
    }
    return span_first(list, len);
}

static struct result read_later_rules(struct run *run, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    TRY(read_if_present(run, SHADOWS_GUEST "/" SHADOWS_RULES, &bytes, err));

    struct nv_reader in = nv_read(whole_fields(buffer_span(&bytes)));

    cover_rules_decode(&in, INSPECTOR_EFFECTS | EFFECT_HIDE, &run->plan.rules);
    if (in.failed)
        return error_set(err, "the rules in %s are damaged", run->folder);
    return run->plan.rules.arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result run_read_journals(struct run *run, struct error *err)
{
    TRY(read_journal(run, SHADOWS_GUEST "/" SHADOWS_ORIGINS, &run->origins, err));
    TRY(read_journal(run, SHADOWS_APPLIED, &run->applied, err));
    return read_later_rules(run, err);
}

void run_close(struct run *run)
{
    journal_free(&run->origins);
    journal_free(&run->applied);
    table_forget(&run->entries);
    cover_rules_free(&run->plan.rules);
    buffer_free(&run->plan_bytes);
    arena_free(&run->arena);
    fd_close(&run->files);
    fd_close(&run->lock);
    *run = RUN_UNOPENED;
}

struct file_place redacted_copy_of(struct run *run, const struct run_entry *entry)
{
    return on_host(arena_printf(&run->arena, "%s/" SHADOWS_GUEST "/" SHADOWS_REDACTED "/%s",
                                run->folder, redacted_name_of(&entry->origin->redacted_copy).text));
}

const char *entry_path(const struct run_entry *entry)
{
    if (entry->parent)
        return strchr(entry->key, '/') + 1;
    return entry_is_folder(entry) ? "." : last_name(entry->host_path);
}

const char *entry_name(struct run *run, const struct run_entry *entry)
{
    return quoted(&run->arena, arena_printf(&run->arena, "%s%s", entry_path(entry),
                                            entry_is_folder(entry) ? "/" : ""));
}

const char *entry_guest_path(struct run *run, const struct run_entry *entry)
{
    return path_resolve(&run->arena, span_of(entry->volume->target),
                        entry->parent ? entry_path(entry) : ".");
}
