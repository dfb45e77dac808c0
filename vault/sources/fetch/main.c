/* keyweir-fetch: makes one HTTPS request of keyweir's own. netd starts it.
 *
 * On standard input, its sockets' mark in 4 bytes; then as strings with their NULs: method, URL,
 * proxy, the proxy's credentials, the addresses to use in the form of curl's --resolve, header
 * lines, body; then the trusted roots. On standard output: the status in three digits, then the
 * body. Status 000 has a reason instead.
 */
#include <curl/curl.h>
#include <stdio.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/lockdown.h"

enum {
    REQUEST_SIZE_MAX = 32 << 20,
    REPLY_SIZE_MAX = 48 << 10
};

static size_t keep_reply(char *bytes, size_t one, size_t len, void *context)
{
    struct buffer *reply = context;

    (void)one;
    buffer_add(reply, span_bytes(bytes, len));
    return reply->failed || reply->len > REPLY_SIZE_MAX ? 0 : len;
}

static struct curl_slist *list_of(char *lines)
{
    struct curl_slist *list = NULL;

    for (const char *line; (line = strsep(&lines, "\n"));)
        if (*line)
            list = curl_slist_append(list, line);
    return list;
}

static int set_mark(void *mark, curl_socket_t fd, curlsocktype purpose)
{
    (void)purpose;
    return *(uint32_t *)mark && setsockopt(fd, SOL_SOCKET, SO_MARK, mark, sizeof(uint32_t)) < 0
               ? CURL_SOCKOPT_ERROR
               : CURL_SOCKOPT_OK;
}

static CURLcode fetch(CURL *curl, struct cursor in, struct buffer *reply)
{
    static const CURLoption strings[] = {CURLOPT_CUSTOMREQUEST, CURLOPT_URL, CURLOPT_PROXY,
                                         CURLOPT_PROXYUSERPWD};
    uint32_t mark = cursor_u32(&in);

    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, set_mark);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, &mark);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        const char *text = cursor_string(&in);

        if (*text)
            curl_easy_setopt(curl, strings[i], text);
    }
    curl_easy_setopt(curl, CURLOPT_RESOLVE, list_of((char *)cursor_string(&in)));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list_of((char *)cursor_string(&in)));

    const char *body = cursor_string(&in);
    struct curl_blob roots = {
        .data = (void *)in.rest.data, .len = in.rest.len, .flags = CURL_BLOB_COPY};

    if (*body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &roots);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "keyweir/" KEYWEIR_VERSION);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    return curl_easy_perform(curl);
}

int main(void)
{
    struct buffer request = {0};
    struct buffer reply = {0};
    struct error err;
    long status = 0;

    if (result_failed(lockdown_hide_memory(&err)) ||
        result_failed(fd_read_all(STDIN_FILENO, "the request", REQUEST_SIZE_MAX, &request, &err)))
        return error_report(&err);

    CURL *curl = curl_easy_init();
    CURLcode outcome =
        curl ? fetch(curl, cursor_over(buffer_span(&request)), &reply) : CURLE_FAILED_INIT;

    if (outcome == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    printf("%03ld%s", status,
           outcome == CURLE_OK ? buffer_text(&reply) : curl_easy_strerror(outcome));
    buffer_free(&request);
    buffer_free(&reply);
    _exit(fflush(stdout) != 0);
}
