/* Replaces a running sandbox's spec. The new spec is whole before it replaces the old one, so a bad
 * file leaves the old policy in force. */
#include <sys/stat.h>

#include "base/paths.h"
#include "supervisor/supervisor_private.h"

struct result supervisor_use_spec(struct supervisor *supervisor, const struct spec *next,
                                  struct error *err)
{
    if (result_failed(netd_set_policy(supervisor->netd, next->policy, err))) {
        spec_free(next);
        return RESULT_FAILED;
    }
    netd_repeat_refusals(supervisor->netd);
    secret_store_follow(supervisor->secrets, next->current);
    if (supervisor->spec != supervisor->first_spec)
        spec_free(supervisor->spec);
    supervisor->spec = next;
    return RESULT_OK;
}

/* With no `content`, the Sandboxfile is read again. */
static struct result swap_spec(struct supervisor *supervisor, struct span content,
                               struct error *err)
{
    const struct spec *next = NULL;

    TRY(spec_revise(supervisor->spec, content, secret_store_lent(supervisor->secrets), &next, err));
    return supervisor_use_spec(supervisor, next, err);
}

void supervisor_record_refusal(struct supervisor *supervisor, const struct error *refusal)
{
    netd_record_refused_policy(supervisor->netd, supervisor->spec->policy, refusal->text);
    supervisor_flush(supervisor);
}

/* Records why a change was refused, if it was. Returns `swapped`. */
static struct result record_refusal(struct supervisor *supervisor, struct result swapped,
                                    const struct error *refusal)
{
    if (result_failed(swapped))
        supervisor_record_refusal(supervisor, refusal);
    return swapped;
}

static struct result read_file_again(struct supervisor *supervisor, struct error *err)
{
    const struct spec *spec = supervisor->spec;
    const char *file = spec_file(spec);
    struct path real;

    if (!file)
        return error_usage(
            err,
            "this sandbox was started without a Sandboxfile, so there is nothing to read again");
    /* The sandbox can point a link at another file. */
    if ((supervisor->mode->shares_host_files || spec->made_file) && realpath(file, real.text) &&
        !span_is(span_of(spec_real_file(spec)), real.text))
        return error_usage(err, "%s now leads to another file; that takes a new run", file);
    TRY(file_origin_check_mount(&spec->origin, file, err));
    return swap_spec(supervisor, SPAN(""), err);
}

static bool host_config_has_changed(const struct supervisor *supervisor)
{
    struct stat status;

    TEXTS_FOREACH (file, supervisor->spec->config->files)
        if (stat(file, &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_mtime > supervisor->started)
            return true;
    return false;
}

struct result supervisor_reload(struct supervisor *supervisor, const char **warning,
                                struct error *err)
{
    TRY(record_refusal(supervisor, read_file_again(supervisor, err), err));
    *warning = NULL;
    if (host_config_has_changed(supervisor))
        *warning = "the host configuration has changed too; that takes a new run";
    return RESULT_OK;
}

struct result supervisor_replace(struct supervisor *supervisor, struct span content,
                                 struct error *err)
{
    return record_refusal(supervisor, swap_spec(supervisor, content, err), err);
}

struct result supervisor_rebind(struct supervisor *supervisor, struct error *err)
{
    return supervisor_replace(supervisor, supervisor->spec->current->content, err);
}
