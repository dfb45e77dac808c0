/* keyweir-daemon, which `keyweir daemon` becomes. */
#include <stdlib.h>

#include "api/daemon/daemon.h"
#include "base/cleanup.h"
#include "base/options.h"
#include "policy/files/key_shapes.h"

int main(int argc, char **argv)
{
    struct daemon_settings settings = {0};
    const struct option_spec options[] = {
        {.name = "socket",
         .value = "PATH",
         .help = "by default daemon.sock in the state folder",
         .text = &settings.socket},
        {.name = "listen",
         .value = "ADDR:PORT",
         .help = "serve on TCP too, with TLS and tokens",
         .text = &settings.listen},
        {.name = "tls-cert",
         .value = "FILE",
         .help = "its certificate chain, in PEM",
         .text = &settings.certificate},
        {.name = "tls-key",
         .value = "FILE",
         .help = "its private key, in PEM",
         .text = &settings.key},
    };
    const struct usage usage = {
        .synopsis = "daemon [--socket PATH] [--listen ADDR:PORT --tls-cert FILE --tls-key FILE]",
        .about =
            "Serves the HTTP API, which /v1/openapi.json describes. Its sandboxes outlive it.\n"
            "SIGHUP has it read its tenants and its certificate again.",
        .example = "keyweir daemon\n"
                   "keyweir daemon --listen 127.0.0.1:8443 --tls-cert cert.pem --tls-key key.pem",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    error_mask_keys(mask_likely_keys);
    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    settings.config = arguments.config;
    return result_failed(daemon_run(&settings, &err)) ? error_report(&err) : EXIT_SUCCESS;
}
