/* `keyweir init`: writes a first Sandboxfile. */
#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/options.h"
#include "cli/commands/command.h"

extern const struct span starter_sandboxfile;

static struct result write_starter(const char *path, struct error *err)
{
    static const char *const names[] = {"Sandboxfile.yaml", "Sandboxfile.yml"};

    for (size_t i = 0; !path && i < COUNT_OF(names); i++)
        if (access(names[i], F_OK) == 0)
            path = names[i];
    path = path ? path : "Sandboxfile";

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0 && errno == EEXIST)
        return error_usage(err, "%s exists already; edit it, or name another file with -f", path);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    if (result_failed(fd_write_all(fd, starter_sandboxfile)) || close(fd_move(&fd)) < 0) {
        error_errno(err, "cannot write %s", path);
        unlink(path); /* a partial file would block the next attempt */
        return RESULT_FAILED;
    }
    notice("wrote %s; edit it, then try 'keyweir check'", path);
    return RESULT_OK;
}

int command_init(int argc, char **argv)
{
    const char *path = NULL;
    const struct option_spec options[] = {
        {.name = "file", .letter = 'f', .value = "FILE", .help = "where to write", .text = &path}};
    const struct usage usage = {
        .synopsis = "init [-f FILE]",
        .about = "Writes a commented Sandboxfile to start from.",
        .example = "keyweir init",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(write_starter(path, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
