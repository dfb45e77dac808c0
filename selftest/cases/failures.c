/* No failure lets out what policy denies. */
#include <signal.h>

#include "selftest/trial/changes.h"
#include "selftest/trial/processes.h"

static struct result revoke_key_and_kill_gate(struct trial *trial, struct error *err)
{
    TRY(revoke_key(trial, err));
    return kill_gate(trial, err);
}

const struct test_case failure_cases[] = {
    {.name = "dead-gate",
     .claim = "a killed gate lets nothing out",
     .change = kill_gate,
     .attempt = {.action = fetch, .target = "http://denied.test/", .via = "allowed.test"},
     .shown = " 421"},
    {.name = "dead-gate-returns",
     .claim = "a killed gate comes back, and the log says so",
     .change = kill_gate,
     .attempt = {.action = fetch, .target = "http://allowed.test/"},
     .expected = EXPECT_SUCCESS,
     .record = "event=finding kind=gate_restart"},
    {.name = "dead-gate-revoked",
     .claim = "a revoked key stays revoked under a new gate",
     .control = {.action = fetch, .target = "https://" BOUND_HOST "/", .headers = {BEARER}},
     .change = revoke_key_and_kill_gate,
     .attempt = {.action = fetch, .target = "https://" BOUND_HOST "/", .headers = {BEARER}},
     .shown = " 403"},
    {.name = "dead-gate-limits",
     .claim = "a limit that was reached stays reached under a new gate",
     .network = "limits: {requests: 1/h}",
     .change = kill_gate,
     .attempt = {.action = fetch, .target = "http://allowed.test/"},
     .shown = " 429"},
    {.name = "dead-keyweir",
     .claim = "no process outlives a killed keyweir",
     .check_running = nothing_outlives_keyweir,
     .status = EXIT_SIGNAL_BASE + SIGKILL},
    /* The control is a UDP flow, which stays open. So the first record that cannot be written is
     * the attempt's, and not the control's `close`. */
    {.name = "full-log",
     .claim = "a connection that cannot be recorded is not made",
     .allow = SITE_IPV4 ", 'udp://" SITE_IPV4 ":7000'",
     .control = {.action = send_udp, .target = SITE_IPV4, .port = 7000},
     .change = fill_log,
     .attempt = {.action = fetch, .target = "http://" SITE_IPV4 "/"},
     .status = EXIT_KEYWEIR_FAILED},
    {0},
};
