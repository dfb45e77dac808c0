#include "vm-launcher/changes/harmless_config.h"

#include <git2.h>
#include <regex.h>
#include <stdio.h>

#include "base/descriptor_path.h"
#include "base/file.h"
#include "base/table.h"
#include "base/texts.h"
#include "policy/files/key_shapes.h"

DEFINE_OWNED(git_config, git_config_free)
DEFINE_OWNED(git_config_entry, git_config_entry_free)

#define WORD "[A-Za-z0-9_][A-Za-z0-9_.-]*"
#define BRANCH "[A-Za-z0-9_*][A-Za-z0-9_./*+-]*"
#define HOST "[A-Za-z0-9][A-Za-z0-9.-]*"
#define URL_PATH "[A-Za-z0-9_~][A-Za-z0-9_./~+-]*"
#define BOOLEAN "true|false"

enum {
    LINE_LEN_MAX = 1024
};

/* Each is matched against the whole of "name=value". */
static const char *const allowed[] = {
    "core\\.repositoryformatversion=[01]",
    "core\\.(filemode|bare|logallrefupdates|ignorecase|symlinks)=(" BOOLEAN ")",
    "extensions\\.objectformat=sha(1|256)",
    "extensions\\.refstorage=(files|reftable)",
    "remote\\." WORD "\\.url=https://" HOST "(:[0-9]+)?/" URL_PATH,
    "remote\\." WORD "\\.url=ssh://(" WORD "@)?" HOST "(:[0-9]+)?/" URL_PATH,
    "remote\\." WORD "\\.url=" WORD "@" HOST ":/?" URL_PATH,
    "remote\\." WORD "\\.fetch=\\+?refs/heads/" BRANCH ":refs/remotes/" BRANCH,
    "branch\\." BRANCH "\\.remote=" WORD,
    "branch\\." BRANCH "\\.merge=refs/heads/" BRANCH,
};

struct rebuilding {
    regex_t allowed;
    struct table remotes; /* those with a URL that is kept */
    struct buffer section;
    struct buffer *out;
    struct buffer *dropped;
};

static bool is_allowed(const regex_t *regex, const git_config_entry *entry)
{
    char line[LINE_LEN_MAX];

    if (!entry->value ||
        (size_t)snprintf(line, sizeof line, "%s=%s", entry->name, entry->value) >= sizeof line ||
        regexec(regex, line, 0, NULL, 0) != 0)
        return false;
    if (!span_ends_with(span_of(entry->name), SPAN(".url")))
        return true;
    /* A token or a placeholder in a URL shows by being masked. */
    snprintf(line, sizeof line, "%s", entry->value);
    mask_likely_keys(line);
    return strcmp(line, entry->value) == 0;
}

/* What lies between the first dot of a setting's name and the last. */
static struct span subsection_of(const char *name)
{
    const char *first = strchr(name, '.');
    const char *last = strrchr(name, '.');

    return first == last ? SPAN("") : span_bytes(first + 1, (size_t)(last - first - 1));
}

static int note_remote(const git_config_entry *entry, void *context)
{
    struct rebuilding *rebuilding = context;

    if (span_ends_with(span_of(entry->name), SPAN(".url")) &&
        is_allowed(&rebuilding->allowed, entry))
        rebuilding->out->failed |=
            result_failed(table_put(&rebuilding->remotes, subsection_of(entry->name), rebuilding));
    return 0;
}

static int add_setting(const git_config_entry *entry, void *context)
{
    struct rebuilding *rebuilding = context;

    if (span_starts_with(span_of(entry->name), SPAN("remote.")) &&
        span_ends_with(span_of(entry->name), SPAN(".url")) &&
        !table_get(&rebuilding->remotes, subsection_of(entry->name)))
        buffer_printf(rebuilding->dropped, "%.*s\n", SPAN_FORMAT(subsection_of(entry->name)));
    if (!is_allowed(&rebuilding->allowed, entry))
        return 0;

    struct span rest = span_of(entry->name);
    struct span section = span_split(&rest, '.');
    struct span subsection = subsection_of(entry->name);
    const char *key = strrchr(entry->name, '.') + 1;
    struct span heading = span_bytes(entry->name, (size_t)(key - entry->name));
    struct span remote = span_is(section, "remote") ? subsection
                         : !strcmp(key, "remote")   ? span_of(entry->value)
                                                    : SPAN("");

    /* git takes the name of a remote that has no URL for a path. */
    if (remote.len && !table_get(&rebuilding->remotes, remote))
        return 0;
    if (!span_equal(heading, buffer_span(&rebuilding->section))) {
        buffer_printf(rebuilding->out, subsection.len ? "[%.*s \"%.*s\"]\n" : "[%.*s%.*s]\n",
                      SPAN_FORMAT(section), SPAN_FORMAT(subsection));
        rebuilding->section.len = 0;
        buffer_add(&rebuilding->section, heading);
    }
    buffer_printf(rebuilding->out, "\t%s = %s\n", key, entry->value);
    return 0;
}

static bool compile_allowed(regex_t *regex)
{
    CLEANUP(buffer_free) struct buffer pattern = {0};

    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        buffer_printf(&pattern, "%s%s", i ? "|" : "^(", allowed[i]);
    buffer_add(&pattern, SPAN(")$"));
    return !pattern.failed && regcomp(regex, buffer_text(&pattern), REG_EXTENDED | REG_NOSUB) == 0;
}

/* libgit2 would open the files that they name. */
static bool may_have_includes(struct span text)
{
    const struct span start = SPAN("[include");

    for (; text.len; text = span_after(text, 1))
        if (span_equal_nocase(span_first(text, start.len), start))
            return true;
    return false;
}

/* `file` must stay open as long as `config`. */
static bool open_config(struct span text, int *file, git_config **config)
{
    struct error ignored;

    return !may_have_includes(text) &&
           !result_failed(file_in_memory("config", text, file, &ignored)) &&
           git_config_open_ondisk(config, descriptor_path_of(*file).text) == 0;
}

bool harmless_config(struct span theirs, const char *work_tree, struct buffer *out,
                     struct buffer *dropped)
{
    OWNED(git_config_free) git_config *config = NULL;
    AUTO_CLOSE int file = -1;
    struct rebuilding rebuilding = {.out = out, .dropped = dropped};

    if (!open_config(theirs, &file, &config) || !compile_allowed(&rebuilding.allowed))
        return false;

    bool is_read = git_config_foreach(config, note_remote, &rebuilding) == 0 &&
                   git_config_foreach(config, add_setting, &rebuilding) == 0;

    if (work_tree)
        buffer_printf(out, "[core]\n\tworktree = \"%s\"\n", work_tree);
    out->failed |= rebuilding.section.failed;
    regfree(&rebuilding.allowed);
    table_forget(&rebuilding.remotes);
    buffer_free(&rebuilding.section);
    return is_read && !out->failed;
}

struct splitting {
    regex_t allowed;
    git_config *snapshot;
    struct buffer *upstreams;
    struct buffer *others;
};

static int sort_setting(const git_config_entry *entry, void *context)
{
    OWNED(git_config_entry_free) git_config_entry *remote = NULL;
    struct splitting *splitting = context;
    struct span branch = subsection_of(entry->name);
    char name[LINE_LEN_MAX];

    if (!span_starts_with(span_of(entry->name), SPAN("branch.")) ||
        !is_allowed(&splitting->allowed, entry)) {
        buffer_printf(splitting->others, "%s%c%s%s%c", entry->name, 0, entry->value ? "=" : "",
                      entry->value ? entry->value : "", 0);
        return 0;
    }
    snprintf(name, sizeof name, "branch.%.*s.remote", SPAN_FORMAT(branch));
    if (span_ends_with(span_of(entry->name), SPAN(".merge")) &&
        git_config_get_entry(&remote, splitting->snapshot, name) == 0 &&
        is_allowed(&splitting->allowed, remote))
        buffer_printf(splitting->upstreams, "%.*s %s/%s\n", SPAN_FORMAT(branch), remote->value,
                      entry->value + strlen("refs/heads/"));
    return 0;
}

bool harmless_config_split(struct span text, struct buffer *upstreams, struct buffer *others)
{
    OWNED(git_config_free) git_config *config = NULL;
    OWNED(git_config_free) git_config *snapshot = NULL; /* a lookup in it reads no file again */
    AUTO_CLOSE int file = -1;
    struct splitting splitting = {.upstreams = upstreams, .others = others};

    if (!open_config(text, &file, &config) || git_config_snapshot(&snapshot, config) < 0 ||
        !compile_allowed(&splitting.allowed))
        return false;
    splitting.snapshot = snapshot;

    bool is_read = git_config_foreach(config, sort_setting, &splitting) == 0;

    regfree(&splitting.allowed);
    return is_read && !upstreams->failed && !others->failed;
}
