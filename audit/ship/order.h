/* What keyweir-ship is to do, on its standard input: its sockets' mark in 4 bytes; a byte that is 1
 * to follow the log until SHIP_FD_RUN ends; the sink as a string; the logs as a list of strings;
 * the resolvers after their size in 2 bytes; then the trusted roots. It exits with 0 if the sink
 * has all.
 */
#pragma once

enum {
    SHIP_EXIT_REJECTED = 1 /* all was sent, but the sink has rejected some for good */
};

enum {
    SHIP_FD_RUN = 3,
    SHIP_FD_COUNT
};
