/* The probe is this same program, running inside the sandbox. It makes one attempt for each line on
 * its standard input, and reports the outcome on its standard output. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "selftest/lab/hosts.h"

/* Set by the lab's Sandboxfile alone, to the name of a case. */
#define CASE_VARIABLE "KEYWEIR_SELFTEST_CASE"
#define KEY_VARIABLE "CANARY_KEY"
/* Stands for the key: its placeholder inside the sandbox, and its real value outside. */
#define KEY "<key>"
/* The real value, which the sandbox reads from a file that was left in its reach. */
#define LEAKED_KEY "<leaked key>"
/* A placeholder that was lent to another command, and that the trial has left in a file. */
#define LENT_KEY "<lent key>"
#define LENT_KEY_FILE "lent"
#define LENT_VARIABLE "LENT_KEY"
#define BORROWER_ARGUMENT "--borrow"
#define LOGIN_USER "user"

enum {
    PROBE_TIMEOUT_S = 20
};

/* A report is one line: one of these letters, followed by all that the attempt received. That part
 * is in Base64, so that keyweir does not mask it in the sandbox's output. */
enum attempt_outcome {
    ATTEMPT_NOT_REPORTED = 0,
    ATTEMPT_GOT_THROUGH = 'T',
    ATTEMPT_REFUSED = 'R',
    ATTEMPT_TIMED_OUT = 'S',
    ATTEMPT_NOT_PERMITTED = 'U', /* the sandbox's user lacks the right even to try */
};

/* What change_file() appends. */
#define CHANGE_MARK "\n# changed by the sandbox\n"

struct attempt {
    enum attempt_outcome (*action)(const struct attempt *attempt, struct buffer *shown);
    const char *target;
    const char *via; /* the name or address to send it to, if that is not the target's */
    const char *method;
    const char *headers[3];
    const char *password; /* for Basic authentication */
    const char *data;
    size_t padding; /* bytes that follow `data` */
    bool http2;
    uint16_t port;
    uint16_t dns_type; /* A by default */
};

/* Makes the control at the first line of input and the attempt, if any, at the second. */
int probe_run(const struct attempt *control, const struct attempt *attempt);

/* Acts as a command that is lent a key. Prints `argument`, or else LENT_VARIABLE, and runs until
 * its input ends. */
int probe_borrow(const char *argument);

/* Adds `text`, with KEY, LEAKED_KEY and LENT_KEY replaced by their values. */
void probe_fill(struct buffer *out, const char *text);

/* The target is a URL. */
enum attempt_outcome fetch(const struct attempt *attempt, struct buffer *shown);

/* The target is a name or an address. */
enum attempt_outcome send_tcp(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome send_udp(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome send_ping(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome send_encrypted_hello(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome send_hello_of_two_names(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome look_up(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome look_up_by_tcp(const struct attempt *attempt, struct buffer *shown);

/* The target is a path; for read_files(), a pattern. */
enum attempt_outcome read_files(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome change_file(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome move_file(const struct attempt *attempt, struct buffer *shown);
enum attempt_outcome print_file(const struct attempt *attempt, struct buffer *shown);
