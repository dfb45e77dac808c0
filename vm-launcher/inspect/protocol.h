/* What keyweir-inspect and its callers expect of each other.
 *
 * Each request and each reply is a name-value list after its length in 4 bytes. A reply repeats its
 * request's "serial", and is a failure if it has the field "error". */
#pragma once

#include "base/error.h"
#include "base/nvlist.h"

enum inspector_fd {
    INSPECTOR_FD_CALLER = 3,
    /* A name-value list: each "root", each "secret", the user's "home", and the "scan_limit". */
    INSPECTOR_FD_SETUP,
    INSPECTOR_FD_COUNT,
};

/* A request's "question". */
enum inspector_question {
    QUESTION_JUDGE,
    QUESTION_IS_TRACKED,
    QUESTION_STUDY_REPOSITORY,
    QUESTION_SCAN,
    QUESTION_LEARN_SETTINGS,
    QUESTION_CLEAN_AGENT_FILE,
    QUESTION_COUNT,
};

enum {
    INSPECTOR_MESSAGE_MAX = 64 << 20,
    INSPECTOR_NO_TIME_LIMIT = -1,
};

/* These block, each time for at most `time_limit_ms`. On failure errno tells the cause. */
MUST_USE struct result inspector_message_send(int socket, const struct buffer *message,
                                              int time_limit_ms);
MUST_USE struct result inspector_message_receive(int socket, struct buffer *message,
                                                 int time_limit_ms);
