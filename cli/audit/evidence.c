/* The subcommands of `keyweir audit` that use the keys of seals: key, verify, report and serve. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "api/timeline/timeline.h"
#include "audit/store.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/audit/call.h"

#define KEY_OPTION(files)                                                                   \
    {                                                                                       \
        .name = "key", .value = "PUB",                                                      \
        .help = "trust this key, in place of this host's; may be repeated", .list = (files) \
    }

enum {
    EXIT_UNTRUSTED = 1,
    EXIT_NOT_CLOSED = 3
};

static struct result load_keys(struct audit_call *call, const char **files,
                               struct trusted_keys *keys, struct error *err)
{
    keys->count = files ? texts_count(files) : 1;
    if (!(keys->items = arena_alloc(&call->arguments.arena, keys->count * sizeof *keys->items)))
        return error_no_memory(err);
    for (size_t i = 0; i < keys->count; i++) {
        TRY(files ? seal_key_read(files[i], &keys->items[i], err)
                  : seal_key_of_host(call->config.audit.key_file, SEAL_KEY_MUST_EXIST,
                                     &keys->items[i], err));
        seal_key_free(&keys->items[i]);
    }
    return RESULT_OK;
}

struct result audit_command_key(struct audit_call *call, int argc, char **argv, int *status,
                                struct error *err)
{
    static const struct usage usage = {
        .synopsis = "audit key",
        .about = "Prints the public key of this host's seals, for 'audit verify --key' elsewhere.",
        .example = "keyweir audit key > host.pub",
    };
    CLEANUP(seal_key_free) struct seal_key key = {0};
    CLEANUP(buffer_free) struct buffer pem = {0};

    (void)status;
    TRY(options_parse(&usage, argc, argv, &call->arguments, err));
    TRY(host_config_load(call->arguments.config, &call->config, err));
    TRY(seal_key_of_host(call->config.audit.key_file, SEAL_KEY_MAKE_IF_MISSING, &key, err));
    seal_key_add_public(&key, &pem);
    fputs(buffer_text(&pem), stdout);
    return pem.failed ? error_no_memory(err) : RESULT_OK;
}

static void print_verdict(const char *log, const struct log_verdict *verdict, void *context)
{
    CLEANUP(buffer_free) struct buffer safe = {0};
    enum log_state *worst = context;

    (void)log;
    text_as_ascii(&safe, span_of(verdict->message.text));
    puts(buffer_text(&safe));
    *worst = verdict->state > *worst ? verdict->state : *worst;
}

struct result audit_command_verify(struct audit_call *call, int argc, char **argv, int *status,
                                   struct error *err)
{
    const char **files = NULL;
    const struct option_spec options[] = {KEY_OPTION(&files)};
    const struct usage usage = {
        .synopsis = "audit verify [LOG...] [--key PUB]",
        .about =
            "Checks each log's chain and seals, and names the first line that was altered.\n"
            "LOG may be a sink's copy, or a container's output. Exits with 0 if all are whole and\n"
            "sealed, 1 if one was altered or has an unknown key, and 3 if one is not closed.",
        .example = "keyweir audit verify --key host.pub run.jsonl",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    enum log_state worst = LOG_SEALED;
    struct log_sources sources;
    struct trusted_keys keys;

    TRY(audit_call_parse(call, usage, AUDIT_WITHOUT_FILTERS, argc, argv, err));
    TRY(logs_find(call->query.names, call->query.all, &call->arguments.arena, &sources, err));
    TRY(load_keys(call, files, &keys, err));
    TRY(logs_verify(&sources, &keys, print_verdict, &worst, err));
    *status = worst >= LOG_UNKNOWN_KEY ? EXIT_UNTRUSTED
              : worst == LOG_OPEN      ? EXIT_NOT_CLOSED
                                       : EXIT_SUCCESS;
    return RESULT_OK;
}

/* With no key at all, the page says that another host made the seals. */
static struct result load_keys_for_page(struct audit_call *call, const char **files,
                                        struct trusted_keys *keys, struct error *err)
{
    struct result loaded = load_keys(call, files, keys, err);

    if (result_failed(loaded))
        keys->count = 0;
    return files ? loaded : RESULT_OK;
}

static bool is_log(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char start[sizeof "{\"v\":" - 1];

    return pread(fd, start, sizeof start, 0) == sizeof start &&
           memcmp(start, "{\"v\":", sizeof start) == 0;
}

/* A link is followed, and a device or a pipe is written to. Only a regular file is replaced. */
static struct result write_page(const char *path, struct span page, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat status;

    if (stat(path, &status) < 0 || (real && S_ISREG(status.st_mode)))
        return file_replace(real ? real : path, page, 0600, err);

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || result_failed(fd_write_all(fd, page)) || close(fd_move(&fd)) < 0)
        return error_errno(err, "cannot write %s", path);
    return RESULT_OK;
}

struct result audit_command_report(struct audit_call *call, int argc, char **argv, int *status,
                                   struct error *err)
{
    const char **files = NULL;
    const char *output = NULL;
    const struct option_spec options[] = {{.name = "output",
                                           .letter = 'o',
                                           .value = "FILE",
                                           .help = "in place of standard output",
                                           .text = &output},
                                          KEY_OPTION(&files)};
    const struct usage usage = {
        .synopsis = "audit report [LOG...] -o FILE",
        .about = "Writes the timeline as one HTML file, which needs nothing else.",
        .example = "keyweir audit report web -o report.html",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    CLEANUP(buffer_free) struct buffer page = {0};
    struct trusted_keys keys;

    (void)status;
    TRY(audit_call_parse(call, usage, AUDIT_WITH_FILTERS, argc, argv, err));
    if (!output && isatty(STDOUT_FILENO))
        return error_usage(err, "name the page's file with -o");
    if (output && is_log(output))
        return error_usage(err, "-o names the page, and %s is a log; name another file", output);
    TRY(load_keys_for_page(call, files, &keys, err));
    TRY(page_write(&call->query, &keys, &page, err));
    if (output && strcmp(output, "-") != 0)
        return write_page(output, buffer_span(&page), err);
    fwrite(page.data, 1, page.len, stdout);
    return RESULT_OK;
}

struct result audit_command_serve(struct audit_call *call, int argc, char **argv, int *status,
                                  struct error *err)
{
    const char **files = NULL;
    const char *listen = NULL;
    const struct option_spec options[] = {{.name = "listen",
                                           .value = "ADDR:PORT",
                                           .help = "on loopback; by default any free port",
                                           .text = &listen},
                                          KEY_OPTION(&files)};
    const struct usage usage = {
        .synopsis = "audit serve [LOG...]",
        .about = "Serves the timeline, and prints its address. Reload the page for newer records.",
        .example = "keyweir audit serve web",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    struct trusted_keys keys;

    (void)status;
    TRY(audit_call_parse(call, usage, AUDIT_WITH_FILTERS, argc, argv, err));
    TRY(load_keys_for_page(call, files, &keys, err));
    return timeline_serve(listen, &call->query, &keys, err);
}
