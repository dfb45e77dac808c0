/* A kept disk cannot move to another image, since its files lie over that one's. So its label has a
 * mark for each step that it has had, and the other steps run on the disk itself. */
#include "base/nvlist.h"
#include "supervisor/setup/builder.h"
#include "supervisor/setup/setup.h"
#include "vm-launcher/store/image/results.h"

enum {
    MARKS_MAX = 4096
};

/* A mark also covers the stage's earlier steps, so all steps after a changed one run again. Few
 * steps can be repeated safely, so it covers no rules, and only the variables that a step names. */
static const char **marks_of(const struct setup_stage *stage, struct arena *arena)
{
    const char **marks = NULL;
    struct setup_key latest = {""};

    TEXTS_FOREACH (step, stage->steps) {
        CLEANUP(buffer_free) struct buffer inputs = {0};

        nv_add_text(&inputs, "after", latest.text);
        nv_add_text(&inputs, "step", step);
        nv_add_text(&inputs, "user", stage->user);
        TEXTS_FOREACH (variable, stage->env)
            if (span_find(span_of(step), span_bytes(variable, strcspn(variable, "="))))
                nv_add_text(&inputs, "variable", variable);
        latest = setup_key_of(buffer_span(&inputs));
        arena->failed |= inputs.failed;
        texts_add(arena, &marks, arena_printf(arena, "%s", latest.text));
    }
    return marks;
}

const char **setup_marks(const struct machine_spec *machine, struct arena *arena)
{
    const char **marks = NULL;

    for (size_t i = 0; i < machine->setup_count; i++)
        TEXTS_FOREACH (mark, marks_of(&machine->setup[i], arena))
            texts_add(arena, &marks, mark);
    return marks;
}

static struct result update_stage(const struct spec *spec, const struct setup_stage *stage,
                                  struct disk *disk, bool *has_run, struct error *err)
{
    const char **marks = marks_of(stage, &disk->arena);
    const char ***had = &disk->label.setup_marks;
    size_t count = texts_count(marks);
    size_t first = 0;

    if (disk->arena.failed)
        return error_no_memory(err);
    while (first < count && texts_contain(*had, span_of(marks[first])))
        first++;
    if (first == count)
        return RESULT_OK;

    CLEANUP(build_end)
    struct build build = {
        .spec = spec, .stage = stage, .image = disk->image, .disk = disk, .steps_done = first};
    struct result built = build_run(&build, err);
    struct error unsaved;

    *has_run = true;
    /* Older marks stay for now, so that undoing an edit that failed runs nothing twice. */
    for (size_t i = first; i < build.steps_done && i < count && texts_count(*had) < MARKS_MAX; i++)
        texts_add(&disk->arena, had, marks[i]);
    return result_failed(disk_save_label(disk, result_failed(built) ? &unsaved : err))
               ? RESULT_FAILED
               : built;
}

struct result setup_update_disk(const struct spec *spec, struct disk *disk, struct error *err)
{
    const struct machine_spec *machine = &spec->sandbox->machine;
    bool has_run = false;

    for (size_t i = 0; i < machine->setup_count; i++)
        TRY(update_stage(spec, &machine->setup[i], disk, &has_run, err));
    if (!has_run)
        return RESULT_OK;
    /* So a return to an earlier version of a step installs that version again. */
    disk->label.setup_marks = setup_marks(machine, &disk->arena);
    return disk->arena.failed ? error_no_memory(err) : disk_save_label(disk, err);
}
