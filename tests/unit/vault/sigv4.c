/* AWS's own test vectors (awslabs/aws-c-auth, Apache-2.0), if they lie beside the repository. */
#include <glob.h>

#include "base/file.h"
#include "base/paths.h"
#include "tests/unit/unit.h"
#include "vault/sigv4.h"

#define VECTORS "../shared/data/sigv4/*/header-signed-request.txt"

enum {
    HEADERS_MAX = 16
};

static struct span last_line_of(const char *signed_request, struct buffer *bytes)
{
    struct path path;
    struct error err;

    assert_ok(path_format(&path, &err, "%.*s/header-canonical-request.txt",
                          (int)(strrchr(signed_request, '/') - signed_request), signed_request));
    assert_ok(file_read(path.text, 1 << 20, bytes, &err));
    return span_of(strrchr(buffer_text(bytes), '\n') + 1);
}

static void check_vector(const char *path, const struct lease *key_id,
                         const struct lease *secret_key)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(buffer_free) struct buffer canonical = {0};
    CLEANUP(buffer_free) struct buffer actual = {0};
    struct sigv4_header headers[HEADERS_MAX];
    struct sigv4_request request = {.path_as_is = strstr(path, "unnormalized"),
                                    .headers = headers,
                                    .payload_hash = last_line_of(path, &canonical),
                                    .time = SPAN("20150830T123600Z"),
                                    .region = SPAN("us-east-1"),
                                    .service = SPAN("service")};
    struct span expected = SPAN("");
    struct error err;

    assert_ok(file_read(path, 1 << 20, &bytes, &err));

    struct span rest = buffer_span(&bytes);
    struct span line = span_split(&rest, '\n');

    request.method = span_split(&line, ' ');
    request.target = span_first(line, line.len - strlen(" HTTP/1.1"));
    while ((line = span_split(&rest, '\n')).len && request.header_count < HEADERS_MAX) {
        struct span name = span_split(&line, ':');

        if (span_is(name, "Authorization"))
            expected = line;
        else if (!span_is(name, "X-Amz-Security-Token") || !strstr(path, "header-after"))
            headers[request.header_count++] = (struct sigv4_header){.name = name, .value = line};
    }
    sigv4_sign(&request, key_id, secret_key, &actual);
    if (!span_equal(buffer_span(&actual), expected))
        fail_msg("%s: %s", path, buffer_text(&actual));
}

TEST(signatures_are_those_that_aws_publishes)
{
    CLEANUP(leases_free) struct leases leases = {0};
    struct lease *key_id;
    struct lease *secret_key;
    struct error err;
    glob_t found;

    if (glob(VECTORS, 0, NULL, &found) != 0) {
        print_message("skipped: there are no test vectors at " VECTORS "\n");
        skip();
    }
    assert_ok(leases_put(&leases, "id", "-", SPAN("AKIDEXAMPLE"), &key_id, &err));
    assert_ok(leases_put(&leases, "key", "-", SPAN("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"),
                         &secret_key, &err));
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!strstr(found.gl_pathv[i], "multiline")) /* the gate refuses folded headers */
            check_vector(found.gl_pathv[i], key_id, secret_key);
    print_message("%zu vectors, of which the one with a folded header does not apply\n",
                  found.gl_pathc);
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(signatures_are_those_that_aws_publishes)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
