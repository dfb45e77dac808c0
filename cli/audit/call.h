/* What the commands that read logs share: `suggest`, and the subcommands of `audit`. */
#pragma once

#include "audit/reading/query.h"
#include "base/options.h"
#include "policy/host_config.h"

#define ABOUT_LOG "LOG is a file, a folder or a run's ID; by default, the latest run."

struct audit_call {
    struct arguments arguments;
    struct log_query query;
    struct host_config config;
};

/* `status` starts as 0, and is the exit status unless the command fails. */
typedef struct result audit_command(struct audit_call *call, int argc, char **argv, int *status,
                                    struct error *err);

audit_command audit_command_ls, audit_command_show, audit_command_export, audit_command_replay;
audit_command audit_command_ship, audit_command_key, audit_command_verify, audit_command_report;
audit_command audit_command_serve;

/* Returns the exit status, having reported any error. */
int audit_call_run(audit_command *command, int argc, char **argv);

/* Whether a command takes --since, --host and the other options that select records. */
enum audit_filters {
    AUDIT_WITHOUT_FILTERS,
    AUDIT_WITH_FILTERS,
};

/* Parses the shared options and those of `own`, and loads the host's configuration. */
MUST_USE struct result audit_call_parse(struct audit_call *call, struct usage own,
                                        enum audit_filters filters, int argc, char **argv,
                                        struct error *err);

/* Writes `text` to standard output. */
MUST_USE struct result audit_print(const struct buffer *text, struct error *err);
