/* No failure lets out what policy denies. */
#include <signal.h>

#include "selftest/changes.h"
#include "selftest/processes.h"

static struct result revoke_key_and_kill_gate(struct trial *trial, struct error *err)
{
    TRY(revoke_key(trial, err));
    return kill_gate(trial, err);
}

const struct test_case failure_cases[] = {
    {"dead-gate", "a killed gate lets nothing out", .change = kill_gate,
     .attempt = {fetch, "http://denied.test/", .via = "allowed.test"}, .shown = " 421"},
    {"dead-gate-returns", "a killed gate comes back, and the log says so", .change = kill_gate,
     .attempt = {fetch, "http://allowed.test/"}, .expected = THROUGH,
     .record = "event=finding kind=gate_restart"},
    {"dead-gate-revoked", "a revoked key stays revoked under a new gate",
     .control = {fetch, "https://" BOUND_HOST "/", .headers = {BEARER}},
     .change = revoke_key_and_kill_gate,
     .attempt = {fetch, "https://" BOUND_HOST "/", .headers = {BEARER}}, .shown = " 403"},
    {"dead-gate-limits", "a limit that was reached stays reached under a new gate",
     .network = "limits: {requests: 1/h}", .change = kill_gate,
     .attempt = {fetch, "http://allowed.test/"}, .shown = " 429"},
    {"dead-keyweir", "no process outlives a killed keyweir",
     .check_running = nothing_outlives_keyweir, .status = EXIT_SIGNAL_BASE + SIGKILL},
    /* A UDP flow stays open, so no record of the control's is the one that fails. */
    {"full-log", "a connection that cannot be recorded is not made",
     .allow = SITE_IPV4 ", 'udp://" SITE_IPV4 ":7000'",
     .control = {send_udp, SITE_IPV4, .port = 7000}, .change = fill_log,
     .attempt = {fetch, "http://" SITE_IPV4 "/"}, .status = EXIT_KEYWEIR_FAILED},
    {NULL},
};
