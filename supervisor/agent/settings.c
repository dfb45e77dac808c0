/* Brings in the user's own settings, instructions and skills for an agent. keyweir-inspect takes
 * the credentials out of each file. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/home_file.h"
#include "base/path_trace.h"
#include "base/text.h"
#include "policy/covers/path_pattern.h"
#include "policy/covers/treatment.h"
#include "policy/files/values.h"
#include "policy/files/writers.h"
#include "supervisor/agent/home.h"
#include "vm-launcher/inspect/client.h"
#include "vm-launcher/inspect/process.h"

enum {
    NAMES_MAX = 5000,
    TOTAL_SIZE_MAX = 16 << 20,
    DEPTH_MAX = 12,
    NAMES_SHOWN_MAX = 3,
};

struct settings_search {
    const struct agent_home_setup *setup;
    struct arena *arena;
    struct buffer *list;
    const char ***brought;
    const char **left_out;
    const char **doubtful_links;
    const char **stripped; /* of keys */
    size_t name_count;
    size_t total_size;
    struct child inspector;
    int socket; /* -1 until there is a file to inspect */
};

/* A file or a folder, by its names. */
struct settings_item {
    const char *on_host;
    const char *path;    /* the same, without the links that have been judged */
    const char *in_home; /* from the sandbox's home folder on */
    const char *const *without;
    const char *const *with;
    const char *addition; /* to the file's text, or NULL */
    unsigned depth;
};

static void search_free(struct settings_search *search)
{
    fd_close(&search->socket);
    child_kill(&search->inspector);
}

/* Settings are often links into a folder of dotfiles, so a link may lead anywhere else. */
static bool must_stay_out(const struct settings_search *search, const char *real, mode_t type)
{
    struct treatment treatment =
        treatment_of(&(struct cover_rules){0}, real, type, &own_files_probe);
    struct path hidden;

    TEXTS_FOREACH (path, search->setup->hidden)
        if (realpath(path, hidden.text) && path_within(real, hidden.text))
            return true;
    TEXTS_FOREACH (pattern, search->setup->sandbox->hide_patterns)
        if (path_pattern_match(pattern, real).matches)
            return true;
    return treatment.is_hidden || path_within(real, "/proc") ||
           (treatment.content != CONTENT_UNCHECKED && treatment.content != CONTENT_MAYBE_KEY);
}

/* Sets `is_added` unless the inspector refuses the text. */
static struct result add_text(struct settings_search *search, const struct settings_item *item,
                              struct home_file file, bool *is_added, struct error *err)
{
    CLEANUP(buffer_free) struct buffer cleaned = {0};
    const struct agent_home_setup *setup = search->setup;
    const struct agent_file question = {
        .path = item->on_host, .bytes = file.content, .without = item->without, .with = item->with};
    enum file_verdict verdict;
    bool had_keys;

    if (search->socket < 0)
        TRY(inspector_start(&(struct inspector_setup){.sandbox = setup->sandbox,
                                                      .leases = setup->leases,
                                                      .user_namespace = setup->user_namespace},
                            &search->inspector, &search->socket, err));
    TRY(inspector_clean_agent_file(search->socket, &question, &verdict, &had_keys, &cleaned, err));
    if (verdict == FILE_HIDDEN)
        return RESULT_OK;
    if (verdict == FILE_AS_IS)
        buffer_add(&cleaned, file.content);
    if (item->addition)
        buffer_printf(&cleaned, "%s%s", cleaned.len ? "\n\n" : "", item->addition);
    search->arena->failed |= cleaned.failed;
    file.content = buffer_span(&cleaned);
    /* Settings are expected to lose their keys, but a skill that does may stop working. */
    if (had_keys && !item->without)
        texts_add(search->arena, &search->stripped, item->on_host);
    file.path = item->in_home;
    file.action = HOME_FILE_FOLLOW;
    search->total_size += file.content.len;
    texts_add(search->arena, search->brought, item->in_home);
    home_file_encode(search->list, &file);
    *is_added = true;
    return RESULT_OK;
}

static struct result add_file(struct settings_search *search, const struct settings_item *item,
                              const char *real, const struct stat *status, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    /* A running sandbox may have put a link on the way by now. */
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, real, &how, sizeof how);
    struct error ignored;
    bool is_added = false;

    if (fd >= 0 && search->total_size + (size_t)status->st_size <= TOTAL_SIZE_MAX &&
        !result_failed(fd_read_all(fd, real, INSPECTED_SIZE_MAX, &bytes, &ignored)))
        TRY(add_text(search, item,
                     (struct home_file){.content = buffer_span(&bytes),
                                        .is_executable = status->st_mode & S_IXUSR},
                     &is_added, err));
    if (!is_added)
        texts_add(search->arena, &search->left_out, item->on_host);
    return RESULT_OK;
}

static struct result add_item(struct settings_search *search, const struct settings_item *item,
                              struct error *err)
{
    static const char *const installed[] = {"node_modules", "venv", "__pycache__", NULL};
    struct arena *arena = search->arena;
    const struct trace trace = trace_path(arena, item->path);
    const struct stat status = trace.status;
    const char *real = trace.end;
    bool is_in_doubt;

    if (!trace.exists || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) ||
        (item->without && !status.st_size))
        return RESULT_OK;
    if (++search->name_count > NAMES_MAX || item->depth > DEPTH_MAX ||
        strchr(item->in_home, '\n') || must_stay_out(search, real, status.st_mode & S_IFMT)) {
        texts_add(arena, &search->left_out, item->on_host);
        return RESULT_OK;
    }
    TRY(writers_could_link(trace.links, real, &is_in_doubt, err));
    if (is_in_doubt) {
        texts_add(arena, &search->doubtful_links, item->on_host);
        return RESULT_OK;
    }
    if (S_ISREG(status.st_mode))
        return add_file(search, item, real, &status, err);
    TEXTS_FOREACH (name, folder_list(arena, real))
        if (!texts_contain(installed, span_of(name)) && search->name_count <= NAMES_MAX)
            TRY(add_item(search,
                         &(struct settings_item){
                             .on_host = arena_printf(arena, "%s/%s", item->on_host, name),
                             .path = arena_printf(arena, "%s/%s", real, name),
                             .in_home = arena_printf(arena, "%s/%s", item->in_home, name),
                             .depth = item->depth + 1},
                         err));
    return RESULT_OK;
}

/* The user may have moved the agent's folder, by its own variable or by XDG's. */
static const char *place_on_host(const struct agent_spec *agent, const char *path,
                                 struct arena *arena)
{
    struct error ignored;
    struct path home;
    const char *config = getenv("XDG_CONFIG_HOME");

    NODES_FOREACH (variable, node_get(agent->entry, "home_variables")) {
        const char *moved = getenv(variable->key->text);
        const char *below = strcmp(variable->text, ".") == 0 ? arena_printf(arena, "/%s", path)
                                                             : path_within(path, variable->text);

        if (moved && moved[0] == '/' && below)
            return arena_printf(arena, "%s%s", moved, below);
    }
    if (config && config[0] == '/' && path_within(path, ".config"))
        return arena_printf(arena, "%s%s", config, path_within(path, ".config"));
    return result_failed(folder_home(&home, &ignored))
               ? ""
               : arena_printf(arena, "%s/%s", home.text, path);
}

static void announce(const char *const *paths, const char *before, const char *after)
{
    CLEANUP(buffer_free) struct buffer names = {0};
    size_t count = texts_count(paths);

    for (size_t i = 0; paths && i < count && i < NAMES_SHOWN_MAX; i++) {
        buffer_printf(&names, "%s", i ? ", " : "");
        text_as_ascii(&names, span_of(paths[i]));
    }
    if (count > NAMES_SHOWN_MAX)
        buffer_printf(&names, " and %zu more", count - NAMES_SHOWN_MAX);
    if (count)
        notice("%s%s%s", before, buffer_text(&names), after);
}

/* To a client, a refused lookup looks like a fault of the network, which agents try to get around.
 */
static const char *note_on_refusals(const struct sandbox *sandbox, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer note = {0};

    replace_all(&note, span_of(node_get(sandbox->agent->common, "instructions")->text),
                SPAN("{SANDBOX}"), span_of(sandbox->name));
    arena->failed |= note.failed;
    return arena_printf(arena, "%s", buffer_text(&note));
}

static struct result add_entry(struct settings_search *search, const struct node *entry,
                               struct error *err)
{
    struct arena *arena = search->arena;
    const char *path = (entry->kind == NODE_MAP ? node_get(entry, "path") : entry)->text;
    const char **without = NULL;
    const char **with = NULL;

    TRY(read_texts(&(struct reader){.arena = arena, .folder = "", .err = err},
                   node_get(entry, "without"), &without));
    ITEMS_FOREACH (part, node_get(entry, "with"))
        if (!node_get(part, "key") ||
            leases_find(search->setup->leases, node_get(part, "key")->text))
            texts_add(arena, &with, node_get(part, "text")->text);

    const char *on_host = place_on_host(search->setup->sandbox->agent, path, arena);
    const struct settings_item item = {.on_host = on_host,
                                       .path = on_host,
                                       .in_home = path,
                                       .without = without,
                                       .with = with,
                                       .addition =
                                           node_get(entry, "instructions")
                                               ? note_on_refusals(search->setup->sandbox, arena)
                                               : NULL};

    if (*on_host)
        TRY(add_item(search, &item, err));
    if (!(with || item.addition) || texts_contain(*search->brought, span_of(path)))
        return RESULT_OK;
    return add_text(search, &item, (struct home_file){.content = span_of(with ? "{}" : "")},
                    &(bool){false}, err);
}

const char **agent_settings_on_host(const struct agent_spec *agent, struct arena *arena)
{
    const char **paths = NULL;

    ITEMS_FOREACH (entry, node_get(agent->entry, "settings"))
        if (node_get(entry, "without"))
            texts_add(arena, &paths, place_on_host(agent, node_get(entry, "path")->text, arena));
    return paths;
}

struct result agent_add_settings(const struct agent_home_setup *setup, struct arena *arena,
                                 const char ***brought, struct buffer *list, struct error *err)
{
    CLEANUP(search_free)
    struct settings_search search = {
        .setup = setup, .arena = arena, .list = list, .brought = brought, .socket = -1};

    ITEMS_FOREACH (entry, node_get(setup->sandbox->agent->entry, "settings"))
        TRY(add_entry(&search, entry, err));
    announce(search.stripped, "the agent gets ", " without the keys there");
    announce(search.doubtful_links, "the agent does not get ",
             ": a sandbox could have made the link; if it is yours, make it anew while none runs, "
             "outside the folders that they share");
    announce(
        search.left_out, "the agent does not get ",
        ": a file that holds credentials, is malformed or is over 1M stays out, and so does all "
        "past 16M or 5,000 files");
    return RESULT_OK;
}
