/* keyweir-parse KIND: confines itself, and then runs one parser. See parsers/protocol.h. */
#include <fcntl.h>

#include "base/lockdown.h"
#include "parsers/copy_stream.h"
#include "parsers/message.h"
#include "parsers/program/handlers.h"
#include "parsers/protocol.h"

struct parser_row {
    parser_handler *handle; /* for one that answers requests */
    int (*run)(void);       /* for any other; returns the exit status */
    bool may_list_folders;
};

static int send_copy_steps(void)
{
    static struct copy_step step;

    for (struct copy_decoder decoder = {.stream = stdin}; !decoder.is_done;) {
        copy_decode(&decoder, &step);
        if (write(PARSER_FD_CALLER, &step, COPY_STEP_HEAD_SIZE + step.len) < 0)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static const struct parser_row parsers[PARSER_KIND_COUNT] = {
    [PARSER_COPY] = {.run = send_copy_steps},
    [PARSER_GIT_INDEX] = {.handle = git_index_handle},
    [PARSER_SETTINGS] = {.handle = settings_handle},
    [PARSER_START_UP_FILES] = {.handle = start_up_file_handle, .may_list_folders = true},
    [PARSER_PACKAGE_SOURCES] = {.handle = package_sources_handle},
};

/* For glob(), and to tell whose a file is. Only a folder can be opened, and only for reading. */
static const struct syscall_rule for_listing[] = {
    {.number = SCMP_SYS(openat),
     .argument = 2,
     .mask = O_ACCMODE | O_CREAT | O_TRUNC | O_DIRECTORY,
     .value = O_RDONLY | O_DIRECTORY},
    ALLOW_SYSCALL(getdents64),
    ALLOW_SYSCALL(newfstatat),
    ALLOW_SYSCALL(fstat),
    ALLOW_SYSCALL(stat),
    ALLOW_SYSCALL(lstat),
    ALLOW_SYSCALL(geteuid),
};

static struct result confine_parser(const struct parser_row *parser, struct error *err)
{
    TRY(lockdown_hide_memory(err));
    /* Under sudo, it takes root's capabilities to list the user's folders. */
    if (parser->may_list_folders)
        return lockdown_filter_syscalls(for_listing, COUNT_OF(for_listing), err);
    TRY(lockdown_drop_capabilities(err));
    return lockdown_filter_syscalls(NULL, 0, err);
}

static int answer_requests(parser_handler *handle)
{
    for (;;) {
        CLEANUP(buffer_free) struct buffer message = {0};
        CLEANUP(buffer_free) struct buffer reply = {0};
        struct error err;

        if (result_failed(parser_message_receive(PARSER_FD_CALLER, &message)))
            return EXIT_SUCCESS;

        struct nv_reader request = nv_read(buffer_span(&message));
        struct result result = handle(&request, &reply, &err);

        if (reply.failed)
            result = error_no_memory(&err);
        if (result_failed(result)) {
            buffer_free(&reply);
            nv_add_text(&reply, "error", err.text);
        }
        if (request.failed || reply.failed ||
            result_failed(parser_message_send(PARSER_FD_CALLER, buffer_span(&reply))))
            return EXIT_FAILURE;
    }
}

int main(int argc, char **argv)
{
    struct error err;
    uint64_t kind;

    if (argc != 2 || !span_to_number(span_of(argv[1]), PARSER_KIND_COUNT - 1, &kind)) {
        notice("keyweir-parse is started by keyweir; run 'keyweir --help'");
        return EXIT_USAGE;
    }
    if (result_failed(confine_parser(&parsers[kind], &err)))
        return error_report(&err);
    return parsers[kind].run ? parsers[kind].run() : answer_requests(parsers[kind].handle);
}
