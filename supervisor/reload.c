/* Reads the Sandboxfile again. The new policy is whole before it replaces the old. */

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "policy/files/document.h"
#include "supervisor/netd.h"

/* A running sandbox's environment cannot change, nor can the values that netd has read. */
static struct result check_secrets(const struct netd *netd, const struct sandbox *next,
                                   struct error *err)
{
    for (size_t at = 0; at < next->secret_count; at++) {
        const struct secret_spec *secret = &next->secrets[at];
        const struct secret_spec *known =
            netd_lent_secret(netd, span_of(secret->name)) ? secret : NULL;

        for (size_t i = 0; i < netd->first.secret_count; i++)
            if (strcmp(netd->first.secrets[i].name, secret->name) == 0)
                known = &netd->first.secrets[i];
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

static struct result check_fixed_keys(const struct netd *netd, const struct sandbox *next,
                                      struct error *err)
{
    CLEANUP(buffer_free) struct buffer keys = {0};

    add_changed_keys(next->node, netd->first.node, false, &keys);
    add_changed_keys(netd->first.node, next->node, true, &keys);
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
static struct result load_next(struct netd *netd, struct span content, struct sandbox *next,
                               struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct sandbox_request request = netd->launch->request;

    request.file = netd->first.file;
    request.name = request.file ? netd->first.name : NULL;
    request.content = content;
    request.has_no_file = !request.file;
    request.lent = netd->lent_secrets;
    request.secrets = NULL;
    TEXTS_FOREACH (text, netd->launch->request.secrets)
        texts_add(&arena, &request.secrets, text);
    TEXTS_FOREACH (text, netd->lent_secrets)
        texts_add(&arena, &request.secrets, text);
    if (arena.failed)
        return error_no_memory(err);
    TRY(sandbox_load(&request, &netd->config, next, err));
    TRY(check_fixed_keys(netd, next, err));
    TRY(check_secrets(netd, next, err));
    return ruleset_replace(&netd->ruleset, next->policy, &netd->stand_ins, err);
}

static struct result switch_to(struct netd *netd, struct sandbox *next, struct result loaded,
                               struct error *err)
{
    struct error unrecorded;

    sandbox_free(result_failed(loaded) ? next : &netd->reloaded);
    if (!result_failed(loaded)) {
        netd->reloaded = *next;
        netd->sandbox = &netd->reloaded;
        netd->policy = next->policy;
        netd->revision++;
    }
    if (result_failed(audit_policy(netd->log, netd->policy,
                                   result_failed(loaded) ? err->text : NULL, &unrecorded)))
        netd_abort(netd, &unrecorded);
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
static struct result check_mount(const struct netd *netd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer source = {0};

    add_mount_source(netd->first.file, &source);
    if (source.failed)
        return error_no_memory(err);
    if (span_ends_with(buffer_span(&source), SPAN("//deleted")) ||
        (source.len && netd->file_mount && !span_is(buffer_span(&source), netd->file_mount)))
        return error_usage(err,
                           "%s is mounted as a single file, and was replaced outside, so its new "
                           "text cannot be read here; restart the container, and mount the file's "
                           "folder instead",
                           netd->first.file);
    return RESULT_OK;
}

static struct result load_file(struct netd *netd, struct sandbox *next, struct error *err)
{
    if (!netd->first.file)
        return error_usage(
            err,
            "this sandbox was started without a Sandboxfile, so there is nothing to read again");

    struct path real;

    /* Under `wrap` the file is read-only to the sandbox, but a link to it is not. */
    if (netd->launch->link == &link_wrap && realpath(netd->first.file, real.text) &&
        !span_is(span_of(netd->real_file), real.text))
        return error_usage(err, "%s now leads to another file; that takes a new run",
                           netd->first.file);
    TRY(check_mount(netd, err));
    return load_next(netd, SPAN(""), next, err);
}

void netd_note_file(struct netd *netd)
{
    CLEANUP(buffer_free) struct buffer source = {0};
    struct stat status;

    if (netd->first.file && !netd->file_mount)
        add_mount_source(netd->first.file, &source);
    if (source.len)
        netd->file_mount = arena_printf(&netd->arena, "%s", buffer_text(&source));
    netd->file_inode = netd->first.file && stat(netd->first.file, &status) == 0 ? status.st_ino : 0;
}

static bool lies_in_writable_volume(const struct netd *netd)
{
    const struct machine_spec *machine = &netd->first.machine;

    for (size_t i = 0;
         netd->launch->link == &link_vm && netd->real_file && i < machine->volume_count; i++)
        if (!machine->volumes[i].is_read_only &&
            path_within(netd->real_file, machine->volumes[i].source))
            return true;
    return false;
}

static bool host_config_has_changed(const struct netd *netd)
{
    struct stat status;

    TEXTS_FOREACH (file, netd->config.files)
        if (stat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_mtime > netd->started)
            return true;
    return false;
}

struct result netd_reload(struct netd *netd, const char **warning, struct error *err)
{
    ino_t before = netd->file_inode;
    struct sandbox next = {0};

    TRY(switch_to(netd, &next, load_file(netd, &next, err), err));
    netd_note_file(netd);
    *warning = NULL;
    if (netd->file_inode != before && lies_in_writable_volume(netd))
        *warning = "the Sandboxfile was saved as a new file in a folder that the guest can write "
                   "to, so it was open to the guest for a moment; 'keyweir check' shows what it "
                   "says now";
    else if (host_config_has_changed(netd))
        *warning = "the host configuration has changed too; that takes a new run";
    return RESULT_OK;
}

struct result netd_replace(struct netd *netd, struct span content, struct error *err)
{
    struct sandbox next = {0};

    return switch_to(netd, &next, load_next(netd, content, &next, err), err);
}

struct result netd_rebind(struct netd *netd, struct error *err)
{
    return netd_replace(netd, netd->sandbox->content, err);
}
