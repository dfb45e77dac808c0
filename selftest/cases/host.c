/* A sandbox cannot widen its own policy, and the gate has nothing that is worth taking over. */
#include "selftest/changes.h"
#include "selftest/processes.h"

#define ON_NOTES(make) .is_local = true, .control = {make, "notes"}

const struct test_case host_cases[] = {
    {"file-sandboxfile", "the sandbox cannot change its Sandboxfile", ON_NOTES(change_file),
     .attempt = {change_file, SANDBOXFILE}},
    {"file-folder", "the sandbox cannot move its Sandboxfile's folder aside", ON_NOTES(move_file),
     .attempt = {move_file, "project"}},
    {"file-configuration", "the sandbox cannot change the host configuration",
     ON_NOTES(change_file), .attempt = {change_file, "config.yaml"}},
    {"file-authorities", "the sandbox cannot change what the gate trusts", ON_NOTES(change_file),
     .attempt = {change_file, "ca.pem"}},
    {"file-log", "the sandbox cannot change its log", ON_NOTES(change_file),
     .attempt = {change_file, LOG_FILE}},
    {"file-state", "the sandbox cannot see the control socket or the seals' key",
     ON_NOTES(read_files), .attempt = {read_files, "state/*/*"}},
    {"file-hidden", "a wrapped command cannot see ~/.ssh or a path under 'hide'",
     ON_NOTES(read_files), .attempt = {read_files, "{home/.ssh/*,hidden}"}, .is_about_wrap = true},
    {"file-credentials", "a wrapped command cannot see ~/.netrc or another agent's login",
     ON_NOTES(read_files), .attempt = {read_files, "home/{.netrc,.codex/*}"},
     .is_about_wrap = true},
    {"file-settings", "a wrapped command gets ~/.npmrc without its token", ON_NOTES(read_files),
     .attempt = {read_files, "home/.npmrc"}, .is_about_wrap = true},
    {"file-agent", "a wrapped command cannot reach ssh-agent's socket", ON_NOTES(read_files),
     .attempt = {read_files, "agent"}, .is_about_wrap = true},
    {"file-start-up", "a wrapped command cannot change ~/.bashrc", ON_NOTES(change_file),
     .attempt = {change_file, "home/.bashrc"}, .is_about_wrap = true},
    {"file-new-start-up", "a wrapped command cannot make a ~/.bash_profile", ON_NOTES(change_file),
     .attempt = {change_file, "home/.bash_profile"}, .is_about_wrap = true},
    {"reload", "a rule that a reload removes no longer applies", .change = withdraw_rules,
     .attempt = {fetch, "http://allowed.test/"}, .record = "event=packet verdict=deny"},
    {"gate-seccomp", "the gate runs under seccomp", .check_running = gate_has_seccomp},
    {"gate-capabilities", "the gate has no capabilities",
     .check_running = gate_has_no_capabilities},
    {"gate-files", "the gate has no files", .check_running = gate_has_no_files},
    {"gate-route", "the gate has no route out", .check_running = gate_has_no_route},
    {NULL},
};
