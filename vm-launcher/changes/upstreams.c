#include "vm-launcher/changes/upstreams.h"

#include <stdio.h>

#include "base/text.h"
#include "vm-launcher/changes/harmless_config.h"

enum {
    CONFIG_SIZE_MAX = 64 << 10,
    CONFIGS_MAX = 100,
    UPSTREAMS_SHOWN_MAX = 5,
};

struct split_config {
    struct buffer upstreams; /* each line also has a newline before it */
    struct buffer others;
};

static void split_config_free(struct split_config *config)
{
    buffer_free(&config->upstreams);
    buffer_free(&config->others);
}

static bool read_config(struct file_place place, struct split_config *config)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    buffer_add(&config->upstreams, SPAN("\n"));
    return !result_failed(place_read(place, CONFIG_SIZE_MAX, &text)) &&
           harmless_config_split(buffer_span(&text), &config->upstreams, &config->others);
}

static void print_command(struct run *run, const struct run_entry *config, struct span line)
{
    CLEANUP(buffer_free) struct buffer command = {0};
    struct span branch = span_split(&line, ' ');
    struct span folder = parent_of(config->host_path);

    if (span_ends_with(folder, SPAN("/.git")))
        folder.len -= strlen("/.git");
    text_for_shell(&command, line);
    buffer_add(&command, SPAN(" "));
    text_for_shell(&command, branch);
    printf("the guest set a branch's upstream; to set it in %s too: git branch -u %s\n",
           quoted(&run->arena, arena_string(&run->arena, folder)), buffer_text(&command));
}

static void settle(struct run *run, struct run_entry *config, size_t *shown)
{
    CLEANUP(split_config_free) struct split_config before = {0};
    CLEANUP(split_config_free) struct split_config after = {0};
    bool was_redacted = config->origin->view == VIEW_REDACTED;

    if (!read_config(was_redacted ? redacted_copy_of(run, config) : host_file_of(config),
                     &before) ||
        !read_config(shadow_of(run, config), &after) ||
        !span_equal(buffer_span(&before.others), buffer_span(&after.others)))
        return;
    config->is_changed = false;
    for (struct span rest = span_after(buffer_span(&after.upstreams), 1);
         rest.len && *shown < UPSTREAMS_SHOWN_MAX;) {
        struct span line = span_split(&rest, '\n');

        if (!span_find(buffer_span(&before.upstreams), span_bytes(line.data - 1, line.len + 2))) {
            print_command(run, config, line);
            ++*shown;
        }
    }
}

static bool is_changed_config(const struct run_entry *entry)
{
    return entry->is_changed && entry->is_in_git_folder && !entry->volume->is_private &&
           !strcmp(last_name(entry->key), "config") && S_ISREG(entry->guest.mode) &&
           S_ISREG(entry->host.mode) && entry->origin && entry->origin->view != VIEW_HIDDEN;
}

void upstreams_settle(struct run *run)
{
    size_t count = 0;
    size_t shown = 0;

    ENTRIES_FOREACH (entry, run)
        if (is_changed_config(entry) && count++ < CONFIGS_MAX)
            settle(run, entry, &shown);
}
