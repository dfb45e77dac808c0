/* Finds the cached result of each stage, or builds it. */
#include <sys/stat.h>

#include "base/nvlist.h"
#include "supervisor/setup/builder.h"
#include "supervisor/setup/setup.h"
#include "vm-launcher/store/image/format.h"
#include "vm-launcher/store/image/image.h"
#include "vm-launcher/store/image/results.h"

enum {
    /* Raise it when the same steps would give another result. */
    KEY_VERSION = 1
};

struct stage_keys {
    struct setup_key exact;
    /* A result that was built without --allow serves a run with it too. */
    struct setup_key without_options;
};

static bool holds_value(const char *const *texts, const struct leases *leases)
{
    TEXTS_FOREACH (text, texts) {
        CLEANUP(buffer_free) struct buffer concealed = {0};

        if (leases_conceal(leases, span_of(text), &concealed))
            return true;
    }
    return false;
}

struct result setup_check_values(const struct machine_spec *machine, const struct leases *leases,
                                 struct error *err)
{
    for (size_t i = 0; i < machine->setup_count; i++)
        if (holds_value(machine->setup[i].steps, leases) ||
            holds_value(machine->setup[i].env, leases))
            return error_usage(err, "'setup' or 'env' holds a secret's real value, and the steps "
                                    "run without secrets; remove it");
    return RESULT_OK;
}

/* An image from a folder, a tar file or a stage has no digest. Its file is never rewritten, so the
 * time of that file tells it from the next one. */
static struct result add_image(struct buffer *inputs, int image, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct image_description description;
    struct stat status;

    TRY(image_read_description(image, "the image", &arena, &description, err));
    if (*description.digest) {
        nv_add_text(inputs, "digest", description.digest);
        return RESULT_OK;
    }
    if (fstat(image, &status) < 0)
        return error_errno(err, "cannot read the image");
    nv_add_number(inputs, "inode", status.st_ino);
    nv_add_number(inputs, "size", (uint64_t)status.st_size);
    nv_add_number(inputs, "written_s", (uint64_t)status.st_mtim.tv_sec);
    nv_add_number(inputs, "written_ns", (uint64_t)status.st_mtim.tv_nsec);
    return RESULT_OK;
}

static struct result make_keys(const struct spec *spec, const struct setup_stage *stage, int image,
                               struct stage_keys *keys, struct error *err)
{
    CLEANUP(buffer_free) struct buffer inputs = {0};

    nv_add_number(&inputs, "version", KEY_VERSION);
    nv_add_text(&inputs, "tenant", spec->launch->request.tenant);
    TRY(add_image(&inputs, image, err));
    nv_add_texts(&inputs, "step", stage->steps);
    nv_add_text(&inputs, "user", stage->user);
    nv_add_texts(&inputs, "variable", stage->env);
    nv_add_text(&inputs, "network", stage->network);
    nv_add_texts(&inputs, "own_rule", stage->own_rules);
    keys->without_options = setup_key_of(buffer_span(&inputs));
    nv_add_texts(&inputs, "allow", stage->allow);
    keys->exact = setup_key_of(buffer_span(&inputs));
    return inputs.failed ? error_no_memory(err) : RESULT_OK;
}

static const char *purpose_of(const struct spec *spec, const struct setup_stage *stage,
                              struct arena *arena)
{
    const struct sandbox *sandbox = spec->sandbox;
    const char *tenant = spec->launch->request.tenant;
    const char *purpose =
        stage->own_rules
            ? arena_printf(arena, "%s on %s", stage->title, sandbox->machine.image.text)
            : arena_printf(arena, "%s in %s", sandbox->name,
                           spec->real_file ? spec->real_file : "a Sandboxfile");

    return tenant ? arena_printf(arena, "%s, for %s", purpose, tenant) : purpose;
}

static struct result build_result(const struct spec *spec, const struct setup_stage *stage,
                                  int image, struct setup_draft *draft, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(build_end)
    struct build build = {.spec = spec, .stage = stage, .image = image, .output = draft->file.fd};

    TRY(build_run(&build, err));
    return setup_draft_publish(draft, purpose_of(spec, stage, &arena), err);
}

static struct result open_result(const struct spec *spec, const struct setup_stage *stage,
                                 enum setup_reuse reuse, int image, int *result, struct error *err)
{
    CLEANUP(setup_draft_close) struct setup_draft draft = SETUP_DRAFT_UNOPENED;
    bool may_reuse = reuse == SETUP_REUSE_RESULTS;
    struct stage_keys keys;

    TRY(make_keys(spec, stage, image, &keys, err));
    if (may_reuse && ((*result = setup_result_open(keys.exact)) >= 0 ||
                      (*result = setup_result_open(keys.without_options)) >= 0))
        return RESULT_OK;
    TRY(setup_draft_open(&draft, keys.exact, err));
    /* Another process may have built it while we waited. */
    if (may_reuse && (*result = setup_result_open(keys.exact)) >= 0)
        return RESULT_OK;
    TRY(build_result(spec, stage, image, &draft, err));
    /* Opened again, since no guest may get a descriptor that can write to it. */
    return (*result = setup_result_open(keys.exact)) >= 0
               ? RESULT_OK
               : error_errno(err, "%s: cannot open the result", stage->title);
}

static struct result check_lies_outside(const struct secret_place *place, const char *root,
                                        struct error *err)
{
    struct path file;

    if ((place->source == SECRET_FROM_FILE || place->source == SECRET_FROM_DOTENV) &&
        place->location && realpath(place->location, file.text) && path_within(file.text, root))
        return error_usage(
            err, "a secret's file, %s, lies in the image, where the guest could read it; move it",
            file.text);
    return RESULT_OK;
}

static struct result check_secrets_lie_outside(const struct spec *spec, struct error *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    struct path root;

    if (sandbox->machine.image.kind != IMAGE_LOCAL ||
        !realpath(sandbox->machine.image.path, root.text))
        return RESULT_OK;
    for (size_t i = 0; i < sandbox->secret_count; i++)
        TRY(check_lies_outside(&sandbox->secrets[i].from, root.text, err));
    for (const struct vault_entry *entry = spec->config->vault; entry; entry = entry->next) {
        TRY(check_lies_outside(&entry->credential, root.text, err));
        TRY(check_lies_outside(&entry->refresh_token, root.text, err));
    }
    return RESULT_OK;
}

struct result setup_open_image(const struct spec *spec, enum setup_reuse reuse, int *image,
                               struct error *err)
{
    const struct machine_spec *machine = &spec->sandbox->machine;

    TRY(check_secrets_lie_outside(spec, err));
    TRY(image_open(&machine->image, image, err));
    for (size_t i = 0; i < machine->setup_count; i++) {
        int result = -1;

        TRY(open_result(spec, &machine->setup[i], reuse, *image, &result, err));
        fd_close(image);
        *image = result;
    }
    return RESULT_OK;
}
