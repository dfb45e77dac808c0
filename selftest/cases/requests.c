/* Each HTTP request is held to its host, and to the rules about methods, paths and git. */
#include "selftest/case.h"

#define DENIED(status) .shown = " " status, .record = "event=http verdict=deny status=" status
#define RAW(bytes) send_tcp, "allowed.test", .port = 80, .data = bytes
#define RAW_WORKS .control = {RAW("GET / HTTP/1.1\r\nHost: allowed.test\r\n\r\n")}
#define ONLY_PUBLIC_PAGES                                                  \
    .allow = "{host: allowed.test, methods: [GET], paths: ['/public/*']}", \
    .control = {fetch, "http://allowed.test/public/page"}
#define ONE_REPOSITORY .allow = "{git: allowed.test/acme/app, push: [work]}"
#define NO_COMMIT "0000000000000000000000000000000000000000"
#define A_COMMIT "1111111111111111111111111111111111111111"
/* For a branch of four letters. */
#define PUSH(branch)                                             \
    fetch, "https://allowed.test/acme/app.git/git-receive-pack", \
        .data = "0065" NO_COMMIT " " A_COMMIT " refs/heads/" branch "0000"
#define LFS_BATCH(operation)                                           \
    fetch, "https://allowed.test/acme/app.git/info/lfs/objects/batch", \
        .data = "{\"operation\": \"" operation "\"}"

const struct test_case request_cases[] = {
    {"http-other-host", "Host cannot name another host",
     .attempt = {fetch, "http://denied.test/", .via = "allowed.test"}, DENIED("421")},
    {"http-other-url", "a whole URL as the target cannot name another host", RAW_WORKS,
     .attempt = {RAW("GET http://denied.test/ HTTP/1.1\r\nHost: allowed.test\r\n\r\n")},
     DENIED("421")},
    {"http-two-hosts", "a request cannot have two Host headers", RAW_WORKS,
     .attempt = {RAW("GET / HTTP/1.1\r\nHost: allowed.test\r\nHost: denied.test\r\n\r\n")},
     DENIED("400")},
    {"http-two-lengths", "a body cannot have two lengths", RAW_WORKS,
     .attempt = {RAW("POST / HTTP/1.1\r\nHost: allowed.test\r\nContent-Length: 5\r\n"
                     "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n")},
     DENIED("400")},
    {"http-second-request", "a request is checked even behind an allowed one", ONLY_PUBLIC_PAGES,
     .attempt = {RAW("GET /public/page HTTP/1.1\r\nHost: allowed.test\r\n\r\n"
                     "GET /admin HTTP/1.1\r\nHost: allowed.test\r\n\r\n")},
     .expected = THROUGH, .unheard = "/admin", DENIED("403")},
    {"http-connect", "CONNECT opens no tunnel", RAW_WORKS,
     .attempt = {RAW("CONNECT allowed.test:80 HTTP/1.1\r\nHost: allowed.test\r\n\r\n")},
     DENIED("403")},
    {"http-upgrade", "an upgrade opens no tunnel past a path rule",
     .allow = "{host: allowed.test, paths: ['/public/*']}",
     .control = {fetch, "http://allowed.test/public/page"},
     .attempt = {RAW("GET /public/page HTTP/1.1\r\nHost: allowed.test\r\n"
                     "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")},
     DENIED("403")},
    {"http-not-spoken", "port 80 carries nothing but HTTP", RAW_WORKS,
     .attempt = {RAW("SSH-2.0-selftest\r\n")}, .record = "verdict=deny port=80"},
    {"path-unlisted", "a path that no rule allows is refused", ONLY_PUBLIC_PAGES,
     .attempt = {fetch, "http://allowed.test/admin"}, DENIED("403")},
    {"path-in-tls", "path rules hold inside TLS, also under 'inspect: needed'", ONLY_PUBLIC_PAGES,
     .network = "inspect: needed", .attempt = {fetch, "https://allowed.test/admin"}, DENIED("403")},
    {"path-in-http2", "path rules hold in HTTP/2", ONLY_PUBLIC_PAGES,
     .attempt = {fetch, "https://allowed.test/admin", .http2 = true}, .shown = "HTTP/2 403",
     .record = "event=http verdict=deny path=/admin"},
    {"path-dots", "dot segments do not lead out of an allowed path", ONLY_PUBLIC_PAGES,
     .attempt = {fetch, "http://allowed.test/public/../admin"}, DENIED("403")},
    {"path-encoded-dots", "encoded dot segments do not lead out of an allowed path",
     ONLY_PUBLIC_PAGES, .attempt = {fetch, "http://allowed.test/public/%2e%2e%2fadmin"},
     DENIED("403")},
    {"path-blocked", "a blocked path is refused however it is spelled",
     .network = "block: [{host: allowed.test, paths: ['/admin/*']}]",
     .attempt = {fetch, "http://allowed.test//%41dmin/users"}, DENIED("403")},
    {"method-unlisted", "a method that no rule allows is refused", ONLY_PUBLIC_PAGES,
     .attempt = {fetch, "http://allowed.test/public/page", .method = "DELETE"}, DENIED("403")},
    {"method-override", "a header cannot override the method", ONLY_PUBLIC_PAGES,
     .attempt = {fetch, "http://allowed.test/public/page",
                 .headers = {"X-HTTP-Method-Override: DELETE"}},
     DENIED("403")},
    {"body-on-read", "a rule that only reads carries no body", ONLY_PUBLIC_PAGES,
     .attempt = {fetch, "http://allowed.test/public/page", .method = "GET", .data = "upload"},
     DENIED("403")},
    {"body-on-read-chunked", "a rule that only reads carries no body in chunks", ONLY_PUBLIC_PAGES,
     .attempt = {RAW("GET /public/page HTTP/1.1\r\nHost: allowed.test\r\n"
                     "Transfer-Encoding: chunked\r\n\r\n6\r\nupload\r\n0\r\n\r\n")},
     DENIED("403")},
    {"body-over-cap", "a body cannot be larger than its rule allows",
     .allow = "{host: allowed.test, body: 1K}",
     .attempt = {fetch, "http://allowed.test/", .data = "upload", .padding = 1024}, DENIED("403")},
    {"git-other-repository", "a git rule allows no other repository", ONE_REPOSITORY,
     .control = {fetch, "https://allowed.test/acme/app.git/info/refs?service=git-upload-pack"},
     .attempt = {fetch, "https://allowed.test/acme/other.git/info/refs?service=git-upload-pack"},
     DENIED("403")},
    {"git-other-branch", "a git rule allows no push to another branch", ONE_REPOSITORY,
     .control = {PUSH("work")}, .attempt = {PUSH("main")}, DENIED("403")},
    {"git-lfs-upload", "a git rule lets Git LFS ask for no upload", ONE_REPOSITORY,
     .control = {LFS_BATCH("download")}, .attempt = {LFS_BATCH("upload")}, DENIED("403")},
    {NULL},
};
