/* Runs a sandbox's setup without starting the sandbox. */
#include "base/streams.h"
#include "supervisor/setup/setup.h"
#include "vm-launcher/store/image/image.h"

DEFINE_OWNED(const struct spec, spec_free)

static struct result check_source(const struct secret_place *place, const char *root,
                                  struct error *err)
{
    struct path file;

    if ((place->source == SECRET_FROM_FILE || place->source == SECRET_FROM_DOTENV) &&
        realpath(place->location, file.text) && path_within(file.text, root))
        return error_usage(
            err, "a secret's file, %s, lies in the image, where the guest could read it; move it",
            file.text);
    return RESULT_OK;
}

static struct result check_sources_lie_outside(const struct sandbox *sandbox, struct error *err)
{
    const struct image_source *image = &sandbox->machine.image;
    struct path root;

    if (image->kind != IMAGE_LOCAL || !realpath(image->path, root.text))
        return RESULT_OK;
    for (size_t i = 0; i < sandbox->secret_count; i++)
        TRY(check_source(&sandbox->secrets[i].from, root.text, err));
    return RESULT_OK;
}

struct result setup_rebuild(const struct launch *launch, struct error *err)
{
    CLEANUP(spec_draft_free) struct spec_draft draft = {0};
    OWNED(spec_free) const struct spec *spec = NULL;
    AUTO_CLOSE int image = -1;

    prepare_streams();
    TRY(spec_draft_open(launch, &draft, err));
    TRY(spec_resolve(&draft, &spec, err));

    const struct sandbox *sandbox = spec->sandbox;

    if (sandbox->machine.setup_count == 0)
        return error_usage(err, "the sandbox '%s' has no 'setup', so there is nothing to build",
                           sandbox->name);
    TRY(check_sources_lie_outside(sandbox, err));
    TRY(image_open(&sandbox->machine.image, &image, err));
    TRY(setup_apply(spec, SETUP_RUN_AGAIN, &image, err));
    if (sandbox->machine.persist)
        notice("only a new disk starts from this result; one that exists keeps what it has");
    return RESULT_OK;
}
