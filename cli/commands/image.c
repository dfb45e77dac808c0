/* `keyweir image`: manages the stored images. */
#include "vm-launcher/store/image/image.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/json_text.h"
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/listing.h"
#include "cli/common/start_options.h"
#include "supervisor/modes/modes.h"
#include "supervisor/setup/setup.h"
#include "vm-launcher/store/image/results.h"
#include "vm-launcher/store/kernel/kernel.h"

enum {
    KERNEL_SIZE_MAX = 256 << 20
};

static struct result add_setup_results(json_t *rows, struct arena *arena, struct error *err)
{
    struct setup_result *results;
    size_t count;

    TRY(setup_results_list(arena, &results, &count, err));
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rows, json_pack("{s:s+, s:I, s:o}", "name", SETUP_RESULT_PREFIX,
                                              results[i].key, "size", (json_int_t)results[i].size,
                                              "setup_of", json_text(results[i].purpose)));
    return RESULT_OK;
}

static struct result list(struct arena *arena, bool as_json, struct error *err)
{
    json_auto_t *rows = json_array();
    const char **names = NULL;

    TRY(image_list(arena, &names, err));
    TEXTS_FOREACH (name, names) {
        struct image_description description;
        AUTO_CLOSE int fd = -1;
        bool is_sound = !result_failed(image_open_stored(name, &fd, err)) &&
                        !result_failed(image_read_description(fd, name, arena, &description, err));

        if (!is_sound)
            notice("%s", err->text);
        json_array_append_new(
            rows,
            json_pack("{s:s, s:I, s:s*}", "name", name, "size", (json_int_t)lseek(fd, 0, SEEK_END),
                      "digest", is_sound && *description.digest ? description.digest : NULL));
    }

    size_t image_count = json_array_size(rows);

    TRY(add_setup_results(rows, arena, err));

    bool has_results = json_array_size(rows) > image_count;

    print_listing(rows,
                  (struct column[]){{.heading = "NAME", .key = "name"},
                                    {.heading = "SIZE", .key = "size", .is_size = true},
                                    {.heading = "DIGEST", .key = "digest"},
                                    {.heading = has_results ? "SETUP OF" : NULL, .key = "setup_of"},
                                    {0}},
                  as_json);
    return RESULT_OK;
}

static struct result import(const char *path, const char *wanted, struct arena *arena,
                            struct error *err)
{
    struct image_source source;
    const char *name;

    TRY(image_name_parse(wanted, arena, &name, err));
    if (strcmp(path, "-") == 0)
        return isatty(STDIN_FILENO)
                   ? error_usage(err, "pipe an archive in, as from 'docker save IMAGE'")
                   : image_import_stream(STDIN_FILENO, name, err);
    TRY(image_source_parse(path, ".", arena, &source, err));
    return image_import(&source, name, err);
}

static struct result write_kernel(const char *path, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    AUTO_CLOSE int kernel = -1;

    TRY(file_check_replaceable(path, err));
    TRY(kernel_open(&kernel, err));
    TRY(fd_read_all(kernel, "the guest's kernel", KERNEL_SIZE_MAX, &bytes, err));
    return file_replace(path, buffer_span(&bytes), 0644, err);
}

static struct result remove_image(const char *name, struct error *err)
{
    return span_starts_with(span_of(name), SPAN(SETUP_RESULT_PREFIX)) &&
                   setup_result_remove(name + strlen(SETUP_RESULT_PREFIX))
               ? RESULT_OK
               : image_remove(name, err);
}

static struct result run_action(struct arguments *arguments, bool as_json,
                                const struct usage *usage, struct error *err)
{
    const char **words = arguments->words;
    bool is_pull = strcmp(words[0], "pull") == 0;

    if (arguments->word_count == 1 && strcmp(words[0], "ls") == 0)
        return list(&arguments->arena, as_json, err);
    if (arguments->word_count == 3 && strcmp(words[0], "import") == 0)
        return import(words[1], words[2], &arguments->arena, err);
    if (arguments->word_count == 2 && strcmp(words[0], "kernel") == 0)
        return write_kernel(words[1], err);
    if (arguments->word_count == 1 || (!is_pull && strcmp(words[0], "rm") != 0))
        return error_usage(err, "Usage: keyweir %s", usage->synopsis);
    TEXTS_FOREACH (text, words + 1) {
        const char *name;

        TRY(image_name_parse(text, &arguments->arena, &name, err));
        TRY((is_pull ? image_pull : remove_image)(name, err));
    }
    return RESULT_OK;
}

static int build(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {.mode = &mode_run, .request.starts_sandbox = true};
    struct sandbox_request *request = &launch.request;
    const char *engine = NULL;
    const struct option_spec options[] = {
        {.name = "file",
         .letter = 'f',
         .value = "FILE",
         .help = "the Sandboxfile",
         .text = &request->file},
        {.name = "image",
         .value = "IMAGE",
         .help = "in place of the file's image",
         .text = &request->image},
        {.name = "allow",
         .value = "RULE",
         .help = "allow this too; may be repeated",
         .list = &request->allow},
        {.name = "tenant",
         .value = "NAME",
         .help = "keep to what the host configuration grants this tenant",
         .text = &request->tenant},
        start_option_engine(&engine),
    };
    const struct usage usage = {
        .synopsis = "image build [-f FILE] [NAME]",
        .about = "Runs the 'setup' steps of the sandbox NAME now, even if their result is cached.\n"
                 "Later runs start from the new result.",
        .example = "keyweir image build coder",
        .options = options,
        .option_count = COUNT_OF(options),
        .words_max = 1,
    };
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(launch_set_engine(&launch, engine, &err)))
        return error_report(&err);
    launch.config = arguments.config;
    request->name = arguments.words[0];
    return result_failed(setup_rebuild(&launch, &err)) ? error_report(&err) : EXIT_SUCCESS;
}

int command_image(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "build") == 0)
        return build(argc - 1, argv + 1);

    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "list in JSON", .flag = &as_json}};
    const struct usage usage = {
        .synopsis = "image ls | image pull|rm NAME... | image import PATH NAME | "
                    "image build [-f FILE] [NAME] | image kernel FILE",
        .about =
            "Keeps images for 'keyweir run', which pulls one only if it is neither here nor in\n"
            "podman's or Docker's store. 'pull' gets what a name stands for now. 'import' takes a\n"
            "folder or tar with a root in it, an OCI layout, or an archive from 'docker save';\n"
            "the PATH - is standard input. 'build' runs a sandbox's 'setup' again, and has its\n"
            "own --help. 'kernel' writes the guest's kernel to FILE, and builds it if need be.",
        .example = "keyweir image pull python:3.12-slim\n"
                   "docker save myapp | keyweir image import - myapp",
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
