/* What keyweir-parse and the process that starts it expect of each other.
 *
 * Whatever a sandbox may have written is parsed in keyweir-parse, which can open no file and start
 * no program. Its caller checks what comes back, because the input may have taken it over.
 * A new parser needs a value here, a row in program/main.c, and a function for its callers. */
#pragma once

/* The program's one argument is the number of a parser. */
enum parser_kind {
    PARSER_COPY,
    PARSER_GIT_INDEX,
    PARSER_SETTINGS,
    PARSER_START_UP_FILES,
    PARSER_PACKAGE_SOURCES,
    PARSER_KIND_COUNT,
};

enum parser_fd {
    PARSER_FD_INPUT = 0, /* what is to be parsed, unless the requests bring it */
    /* For PARSER_COPY, each datagram is a struct copy_step. For the others this is a stream of
     * requests and replies. Each is a name-value list after its length in 4 bytes. A reply that
     * has the field "error" is a failure. */
    PARSER_FD_CALLER = 3,
    PARSER_FD_COUNT,
};

enum {
    PARSER_MESSAGE_MAX = 64 << 20,
    PARSER_TIME_LIMIT_S = 120, /* for one request */
};
