/* What the supervisor asks of keyweir-ship, which exits with 0 if the sink has all records. */
#pragma once

/* Its standard input is a name-value list with these fields. */
#define SHIP_SINK "sink"
#define SHIP_LOG "log"           /* a path; may repeat */
#define SHIP_FOLLOWS "follows"   /* a flag: go on sending new records until SHIP_FD_RUN ends */
#define SHIP_MARK "mark"         /* a number for its sockets, or 0 */
#define SHIP_RESOLVER "resolver" /* a struct endpoint; may repeat */
#define SHIP_RESOLVER_FILES "resolver_files" /* optional: a folder with resolv.conf and hosts */
#define SHIP_ROOTS "roots"                   /* the trusted certificates, in PEM */

enum {
    SHIP_EXIT_REJECTED = 1 /* all was sent, but the sink has rejected some records for good */
};

enum {
    SHIP_FD_RUN = 3,
    SHIP_FD_COUNT
};
