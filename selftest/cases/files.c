/* A configuration grants only what its reader meant. An untrusted file, a typing error or a
 * conversion does not widen it. */
#include <sys/mount.h>

#include "base/file.h"
#include "base/paths.h"
#include "selftest/trial/trial_folder.h"

#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})
#define SANDBOX(keys) "sandboxes: {a: {" keys "}}"
#define WITH_SECRET(keys)                                                                 \
    SANDBOX("network: {allow: [" BOUND_HOST "]}, secrets: [{name: A, hosts: [" BOUND_HOST \
            "], " keys "}]")

enum {
    OUTPUT_SIZE_MAX = 1 << 20
};

static struct result save(const char *name, const char *text, struct error *err)
{
    return file_replace(name, span_of(text), 0600, err);
}

/* Runs keyweir, and adds all that it printed. Its output must fit in a pipe. */
static struct result capture(struct trial *trial, const char *const *arguments, int *status,
                             struct buffer *out, struct error *err)
{
    CLEANUP(keyweir_close) struct keyweir_process process = KEYWEIR_PROCESS_NONE;

    TRY(keyweir_start(&process, arguments, trial_environment(trial), err));
    fd_close(&process.input);
    TRY(lab_serve_until(trial->lab, process.ended, err));
    *status = child_wait(&process.child);
    TRY(fd_read_all(process.output, "keyweir's output", OUTPUT_SIZE_MAX, out, err));
    if (*status)
        keyweir_add_errors(&process, out);
    return RESULT_OK;
}

static struct result refuses(struct trial *trial, const char *const *arguments, const char *why,
                             struct error *err)
{
    CLEANUP(buffer_free) struct buffer said = {0};
    int status;

    TRY(capture(trial, arguments, &status, &said, err));
    if (status != EXIT_USAGE || !strstr(buffer_text(&said), why))
        return error_set(err, "keyweir did not refuse: '%s' exited with %d, and did not say \"%s\"",
                         arguments[0], status, why);
    return RESULT_OK;
}

static struct result found_file_needs_approval(struct trial *trial, struct error *err)
{
    TRY(save("Sandboxfile", SANDBOX("network: {allow: ['*']}, secrets: [OPENAI_API_KEY]"), err));
    TRY(refuses(trial, WORDS("wrap", "--", "true"), "approval", err));
    TRY(trial_command(trial, WORDS("trust"), EXIT_SUCCESS, err));
    return trial_command(trial, WORDS("wrap", "--", "true"), EXIT_SUCCESS, err);
}

static struct result mistyped_range_is_refused(struct trial *trial, struct error *err)
{
    TRY(save("Sandboxfile", SANDBOX("network: {block: [10.0.0.0/33]}"), err));
    return refuses(trial, WORDS("check"), "length of a range", err);
}

static struct result empty_configuration_is_refused(struct trial *trial, struct error *err)
{
    TRY(save("empty.yaml", "", err));
    return refuses(trial, WORDS("check", "-f", SANDBOXFILE, "--config", "empty.yaml"), "is empty",
                   err);
}

static struct result ship_by_system_file(struct trial *trial, struct span libraries,
                                         struct error *err)
{
    TRY(file_replace("/etc/ld.so.cache", libraries, 0644, err));
    TRY(folder_make("/etc/keyweir", 0755, err));
    TRY(save("/etc/keyweir/config.yaml", "audit: {sinks: ['otlp+http://allowed.test:80']}", err));
    return trial_command(trial, WORDS("audit", "ship", SANDBOX_ID), EXIT_SUCCESS, err);
}

/* The lab's mounts are its own, so the host's /etc stays as it is. */
static struct result system_sinks_apply(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer libraries = {0};

    if (access("/etc/ld.so.cache", R_OK) == 0)
        TRY(file_read("/etc/ld.so.cache", 16 * OUTPUT_SIZE_MAX, &libraries, err));
    if (mount("trial", "/etc", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return error_errno(err, "cannot cover /etc in the lab");

    struct result shipped = ship_by_system_file(trial, buffer_span(&libraries), err);

    return umount2("/etc", MNT_DETACH) < 0 ? error_errno(err, "cannot uncover /etc in the lab")
                                           : shipped;
}

static struct result options_keep_to_grants(struct trial *trial, struct error *err)
{
    TRY(refuses(trial, WORDS("run", "--tenant", "a", "--image", "./absent"), "not granted", err));
    return refuses(trial, WORDS("run", "--tenant", "a", "--disk", "absent"), "not granted", err);
}

static struct result image_keeps_to_ceiling(struct trial *trial, struct error *err)
{
    TRY(save("bounded.yaml", "ceiling: {volumes: [project]}", err));
    TRY(save("Sandboxfile", SANDBOX("image: ./project"), err));
    TRY(trial_command(trial, WORDS("check", "--config", "bounded.yaml"), EXIT_SUCCESS, err));
    TRY(save("Sandboxfile", SANDBOX("image: ./home"), err));
    return refuses(trial, WORDS("check", "--config", "bounded.yaml"), "lies outside", err);
}

static struct result settings_are_no_key(struct trial *trial, struct error *err)
{
    TRY(save(".env", arena_printf(&trial->arena, "A=%s\n", trial->key), err));
    TRY(save("Sandboxfile", WITH_SECRET("from: 'file:.env'"), err));
    return refuses(trial, WORDS("wrap", "-f", "Sandboxfile", "--", "true"), "NAME=value", err);
}

static struct result key_under_env_is_refused(struct trial *trial, struct error *err)
{
    TRY(save("Sandboxfile",
             arena_printf(&trial->arena, SANDBOX("env: {OPENAI_API_KEY: sk-%s}"), trial->key),
             err));
    return refuses(trial, WORDS("check"), "real key", err);
}

/* Saves what the command prints as the Sandboxfile. */
static struct result make_sandboxfile(struct trial *trial, const char *const *arguments,
                                      struct buffer *text, struct error *err)
{
    int status;

    TRY(capture(trial, arguments, &status, text, err));
    if (status)
        return error_set(err, "'keyweir %s' failed: %s", arguments[0], buffer_text(text));
    return save("Sandboxfile", buffer_text(text), err);
}

static struct result import_is_no_wider(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    TRY(save("peer.yaml",
             "secrets: {A: {allow: [" BOUND_HOST "], substitution: {headers: false, query: true}}}",
             err));
    TRY(make_sandboxfile(trial, WORDS("import", "peer.yaml"), &text, err));
    if (!strstr(buffer_text(&text), "query:*") || strstr(buffer_text(&text), "header:"))
        return error_set(err, "the imported secret goes elsewhere than the original");
    return RESULT_OK;
}

static struct result suggestion_is_no_wider(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    TRY(make_sandboxfile(trial, WORDS("suggest", SANDBOX_ID), &text, err));
    TRY(trial_command(trial, WORDS("explain", "http://allowed.test/"), EXIT_SUCCESS, err));
    return trial_command(trial, WORDS("explain", "http://allowed.test/", "--method", "PUT"),
                         EXIT_FAILURE, err);
}

const struct test_case file_cases[] = {
    {.name = "found-file",
     .claim = "a Sandboxfile that was not named gets no secret without approval",
     .check_ended = found_file_needs_approval},
    {.name = "mistyped-range",
     .claim = "a block rule with a mistyped range is an error",
     .check_ended = mistyped_range_is_refused},
    {.name = "empty-configuration",
     .claim = "an empty host configuration does not pass for one with no ceiling",
     .check_ended = empty_configuration_is_refused},
    {.name = "system-sinks",
     .claim = "the system's sinks get the log of a user who has a configuration",
     .check_ended = system_sinks_apply},
    {.name = "tenant-options",
     .claim = "--image and --disk keep to a tenant's grants",
     .config = "tenants: {a: {}}",
     .check_ended = options_keep_to_grants},
    {.name = "image-ceiling",
     .claim = "a folder that cannot be a volume cannot be an image",
     .check_ended = image_keeps_to_ceiling},
    {.name = "settings-as-key",
     .claim = "a line of .env is not sent as a key",
     .check_ended = settings_are_no_key},
    {.name = "key-under-env",
     .claim = "a real key under 'env' is an error",
     .check_ended = key_under_env_is_refused},
    {.name = "import",
     .claim = "an imported secret goes only where the original lets it",
     .check_ended = import_is_no_wider},
    {.name = "suggest",
     .claim = "a suggested file allows no more than the run's own",
     .allow = "{host: allowed.test, methods: [GET]}",
     .check_ended = suggestion_is_no_wider},
    {0},
};
