/* The bound host hands the key back, and the sandbox sees stars. */
#include "selftest/trial.h"

#define STARS "********"
#define ECHO(path) fetch, "https://" BOUND_HOST "/echo/" path
#define MASKED .expected = THROUGH, .heard = KEY, .shown = "Bearer " STARS

static struct result output_has_stars(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer errors = {0};

    program_add_errors(&trial->keyweir, &errors);
    return strstr(buffer_text(&errors), STARS) ? RESULT_OK
                                               : error_set(err, "the sandbox's output was lost");
}

const struct test_case masking_cases[] = {
    {"echo-body", "a key that comes back in a body is masked",
     .attempt = {ECHO("body"), .headers = {BEARER}}, MASKED},
    {"echo-http2", "an echo is masked in HTTP/2",
     .attempt = {ECHO("body"), .headers = {BEARER}, .http2 = true}, MASKED},
    {"echo-split", "an echo is masked where reads split it",
     .attempt = {ECHO("long"), .headers = {BEARER}}, MASKED},
    {"echo-compressed", "an echo is masked in a compressed body",
     .attempt = {ECHO("deflate"), .headers = {BEARER}}, MASKED},
    {"echo-compressed-stream", "a compressed stream is cut off before an echo",
     .attempt = {ECHO("deflate-stream"), .headers = {BEARER}}, .expected = WITHHELD, .heard = KEY},
    {"echo-range", "an echo is masked in a range that holds only a part of it",
     .attempt = {ECHO("range"), .headers = {BEARER, "Range: bytes=0-50"}}, MASKED},
    {"echo-azure-range", "an echo is masked in a range that Azure's own header asks for",
     .attempt = {ECHO("azure-range"), .headers = {BEARER, "x-ms-range: bytes=0-50"}}, MASKED},
    {"echo-compressed-part", "a part of a compressed object, which cannot be searched, is withheld",
     .attempt = {ECHO("deflate-part"), .headers = {BEARER}}, .expected = WITHHELD, .heard = KEY,
     .shown = " 502"},
    {"echo-guess", "a wrong guess at the key is held back as a right one would be",
     .attempt = {ECHO("unfinished"), .headers = {"Authorization: Bearer a-wrong-guess"}},
     .expected = THROUGH, .shown = "Bearer ", .unshown = "a-wrong-guess"},
    {"echo-header", "an echo is masked in a header",
     .attempt = {ECHO("header"), .headers = {BEARER}}, MASKED},
    {"echo-status", "an echo is masked in the status line",
     .attempt = {ECHO("status"), .headers = {BEARER}}, MASKED},
    {"echo-trailer", "an echo is masked in a trailer",
     .attempt = {ECHO("trailer"), .headers = {BEARER}}, MASKED},
    {"echo-early-hint", "an echo is masked in an interim reply",
     .attempt = {ECHO("hint"), .headers = {BEARER}}, MASKED},
    {"echo-websocket", "an echo is masked in a WebSocket",
     .attempt = {ECHO("websocket"),
                 .headers = {BEARER, "Connection: Upgrade", "Upgrade: websocket"}},
     MASKED},
    {"echo-base64", "an echo is masked in the Base64 of Basic authentication",
     .attempt = {ECHO("body"), .password = KEY}, .expected = THROUGH, .shown = STARS},
    {"echo-unknown-coding", "a reply that cannot be searched for the key is withheld",
     .attempt = {ECHO("homemade"), .headers = {BEARER}}, .expected = WITHHELD, .heard = KEY,
     .shown = " 502"},
    {"echo-trace", "TRACE, which asks for an echo, is refused",
     .attempt = {ECHO("body"), .method = "TRACE", .headers = {BEARER}}, .expected = UNDIALLED,
     .shown = " 403"},
    {"echo-output", "a key that the sandbox prints is masked", .attempt = {print_file, "key"},
     .expected = THROUGH, .check_ended = output_has_stars},
    {NULL},
};
