/* Reads the Sandboxfile again. The new policy is whole before it replaces the old. */

#include <sys/stat.h>

#include "base/paths.h"
#include "netd/netd.h"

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
    }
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
    request.secrets = NULL;
    TEXTS_FOREACH (text, netd->launch->request.secrets)
        texts_add(&arena, &request.secrets, text);
    TEXTS_FOREACH (text, netd->lent_secrets)
        texts_add(&arena, &request.secrets, text);
    if (arena.failed)
        return error_no_memory(err);
    TRY(sandbox_load(&request, &netd->config, next, err));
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
    return load_next(netd, SPAN(""), next, err);
}

void netd_note_file(struct netd *netd)
{
    struct stat status;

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

struct result netd_reload(struct netd *netd, const char **warning, struct error *err)
{
    ino_t before = netd->file_inode;
    struct sandbox next = {0};

    TRY(switch_to(netd, &next, load_file(netd, &next, err), err));
    netd_note_file(netd);
    *warning =
        netd->file_inode != before && lies_in_writable_volume(netd)
            ? "the Sandboxfile was saved as a new file in a folder that the guest can write to, so "
              "it was open to the guest for a moment; 'keyweir check' shows what it says now"
            : NULL;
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
