/* Runs a sandbox's setup without starting the sandbox. */
#include "base/streams.h"
#include "supervisor/setup/setup.h"

DEFINE_OWNED(const struct spec, spec_free)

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
    TRY(setup_open_image(spec, SETUP_RUN_AGAIN, &image, err));
    if (sandbox->machine.persist)
        notice("only a new disk starts from this result; one that exists keeps what it has");
    return RESULT_OK;
}
