/* A file of settings that a sandbox wrote. It comes back unchanged unless keys are reported, bytes
 * are only ever left out, and no text around a password keeps that password in the file.
 *
 * The first byte chooses the format. The password is put in the place of the first '~'. */
#include "parsers/redactor.h"
#include "tests/fuzz/rig/parser.h"

#define PASSWORD "q7Zp2Lx9Vb4Nm8Kc"

static struct span redact(struct redactor *redactor, enum settings_format format,
                          struct buffer *text)
{
    struct redacted_file redacted;
    struct error err;

    require_ok(
        redactor_clean_settings(redactor, "settings", format, buffer_span(text), &redacted, &err));
    /* The last line gets a line break if it had none. */
    if (format != FORMAT_XML && text->len && !span_ends_with(buffer_span(text), SPAN("\n")))
        buffer_add(text, SPAN("\n"));
    require(redacted.had_keys || span_equal(redacted.text, buffer_span(text)));
    require(is_subsequence(redacted.text, buffer_span(text)));
    return redacted.text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(redactor_close)
    struct redactor redactor = {.command_env = (const char *[]){"NPM_TOKEN=placeholder", NULL}};
    CLEANUP(buffer_free) struct buffer text = {0};
    struct cursor in = cursor_over(span_bytes(data, size));
    enum settings_format format = cursor_u8(&in) % (FORMAT_XML + 1);

    parser_answer_by(settings_handle);
    buffer_add(&text, in.rest);
    redact(&redactor, format, &text);
    /* libFuzzer learns the password from comparisons, and may write it anywhere. */
    if (is_subsequence(SPAN(PASSWORD), in.rest))
        return 0;
    text.len = 0;
    buffer_add(&text, span_split(&in.rest, '~'));
    buffer_add(&text, format == FORMAT_XML ? SPAN("<password>" PASSWORD "</password>")
                                           : SPAN("\npassword = " PASSWORD "\n"));
    buffer_add(&text, in.rest);
    require(!span_find(redact(&redactor, format, &text), SPAN(PASSWORD)));
    return 0;
}
