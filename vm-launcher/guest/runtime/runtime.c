#include "vm-launcher/guest/runtime/runtime.h"

#include <fcntl.h>

#include "base/file.h"
#include "vm-launcher/guest/runtime/container_trust.h"

enum {
    CONFIG_SIZE_MAX = 64 << 20
};

const char *const runtime_names[] = {"crun", "runc", NULL};
const char *const runtime_program_folders[] = {
    "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", NULL};

bool runtime_find_program(const char *name, struct path *path)
{
    struct error ignored;
    struct path real;

    TEXTS_FOREACH (folder, runtime_program_folders)
        if (!result_failed(path_format(path, &ignored, "%s/%s", folder, name)) &&
            access(path->text, X_OK) == 0 && realpath(path->text, real.text) &&
            !path_within(real.text, RUNTIME_FOLDER))
            return true;
    return false;
}

/* Engines always write an option's long name. */
static const char *option_value(char **argv, const char *name)
{
    size_t len = strlen(name);

    for (char **word = argv + 1; *word; word++) {
        if (strcmp(*word, name) == 0)
            return word[1];
        if (strncmp(*word, name, len) == 0 && (*word)[len] == '=')
            return *word + len + 1;
    }
    return NULL;
}

/* In place, because the engine has set the file's owner and mode. */
static struct result overwrite(const char *path, const struct buffer *content, struct error *err)
{
    if (content->failed)
        return error_no_memory(err);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);

    if (fd < 0 || result_failed(fd_write_all(fd, buffer_span(content))))
        return error_errno(err, "cannot write %s", path);
    return RESULT_OK;
}

static struct result add_trust(char **argv, struct error *err)
{
    CLEANUP(buffer_free) struct buffer old = {0};
    CLEANUP(buffer_free) struct buffer new = {0};
    const char *bundle = option_value(argv, "--bundle");
    const char *process = option_value(argv, "--process");
    struct path folder;
    struct path config;

    /* Without these, a person runs the runtime by hand, and the files are theirs. */
    if (!option_value(argv, "--pid-file") && !option_value(argv, "--log"))
        return RESULT_OK;
    if (process) {
        TRY(file_read(process, CONFIG_SIZE_MAX, &old, err));
        TRY(container_trust_add_to_process(buffer_span(&old), &new, err));
        return overwrite(process, &new, err);
    }
    if (!bundle)
        return RESULT_OK;
    if (!realpath(bundle, folder.text))
        return error_errno(err, "cannot find %s", bundle);
    TRY(path_format(&config, err, "%s/config.json", folder.text));
    TRY(file_read(config.text, CONFIG_SIZE_MAX, &old, err));
    TRY(container_trust_add_to_config(folder.text, buffer_span(&old), &new, err));
    return overwrite(config.text, &new, err);
}

static struct result run(char **argv, struct error *err)
{
    const char *name = basename(argv[0]);
    struct path program;

    if (!runtime_find_program(name, &program))
        return error_set(err, "the guest has no %s; install it to run containers", name);
    if (result_failed(add_trust(argv, err)))
        return error_set(err, "cannot give the container the gate's certificate: %s", err->text);
    argv[0] = program.text;
    execv(program.text, argv);
    return error_errno(err, "cannot run %s", program.text);
}

int runtime_run(char **argv)
{
    struct error err;

    return result_failed(run(argv, &err)) ? error_report(&err) : EXIT_SUCCESS;
}
