/* Reads the Sandboxfile again. The new policy is whole before it replaces the old. */

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "policy/files/document.h"
#include "supervisor/supervisor.h"

static bool is_lent(const struct supervisor *supervisor, const char *name)
{
    TEXTS_FOREACH (text, secret_store_lent(supervisor->secrets))
        if (span_is(span_bytes(text, strcspn(text, "@")), name))
            return true;
    return false;
}

/* A running sandbox's environment cannot change, nor can the values that netd has read. */
static struct result check_secrets(const struct supervisor *supervisor, const struct sandbox *next,
                                   struct error *err)
{
    for (size_t at = 0; at < next->secret_count; at++) {
        const struct secret_spec *secret = &next->secrets[at];
        const struct secret_spec *known = sandbox_secret(&supervisor->first, secret->name);

        if (!known && is_lent(supervisor, secret->name))
            continue;
        if (!known || known->from.source != secret->from.source ||
            strcmp(known->from.location, secret->from.location) != 0 ||
            !span_equal(span_of(known->placeholder), span_of(secret->placeholder)) ||
            known->ttl_s != secret->ttl_s)
            return error_usage(err,
                               "the secret '%s' is new, or has another source, placeholder or "
                               "ttl; that takes a new run",
                               secret->name);
        TEXTS_FOREACH (host, secret->git_hosts)
            if (!texts_contain(known->git_hosts, span_of(host)))
                return error_usage(err,
                                   "the secret '%s' has the new host %s, for which git in the "
                                   "sandbox is not set up; that takes a new run",
                                   secret->name, host);
    }
    return RESULT_OK;
}

/* Adds the keys of `one` that `other` has otherwise, unless a reload can apply them. */
static void add_changed_keys(const struct node *one, const struct node *other, bool only_missing,
                             struct buffer *keys)
{
    for (const struct node *entry = one ? one->children : NULL; entry; entry = entry->next) {
        const char *key = entry->key->text;

        if (strcmp(key, "network") != 0 && strcmp(key, "secrets") != 0 &&
            !(only_missing && node_get(other, key)) && !nodes_equal(entry, node_get(other, key)))
            buffer_printf(keys, "%s'%s'", keys->len ? ", " : "", key);
    }
}

static struct result check_fixed_keys(const struct supervisor *supervisor,
                                      const struct sandbox *next, struct error *err)
{
    CLEANUP(buffer_free) struct buffer keys = {0};

    add_changed_keys(next->node, supervisor->first.node, false, &keys);
    add_changed_keys(supervisor->first.node, next->node, true, &keys);
    if (keys.failed)
        return error_no_memory(err);
    if (keys.len)
        return error_usage(err,
                           "a change of %s takes a new run, so nothing was reloaded; only "
                           "'network' and 'secrets' can change in this one",
                           buffer_text(&keys));
    return RESULT_OK;
}

/* With no `content`, the file is read again. */
static struct result load_next(struct supervisor *supervisor, struct span content,
                               struct sandbox *next, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct sandbox_request request = supervisor->launch->request;

    request.file = supervisor->first.file;
    request.name = request.file ? supervisor->first.name : NULL;
    request.content = content;
    request.has_no_file = !request.file;
    request.lent = (const char **)secret_store_lent(supervisor->secrets);
    request.secrets = NULL;
    TEXTS_FOREACH (text, supervisor->launch->request.secrets)
        texts_add(&arena, &request.secrets, text);
    TEXTS_FOREACH (text, request.lent)
        texts_add(&arena, &request.secrets, text);
    if (arena.failed)
        return error_no_memory(err);
    TRY(sandbox_load(&request, &supervisor->config, next, err));
    TRY(check_fixed_keys(supervisor, next, err));
    TRY(check_secrets(supervisor, next, err));
    return ruleset_replace(&supervisor->ruleset, next->policy, &supervisor->stand_ins, err);
}

static struct result switch_to(struct supervisor *supervisor, struct sandbox *next,
                               struct result loaded, struct error *err)
{
    struct error unrecorded;

    sandbox_free(result_failed(loaded) ? next : &supervisor->reloaded);
    if (!result_failed(loaded)) {
        supervisor->reloaded = *next;
        supervisor->sandbox = &supervisor->reloaded;
        supervisor->policy = next->policy;
        supervisor->revision++;
        secret_store_follow(supervisor->secrets, supervisor->sandbox);
    }
    if (result_failed(audit_policy(supervisor->log, supervisor->policy,
                                   result_failed(loaded) ? err->text : NULL, &unrecorded)))
        supervisor_abort(supervisor, &unrecorded);
    return loaded;
}

/* If the file is a mount of its own, adds its path in the file system that it comes from. The
 * kernel follows a rename there, and marks a removal. */
static void add_mount_source(const char *path, struct buffer *out)
{
    struct statx status;

    if (statx(AT_FDCWD, path, 0, STATX_MNT_ID, &status) < 0 ||
        !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return;

    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    AUTO_FREE char *line = NULL;
    size_t size = 0;

    while (mounts && getline(&line, &size, mounts) > 0) {
        struct span fields = span_of(line);
        uint64_t id;

        if (!span_to_number(span_split(&fields, ' '), UINT64_MAX, &id) || id != status.stx_mnt_id)
            continue;
        span_split(&fields, ' '); /* its parent */
        span_split(&fields, ' '); /* its device */
        buffer_add(out, span_split(&fields, ' '));
    }
    if (mounts)
        fclose(mounts);
}

/* A mount of one file keeps showing the old one after an editor has put a new one in its place. */
static struct result check_mount(const struct supervisor *supervisor, struct error *err)
{
    CLEANUP(buffer_free) struct buffer source = {0};

    add_mount_source(supervisor->first.file, &source);
    if (source.failed)
        return error_no_memory(err);
    if (span_ends_with(buffer_span(&source), SPAN("//deleted")) ||
        (source.len && supervisor->file_mount &&
         !span_is(buffer_span(&source), supervisor->file_mount)))
        return error_usage(err,
                           "%s is mounted as a single file, and was replaced outside, so its new "
                           "text cannot be read here; restart the container, and mount the file's "
                           "folder instead",
                           supervisor->first.file);
    return RESULT_OK;
}

static struct result load_file(struct supervisor *supervisor, struct sandbox *next,
                               struct error *err)
{
    if (!supervisor->first.file)
        return error_usage(
            err,
            "this sandbox was started without a Sandboxfile, so there is nothing to read again");

    struct path real;

    /* Under `wrap` the file is read-only to the sandbox, but a link to it is not. */
    if (supervisor->launch->mode == &mode_wrap && realpath(supervisor->first.file, real.text) &&
        !span_is(span_of(supervisor->real_file), real.text))
        return error_usage(err, "%s now leads to another file; that takes a new run",
                           supervisor->first.file);
    TRY(check_mount(supervisor, err));
    return load_next(supervisor, SPAN(""), next, err);
}

void supervisor_note_file(struct supervisor *supervisor)
{
    CLEANUP(buffer_free) struct buffer source = {0};
    struct stat status;

    if (supervisor->first.file && !supervisor->file_mount)
        add_mount_source(supervisor->first.file, &source);
    if (source.len)
        supervisor->file_mount = arena_printf(&supervisor->arena, "%s", buffer_text(&source));
    supervisor->file_inode =
        supervisor->first.file && stat(supervisor->first.file, &status) == 0 ? status.st_ino : 0;
}

static bool lies_in_writable_volume(const struct supervisor *supervisor)
{
    const struct machine_spec *machine = &supervisor->first.machine;

    for (size_t i = 0; supervisor->launch->mode == &mode_run && supervisor->real_file &&
                       i < machine->volume_count;
         i++)
        if (!machine->volumes[i].is_read_only &&
            path_within(supervisor->real_file, machine->volumes[i].source))
            return true;
    return false;
}

static bool host_config_has_changed(const struct supervisor *supervisor)
{
    struct stat status;

    TEXTS_FOREACH (file, supervisor->config.files)
        if (stat(file, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_mtime > supervisor->started)
            return true;
    return false;
}

struct result supervisor_reload(struct supervisor *supervisor, const char **warning,
                                struct error *err)
{
    ino_t before = supervisor->file_inode;
    struct sandbox next = {0};

    TRY(switch_to(supervisor, &next, load_file(supervisor, &next, err), err));
    supervisor_note_file(supervisor);
    *warning = NULL;
    if (supervisor->file_inode != before && lies_in_writable_volume(supervisor))
        *warning = "the Sandboxfile was saved as a new file in a folder that the guest can write "
                   "to, so it was open to the guest for a moment; 'keyweir check' shows what it "
                   "says now";
    else if (host_config_has_changed(supervisor))
        *warning = "the host configuration has changed too; that takes a new run";
    return RESULT_OK;
}

struct result supervisor_replace(struct supervisor *supervisor, struct span content,
                                 struct error *err)
{
    struct sandbox next = {0};

    return switch_to(supervisor, &next, load_next(supervisor, content, &next, err), err);
}

struct result supervisor_rebind(struct supervisor *supervisor, struct error *err)
{
    return supervisor_replace(supervisor, supervisor->sandbox->content, err);
}
