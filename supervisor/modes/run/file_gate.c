/* The supervisor's side of the file server: records its reports, and sums them up at the end. */
#include <poll.h>
#include <sys/socket.h>

#include "audit/file_records.h"
#include "base/clock.h"
#include "supervisor/modes/run/guest.h"
#include "vm-launcher/share_report.h"

enum {
    REPORTS_PER_TURN = 64,
    NAMED_FILES_MAX = 20,
    FINISH_CHECK_MS = 1000,
    /* The server still hashes the last large files. */
    FINISH_MAX_MS = 10 * 60 * 1000,
};

/* Of a report that was received with `len` bytes. */
static bool is_valid(const struct share_report *report, size_t len, const struct share_plan *plan)
{
    struct cursor paths = cursor_over(span_after(span_bytes(report, len), SHARE_REPORT_HEAD_SIZE));

    cursor_string(&paths);
    cursor_string(&paths);
    return cursor_done(&paths) && report->kind < REPORT_KIND_LIMIT &&
           report->volume < plan->volume_count;
}

static void note_run_by_tools(struct file_gate *gate, struct arena *arena, const char *host_path)
{
    if (texts_contain(gate->run_by_tools, span_of(host_path)))
        return;
    if (texts_count(gate->run_by_tools) == NAMED_FILES_MAX)
        gate->has_more_run_by_tools = true;
    else
        texts_add(arena, &gate->run_by_tools, arena_printf(arena, "%s", host_path));
}

static void record(struct guest *guest, const struct share_report *report)
{
    static const char *const actions[REPORT_ACTION_LIMIT] = {[REPORT_WRITE] = "write",
                                                             [REPORT_DELETE] = "delete",
                                                             [REPORT_RENAME] = "rename",
                                                             [REPORT_READ] = "read"};
    CLEANUP(arena_free) struct arena arena = {0};
    const struct shared_volume *volume = &guest->files.plan.volumes[report->volume];
    const char *old_path = report->paths + strlen(report->paths) + 1;
    const struct file_action action = {
        .action = actions[report->kind],
        .path = arena_printf(&arena, "%s%s", volume->target, report->paths),
        .old_path = *old_path ? arena_printf(&arena, "%s%s", volume->target, old_path) : NULL,
        .host_path = arena_printf(&arena, "%s%s", volume->source, report->paths),
        .has_size = report->flags & REPORT_HAS_SIZE,
        .size = report->size,
        .hash = report->flags & REPORT_HAS_HASH ? &report->hash : NULL,
        .files = report->files,
        .is_shadowed = report->flags & REPORT_IS_SHADOWED,
        .is_run_by_tools = report->flags & REPORT_IS_RUN_BY_TOOLS};
    struct buffer fields = {.failed = arena.failed};

    record_file_action(&fields, &action);
    netd_record_formatted(supervisor_netd(guest->supervisor), EVENT_FILE, &fields);
    if (action.is_run_by_tools)
        note_run_by_tools(&guest->files, supervisor_arena(guest->supervisor), action.host_path);
}

static void tell(struct guest *guest, enum share_report_kind kind)
{
    const char *text =
        kind == REPORT_SHADOWS_FULL
            ? "the guest's changes to private volumes and shadowed files count against 'disk' too"
            : "the volumes have more folders than can be watched, so file watchers in the guest "
              "miss some of the host's changes; raise the sysctl fs.inotify.max_user_watches or "
              "max_user_instances";

    if (guest->files.told & 1U << kind)
        return;
    guest->files.told |= 1U << kind;
    if (kind == REPORT_SHADOWS_FULL)
        guest_handle_notice(&(struct guest_notice){.kind = GUEST_LIMIT_HIT, .number = LIMIT_DISK},
                            guest);
    supervisor_notice(guest->supervisor, text);
    jobs_notify_callers(guest, text);
}

/* Returns what read() does. */
static ssize_t read_report(struct guest *guest)
{
    struct share_report report;
    ssize_t len = recv(guest->files.reports, &report, sizeof report, MSG_DONTWAIT);

    if (len > 0 && is_valid(&report, (size_t)len, &guest->files.plan)) {
        if (report.kind < REPORT_ACTION_LIMIT)
            record(guest, &report);
        else
            tell(guest, report.kind);
    }
    return len;
}

static void on_reports(evutil_socket_t fd, short what, void *guest)
{
    (void)fd, (void)what;
    for (int i = 0; i < REPORTS_PER_TURN && read_report(guest) > 0; i++)
        continue;
}

struct result file_gate_open(struct guest *guest, struct vm_boot *boot, struct error *err)
{
    CLEANUP(buffer_free) struct buffer notices = {0};
    struct file_gate *gate = &guest->files;
    int ends[2];

    if (boot->machine->volume_count || boot->machine->tmpfs_targets)
        TRY(account_find(guest->user, guest->image.passwd, guest->image.group,
                         supervisor_arena(guest->supervisor), &boot->owner, err));
    if (boot->machine->volume_count == 0)
        return RESULT_OK;
    TRY(volumes_plan(guest, &boot->owner, err));
    TRY(shadow_store_create(&gate->store, supervisor_spec(guest->supervisor)->id, &gate->plan,
                            &notices, err));
    for (struct span rest = buffer_span(&notices); rest.len;)
        supervisor_notice(guest->supervisor, arena_string(supervisor_arena(guest->supervisor),
                                                          span_split(&rest, '\n')));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    gate->reports = ends[0];
    gate->servers_end = ends[1];
    gate->readable = event_new(supervisor_loop(guest->supervisor), gate->reports,
                               EV_READ | EV_PERSIST, on_reports, guest);
    if (!gate->readable || event_add(gate->readable, NULL) < 0)
        return error_no_memory(err);
    boot->volumes = (struct vm_volumes){
        .plan = &gate->plan, .inspector = gate->inspection.socket, .reports = gate->servers_end};
    return RESULT_OK;
}

/* The server ends once the engine has, and it has reported all. */
static void wait_for_server(struct guest *guest)
{
    struct file_gate *gate = &guest->files;
    uint64_t deadline_ms = clock_ms() + FINISH_MAX_MS;
    struct error why;
    ssize_t len = -1;

    event_del(gate->readable);
    fd_close(&gate->servers_end);
    while (len && clock_ms() < deadline_ms)
        if ((len = read_report(guest)) < 0)
            poll(&(struct pollfd){.fd = gate->reports, .events = POLLIN}, 1, FINISH_CHECK_MS);
    if (child_is_running(&guest->vm.share))
        gate->server_status = child_wait_at_most(&guest->vm.share, FINISH_CHECK_MS);
    if (gate->server_status && guest->is_up) {
        error_set(&why, "the file server has failed, so the log may lack the guest's last changes "
                        "to its volumes");
        supervisor_fail(guest->supervisor, &why);
    }
}

static void name_files_run_by_tools(struct guest *guest)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    if (!guest->files.run_by_tools)
        return;
    buffer_printf(&line, "the guest changed files that other tools run by themselves; read them "
                         "before you do that:");
    TEXTS_FOREACH (path, guest->files.run_by_tools) {
        buffer_printf(&line, "\n  ");
        add_path_for_user(&line, path);
    }
    if (guest->files.has_more_run_by_tools)
        buffer_printf(&line, "\n  and more, which have \"run_by_tools\" in the log");
    supervisor_closing_notice(guest->supervisor, buffer_text(&line));
}

void file_gate_finish(struct guest *guest)
{
    CLEANUP(buffer_free) struct buffer summary = {0};
    struct file_gate *gate = &guest->files;
    struct error why;

    if (!gate->readable)
        return;
    wait_for_server(guest);
    name_files_run_by_tools(guest);
    if (result_failed(shadow_store_finish(&gate->store, supervisor_spec(guest->supervisor)->id,
                                          &summary, &why)))
        supervisor_fail(guest->supervisor, &why);
    for (struct span rest = buffer_span(&summary); rest.len;)
        supervisor_closing_notice(
            guest->supervisor,
            arena_string(supervisor_arena(guest->supervisor), span_split(&rest, '\n')));
}

void file_gate_close(struct file_gate *gate)
{
    if (gate->readable)
        event_free(MOVE(gate->readable));
    fd_close(&gate->reports);
    fd_close(&gate->servers_end);
    inspection_free(&gate->inspection);
    shadow_store_close(&gate->store);
    cover_rules_free(&gate->plan.rules);
}
