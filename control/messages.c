/* The wire form of each message: its keys, and the members that they stand for. A key that has been
 * released is never renamed or given another type. */
#include "control/messages.h"

/* Requests. */

static const struct layout launch_attachment_layout = LAYOUT(
    control_launch_attachment,
    {.key = "netns", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch_attachment, netns)},
    {.key = "tap", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch_attachment, tap)},
    {.key = "owner", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch_attachment, owner)},
    {.key = "address",
     .type = LAYOUT_RAW_TEXT,
     .member = MEMBER(control_launch_attachment, address)});

static const struct layout launch_layout = LAYOUT(
    control_launch, {.key = "id", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch, id)},
    {.key = "file", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch, file)},
    {.key = "config", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch, config)},
    {.key = "tenant", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch, tenant)},
    {.key = "engine", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch, engine)},
    {.key = "disk", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_launch, disk)},
    {.key = "labels", .type = LAYOUT_RAW_TEXTS, .member = MEMBER(control_launch, labels)},
    {.key = "attachment",
     .type = LAYOUT_STRUCT_PTR,
     .member = MEMBER(control_launch, attachment),
     .of = &launch_attachment_layout});

static const struct layout policy_layout =
    LAYOUT(control_policy,
           {.key = "revision", .type = LAYOUT_NUMBER, .member = MEMBER(control_policy, revision)},
           {.key = "content",
            .type = LAYOUT_BYTES,
            .member = MEMBER(control_policy, content),
            .position = 1});

static const struct layout secret_change_layout =
    LAYOUT(control_secret_change,
           {.key = "name", .type = LAYOUT_TEXT, .member = MEMBER(control_secret_change, name)},
           {.key = "value", .type = LAYOUT_BYTES, .member = MEMBER(control_secret_change, value)});

static const struct layout allow_layout =
    LAYOUT(control_allow,
           {.key = "rules", .type = LAYOUT_RAW_TEXTS, .member = MEMBER(control_allow, rules)},
           {.key = "save", .type = LAYOUT_FLAG, .member = MEMBER(control_allow, saves)});

static const struct layout port_change_layout =
    LAYOUT(control_port_change,
           {.key = "ports", .type = LAYOUT_TEXTS, .member = MEMBER(control_port_change, entries)});

static const struct layout login_layout = LAYOUT(
    control_login, {.key = "name", .type = LAYOUT_TEXT, .member = MEMBER(control_login, name)},
    {.key = "account", .type = LAYOUT_TEXT, .member = MEMBER(control_login, account)},
    {.key = "question", .type = LAYOUT_TEXT, .member = MEMBER(control_login, question)});

static const struct layout exec_layout = LAYOUT(
    control_exec, {.key = "argv", .type = LAYOUT_RAW_TEXTS, .member = MEMBER(control_exec, argv)},
    {.key = "secrets", .type = LAYOUT_RAW_TEXTS, .member = MEMBER(control_exec, secrets)},
    {.key = "value", .type = LAYOUT_RAW_TEXTS, .member = MEMBER(control_exec, values)},
    {.key = "terminals",
     .type = LAYOUT_FLAG,
     .member = MEMBER(control_exec, is_terminal[0]),
     .position = 1},
    {.key = "terminals",
     .type = LAYOUT_FLAG,
     .member = MEMBER(control_exec, is_terminal[1]),
     .position = 2},
    {.key = "terminals",
     .type = LAYOUT_FLAG,
     .member = MEMBER(control_exec, is_terminal[2]),
     .position = 3},
    {.key = "merges_errors", .type = LAYOUT_FLAG, .member = MEMBER(control_exec, merges_errors)},
    {.key = "rows", .type = LAYOUT_NUMBER, .member = MEMBER(control_exec, size.rows)},
    {.key = "columns", .type = LAYOUT_NUMBER, .member = MEMBER(control_exec, size.columns)},
    {.key = "job_control", .type = LAYOUT_FLAG, .member = MEMBER(control_exec, has_job_control)},
    {.key = "env", .type = LAYOUT_RAW_TEXTS, .member = MEMBER(control_exec, env)},
    {.key = "workdir", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_exec, workdir)},
    {.key = "user", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_exec, user)});

static const struct layout copy_layout = LAYOUT(
    control_copy, {.key = "inward", .type = LAYOUT_FLAG, .member = MEMBER(control_copy, is_inward)},
    {.key = "argv",
     .type = LAYOUT_RAW_TEXT,
     .member = MEMBER(control_copy, guest_path),
     .position = 1},
    {.key = "argv", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_copy, name), .position = 2},
    {.key = "argv",
     .type = LAYOUT_RAW_TEXT,
     .member = MEMBER(control_copy, host_path),
     .position = 3});

/* Replies. The status is in status_layout.c. */

static const struct layout reloaded_layout =
    LAYOUT(control_reloaded,
           {.key = "notice", .type = LAYOUT_TEXT, .member = MEMBER(control_reloaded, warning)});

static const struct layout logins_layout =
    LAYOUT(control_logins, {.key = "logins",
                            .type = LAYOUT_LIST,
                            .member = MEMBER(control_logins, items),
                            .count = MEMBER(control_logins, count),
                            .of = &login_layout});

static const struct layout refusal_layout = LAYOUT(
    control_refusal, {.key = "text", .type = LAYOUT_TEXT, .member = MEMBER(control_refusal, text)},
    {.key = "advice", .type = LAYOUT_TEXT, .member = MEMBER(control_refusal, advice)});

static const struct layout refusals_layout =
    LAYOUT(control_refusals, {.key = "refusals",
                              .type = LAYOUT_LIST,
                              .member = MEMBER(control_refusals, items),
                              .count = MEMBER(control_refusals, count),
                              .of = &refusal_layout});

static const struct layout allowed_layout = LAYOUT(
    control_allowed,
    {.key = "message", .type = LAYOUT_TEXT, .member = MEMBER(control_allowed, message)},
    {.key = "unsaved", .type = LAYOUT_FLAG, .member = MEMBER(control_allowed, has_failed_to_save)});

static const struct layout added_secret_layout = LAYOUT(
    control_added_secret,
    {.key = "placeholder",
     .type = LAYOUT_TEXT,
     .member = MEMBER(control_added_secret, placeholder)},
    {.key = "takes_exec", .type = LAYOUT_FLAG, .member = MEMBER(control_added_secret, takes_exec)},
    {.key = "unmasked", .type = LAYOUT_FLAG, .member = MEMBER(control_added_secret, is_unmasked)});

static const char *const copy_failure_words[] = {
    [CONTROL_COPY_OTHER] = "other",
    [CONTROL_COPY_NO_SUCH_FILE] = "no_such_file",
    [CONTROL_COPY_IS_A_FOLDER] = "is_a_folder",
    NULL,
};

static const struct layout exit_layout = LAYOUT(
    control_exit, {.key = "exit", .type = LAYOUT_NUMBER, .member = MEMBER(control_exit, status)},
    {.key = "killed", .type = LAYOUT_FLAG, .member = MEMBER(control_exit, was_killed)},
    {.key = "copy_failure",
     .type = LAYOUT_ENUM,
     .member = MEMBER(control_exit, copy_failure),
     .words = copy_failure_words,
     .omits_zero = true});

const struct request_form request_forms[CONTROL_REQUEST_KIND_COUNT] = {
    [CONTROL_LAUNCH] = {.command = "launch", .request = &launch_layout, .may_take_long = true},
    [CONTROL_STATUS] = {.command = "status", .reply = &status_layout},
    [CONTROL_STOP] = {.command = "stop", .may_take_long = true},
    [CONTROL_RELOAD] = {.command = "reload", .reply = &reloaded_layout},
    [CONTROL_GET_POLICY] = {.command = "policy", .reply = &policy_layout},
    [CONTROL_REPLACE_POLICY] = {.command = "replace",
                                .request = &policy_layout,
                                .reply = &policy_layout},
    [CONTROL_SET_SECRET] = {.command = "set", .request = &secret_change_layout},
    [CONTROL_REVOKE_SECRET] = {.command = "revoke", .request = &secret_change_layout},
    [CONTROL_RENEW_SECRET] = {.command = "renew", .request = &secret_change_layout},
    [CONTROL_LIST_REFUSALS] = {.command = "refusals", .reply = &refusals_layout},
    [CONTROL_ALLOW] = {.command = "allow", .request = &allow_layout, .reply = &allowed_layout},
    [CONTROL_ADD_SECRET] = {.command = "add_secret",
                            .request = &secret_change_layout,
                            .reply = &added_secret_layout},
    [CONTROL_ADD_PORTS] = {.command = "add_ports", .request = &port_change_layout},
    [CONTROL_REMOVE_PORTS] = {.command = "remove_ports", .request = &port_change_layout},
    [CONTROL_NEW_LOGINS] = {.command = "new_logins", .reply = &logins_layout},
    [CONTROL_CONFIRM_LOGIN] = {.command = "confirm_login", .request = &login_layout},
    [CONTROL_EXEC] = {.command = "exec",
                      .request = &exec_layout,
                      .reply = &exit_layout,
                      .reply_key = "exit",
                      .may_take_long = true},
    [CONTROL_EXEC_AS] = {.command = "exec_as",
                         .request = &exec_layout,
                         .reply = &exit_layout,
                         .reply_key = "exit",
                         .may_take_long = true},
    [CONTROL_COPY] = {.command = "cp",
                      .request = &copy_layout,
                      .reply = &exit_layout,
                      .reply_key = "exit",
                      .may_take_long = true},
    /* On a connection that stays open, a reply after a timeout would pass for the next one. */
    [CONTROL_HEALTH] = {.command = "health", .may_take_long = true},
    [CONTROL_GET_SETUP] = {.command = "setup", .reply = &setup_layout, .may_take_long = true},
    [CONTROL_CONFIGURE] = {.command = "configure",
                           .request = &configuration_layout,
                           .reply = &configured_layout,
                           .may_take_long = true},
    [CONTROL_START] = {.command = "start", .may_take_long = true},
    [CONTROL_SET_OVERLAY] = {.command = "overlay",
                             .request = &overlay_layout,
                             .may_take_long = true},
    [CONTROL_ABORT] = {.command = "abort", .request = &abort_layout},
};

/* Events. */

static const struct layout notice_layout = LAYOUT(
    control_event, {.key = "notice", .type = LAYOUT_TEXT, .member = MEMBER(control_event, notice)});

static const struct layout raw_mode_layout =
    LAYOUT(control_event,
           {.key = "raw_mode", .type = LAYOUT_FLAG, .member = MEMBER(control_event, is_raw)});

static const struct layout copy_limits_layout =
    LAYOUT(control_event,
           {.key = "capacity",
            .type = LAYOUT_NUMBER,
            .member = MEMBER(control_event, copy_limits.capacity)},
           {.key = "writable",
            .type = LAYOUT_RAW_TEXTS,
            .member = MEMBER(control_event, copy_limits.writable)});

const struct keyed_form event_forms[CONTROL_EVENT_KIND_COUNT] = {
    [CONTROL_EVENT_NOTICE] = {.key = "notice", .layout = &notice_layout},
    [CONTROL_EVENT_STOPPED] = {.key = "stopped"},
    [CONTROL_EVENT_WANTS_KEYS] = {.key = "wants_keys"},
    [CONTROL_EVENT_RAW_MODE] = {.key = "raw_mode", .layout = &raw_mode_layout},
    [CONTROL_EVENT_COPY_LIMITS] = {.key = "capacity", .layout = &copy_limits_layout},
};

/* Inputs. */

static const struct layout signal_layout =
    LAYOUT(control_input,
           {.key = "signal", .type = LAYOUT_NUMBER, .member = MEMBER(control_input, signal)});

static const struct layout resize_layout = LAYOUT(
    control_input,
    {.key = "rows", .type = LAYOUT_NUMBER, .member = MEMBER(control_input, size.rows)},
    {.key = "columns", .type = LAYOUT_NUMBER, .member = MEMBER(control_input, size.columns)});

static const struct layout copy_totals_layout = LAYOUT(
    control_input,
    {.key = "sha256", .type = LAYOUT_TEXT, .member = MEMBER(control_input, copy_totals.sha256)},
    {.key = "bytes", .type = LAYOUT_NUMBER, .member = MEMBER(control_input, copy_totals.bytes)},
    {.key = "files", .type = LAYOUT_NUMBER, .member = MEMBER(control_input, copy_totals.files)},
    {.key = "failure", .type = LAYOUT_TEXT, .member = MEMBER(control_input, copy_totals.failure)});

static const struct layout time_limit_layout = LAYOUT(
    control_input,
    {.key = "time_limit", .type = LAYOUT_NUMBER, .member = MEMBER(control_input, time_limit_s)});

const struct keyed_form input_forms[CONTROL_INPUT_KIND_COUNT] = {
    [CONTROL_INPUT_SIGNAL] = {.key = "signal", .layout = &signal_layout},
    [CONTROL_INPUT_RESIZE] = {.key = "rows", .layout = &resize_layout},
    [CONTROL_INPUT_COPY_TOTALS] = {.key = "sha256", .layout = &copy_totals_layout},
    [CONTROL_INPUT_TIME_LIMIT] = {.key = "time_limit", .layout = &time_limit_layout},
};
