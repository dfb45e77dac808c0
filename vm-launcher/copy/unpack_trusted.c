/* Unpacks without keyweir-parse. It is a file of its own, so that the host's programs do not link
 * the decoder. */
#include "vm-launcher/copy/copy.h"

static void decode_next(void *decoder, struct copy_step *step)
{
    copy_decode(decoder, step);
}

struct result copy_unpack_trusted(FILE *stream, const char *destination, const char *name,
                                  struct copy *copy, struct error *err)
{
    struct copy_decoder decoder = {.stream = stream};

    return copy_unpack((struct copy_steps){.next = decode_next, .context = &decoder}, destination,
                       name, copy, err);
}
