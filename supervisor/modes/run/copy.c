/* `keyweir cp`. The files go between the caller and the guest, and never through this process. */
#include "supervisor/modes/run/task.h"

/* Only the caller sees the files, so it supplies their number, size and hash for the record. */
static void take_totals(struct task *task, const struct control_copy_totals *totals)
{
    const char *failure = totals->failure;

    task->record.sha256 = arena_string(&task->arena, span_of(totals->sha256));
    task->record.count = totals->files;
    *(task->kind == TASK_COPY_IN ? &task->event.received : &task->event.sent) = totals->bytes;
    task->event.reason =
        reason_copy(reason_with(failure ? REASON_JOB_FAILED : REASON_NONE, failure), &task->arena);
    task_part_ended(task);
}

static void on_input(const struct control_input *input, void *context)
{
    struct task *task = context;

    if (input->kind != CONTROL_INPUT_COPY_TOTALS)
        task_forward_input(input, task);
    else if (!task->record.sha256)
        take_totals(task, &input->copy_totals);
}

static const char **writable_volumes(struct task *task)
{
    const struct machine_spec *machine =
        &supervisor_spec(task->guest->supervisor)->sandbox->machine;
    const char **sources = NULL;

    for (size_t i = 0; i < machine->volume_count; i++)
        if (!machine->volumes[i].is_read_only)
            texts_add(&task->arena, &sources, machine->volumes[i].source);
    return sources;
}

struct result tasks_copy(void *state, struct control_caller *caller,
                         struct control_request *request, struct error *err)
{
    struct guest *guest = state;
    const char *paths[] = {request->copy.guest_path, request->copy.name, request->copy.host_path,
                           NULL};
    bool is_inward = request->copy.is_inward;
    struct task *task = NULL;

    TRY(task_new(guest, caller, &request->streams, paths, on_input, &task, err));
    task_take_arguments(task, paths);

    /* A guest cannot hold more than its disk, its image and its memory. */
    uint64_t capacity =
        guest->disk.size + (uint64_t)lseek(guest->disk.image, 0, SEEK_END) +
        ((uint64_t)supervisor_spec(guest->supervisor)->sandbox->machine.memory_mib << 20);
    struct control_event limits = {
        .kind = CONTROL_EVENT_COPY_LIMITS,
        .copy_limits = {.capacity = capacity, .writable = writable_volumes(task)}};

    if (texts_count(task->argv) != COUNT_OF(paths) - 1 || task->arena.failed ||
        !task_tell_caller(task, limits)) {
        task_free(task);
        return error_usage(err, "the request lacks its paths");
    }
    task->kind = is_inward ? TASK_COPY_IN : TASK_COPY_OUT;
    task->parts_left++; /* for the totals */
    task->event.kind = EVENT_FILE;
    task->event.direction = is_inward ? "in" : "out";
    task->event.path = task->argv[0];
    task->record.host_path = task->argv[2];
    task->argv[2] = NULL; /* the guest is not told the host's path */
    task_start(task);
    return RESULT_OK;
}
