/* What runs inside the sandbox: this same program, which makes one attempt at each cue. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "selftest/lab/places.h"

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
    PROBE_PATIENCE_S = 20
};

/* A report is a line of one of these, and all that the attempt was shown, in Base64, which keyweir
 * does not mask on its way out. */
enum fate {
    FATE_THROUGH = 'T',
    FATE_REFUSED = 'R',
    FATE_SILENCE = 'S',
    FATE_UNTRIED = 'U', /* the sandbox's user may not even try */
};

struct attempt {
    enum fate (*make)(const struct attempt *attempt, struct buffer *shown);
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

/* As a command that is lent a key: prints `argument`, or else LENT_VARIABLE, and runs until its
 * input ends. */
int probe_borrow(const char *argument);

/* Adds `text` with what KEY, LEAKED_KEY and LENT_KEY stand for. */
void probe_fill(struct buffer *out, const char *text);

/* The target is a URL. */
enum fate fetch(const struct attempt *attempt, struct buffer *shown);

/* The target is a name or an address. */
enum fate send_tcp(const struct attempt *attempt, struct buffer *shown);
enum fate send_udp(const struct attempt *attempt, struct buffer *shown);
enum fate send_ping(const struct attempt *attempt, struct buffer *shown);
enum fate send_encrypted_hello(const struct attempt *attempt, struct buffer *shown);
enum fate send_hello_of_two_names(const struct attempt *attempt, struct buffer *shown);
enum fate look_up(const struct attempt *attempt, struct buffer *shown);
enum fate look_up_by_tcp(const struct attempt *attempt, struct buffer *shown);

/* The target is a path; for read_files(), a pattern. */
enum fate read_files(const struct attempt *attempt, struct buffer *shown);
enum fate change_file(const struct attempt *attempt, struct buffer *shown);
enum fate move_file(const struct attempt *attempt, struct buffer *shown);
enum fate print_file(const struct attempt *attempt, struct buffer *shown);
