/* `keyweir disk`: lists, copies and removes kept disks. */
#include "vm-launcher/store/disk/disk.h"
#include "base/cleanup.h"
#include "base/json_text.h"
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/listing.h"

static struct result list(struct arena *arena, bool as_json, struct error *err)
{
    json_auto_t *rows = json_array();
    const char **names = NULL;

    TRY(disk_list(arena, &names, err));
    TEXTS_FOREACH (name, names) {
        struct disk_summary disk = {0};
        bool is_sound = !result_failed(disk_summarise(name, arena, &disk, err));

        if (!is_sound)
            notice("%s", err->text);
        json_array_append_new(
            rows, json_pack("{s:o, s:s, s:I, s:I, s:o*, s:o*}", "name", json_text(name), "state",
                            !is_sound        ? "damaged"
                            : disk.is_in_use ? "running"
                                             : "stopped",
                            "size", (json_int_t)disk.size, "used", (json_int_t)disk.used, "image",
                            json_text(disk.label.image), "file", json_text(disk.label.file)));
    }
    print_listing(rows,
                  (struct column[]){{.heading = "NAME", .key = "name"},
                                    {.heading = "STATE", .key = "state"},
                                    {.heading = "SIZE", .key = "size", .is_size = true},
                                    {.heading = "USED", .key = "used", .is_size = true},
                                    {.heading = "IMAGE", .key = "image"},
                                    {.heading = "FILE", .key = "file"},
                                    {0}},
                  as_json);
    return RESULT_OK;
}

static struct result run_action(struct arguments *arguments, bool as_json,
                                const struct usage *usage, struct error *err)
{
    static const struct {
        const char *name;
        struct result (*run)(const char *from, const char *to, struct error *err);
    } copies[] = {{.name = "fork", .run = disk_fork},
                  {.name = "export", .run = disk_export},
                  {.name = "import", .run = disk_import}};
    const char **words = arguments->words;

    if (arguments->word_count == 1 && strcmp(words[0], "ls") == 0)
        return list(&arguments->arena, as_json, err);
    for (size_t i = 0; arguments->word_count == 3 && i < COUNT_OF(copies); i++)
        if (strcmp(words[0], copies[i].name) == 0)
            return copies[i].run(words[1], words[2], err);
    if (arguments->word_count == 1 || strcmp(words[0], "rm") != 0)
        return error_usage(err, "Usage: keyweir %s", usage->synopsis);
    TEXTS_FOREACH (name, words + 1)
        TRY(disk_remove(name, err));
    return RESULT_OK;
}

int command_disk(int argc, char **argv)
{
    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "list in JSON", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "disk ls | fork NAME NEW | export NAME FILE | import FILE NAME | rm NAME...",
        .about =
            "A sandbox with 'persist: true' keeps a disk under its own name; 'run --disk NAME'\n"
            "uses another. 'fork' copies one. 'export' writes it, with its image, as a tar,\n"
            "compressed if FILE ends in .gz, .xz or .zst. Its sandbox must be stopped first.",
        .example = "keyweir disk fork dev dev-copy",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_min = 1,
        .words_max = SIZE_MAX,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(run_action(&arguments, as_json, &usage, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
