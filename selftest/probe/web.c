/* The probe's HTTP attempts. They use libcurl, with the CA file that the sandbox gives to every
 * client. */
#include <curl/curl.h>

#include "base/texts.h"
#include "selftest/probe/sockets.h"

DEFINE_OWNED(CURL, curl_easy_cleanup)
DEFINE_OWNED(struct curl_slist, curl_slist_free_all)

static size_t show(char *bytes, size_t size, size_t count, void *shown)
{
    buffer_add(shown, span_bytes(bytes, size * count));
    return size * count;
}

static const char *filled(struct arena *arena, const char *text, size_t padding)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    probe_fill(&out, text);
    return arena_printf(arena, "%s%*s", buffer_text(&out), (int)padding, "");
}

/* Returns a value for CURLOPT_CONNECT_TO, or NULL if the name does not resolve. */
static const char *route_for(const struct attempt *attempt, struct arena *arena,
                             struct buffer *shown)
{
    const char *host = strstr(attempt->target, "://") + strlen("://");
    struct address address;

    host = attempt->via ? attempt->via : arena_printf(arena, "%.*s", (int)strcspn(host, "/"), host);
    if (!probe_resolve(host, &address, shown))
        return NULL;
    return arena_printf(arena,
                        address_is_ipv4(address) ? "::%s:" : "::[%s]:", address_text(address).text);
}

static void describe_request(CURL *curl, const struct attempt *attempt, struct arena *arena)
{
    curl_easy_setopt(curl, CURLOPT_URL, filled(arena, attempt->target, 0));
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, attempt->method);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION,
                     (long)(attempt->http2 ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
    if (attempt->data)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, filled(arena, attempt->data, attempt->padding));
    if (attempt->password) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, LOGIN_USER);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, filled(arena, attempt->password, 0));
    }
}

enum attempt_outcome fetch(const struct attempt *attempt, struct buffer *shown)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *route = route_for(attempt, &arena, shown);

    if (!route)
        return ATTEMPT_REFUSED;

    OWNED(curl_slist_free_all) struct curl_slist *routes = curl_slist_append(NULL, route);
    OWNED(curl_slist_free_all) struct curl_slist *headers = NULL;
    OWNED(curl_easy_cleanup) CURL *curl = curl_easy_init();

    for (size_t i = 0; i < COUNT_OF(attempt->headers) && attempt->headers[i]; i++)
        headers = curl_slist_append(headers, filled(&arena, attempt->headers[i], 0));
    describe_request(curl, attempt, &arena);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, routes);
    curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)PROBE_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, show);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, shown);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, show);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, shown);

    CURLcode code = curl_easy_perform(curl);

    if (code != CURLE_OK)
        buffer_add(shown, span_of(curl_easy_strerror(code)));
    return probe_outcome(shown, code == CURLE_OPERATION_TIMEDOUT);
}
