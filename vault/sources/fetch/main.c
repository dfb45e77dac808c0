/* keyweir-fetch: makes one HTTPS request for the supervisor. request.h has its input and output. */
#include <curl/curl.h>

#include "base/file.h"
#include "base/lockdown.h"
#include "base/nvlist.h"
#include "vault/sources/fetch/request.h"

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

static struct curl_slist *list_of(struct nv_reader *request, const char *field)
{
    struct curl_slist *list = NULL;
    const char *line;

    for (struct nv_iterator lines = nv_each(request, field); nv_next_text(&lines, &line);)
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

static CURLcode fetch(CURL *curl, struct nv_reader *request, struct buffer *reply)
{
    uint32_t mark = (uint32_t)nv_number(request, FETCH_MARK, UINT32_MAX);
    struct span body = nv_bytes(request, FETCH_BODY);
    struct span pem = nv_bytes(request, FETCH_ROOTS);
    struct curl_blob roots = {.data = (void *)pem.data, .len = pem.len, .flags = CURL_BLOB_COPY};

    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, set_mark);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, &mark);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, nv_text(request, FETCH_METHOD));
    curl_easy_setopt(curl, CURLOPT_URL, nv_text(request, FETCH_URL));
    curl_easy_setopt(curl, CURLOPT_PROXY, nv_optional_text(request, FETCH_PROXY));
    curl_easy_setopt(curl, CURLOPT_PROXYUSERPWD,
                     nv_optional_text(request, FETCH_PROXY_CREDENTIALS));
    curl_easy_setopt(curl, CURLOPT_RESOLVE, list_of(request, FETCH_ADDRESSES));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list_of(request, FETCH_HEADER));
    if (body.len) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    }
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &roots);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "keyweir/" KEYWEIR_VERSION);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    return request->failed ? CURLE_BAD_FUNCTION_ARGUMENT : curl_easy_perform(curl);
}

int main(void)
{
    struct buffer request = {0};
    struct buffer reply = {0};
    struct buffer answer = {0};
    struct error err;
    long status = 0;

    if (result_failed(lockdown_hide_memory(&err)) ||
        result_failed(fd_read_all(STDIN_FILENO, "the request", REQUEST_SIZE_MAX, &request, &err)))
        return error_report(&err);

    struct nv_reader fields = nv_read(buffer_span(&request));
    CURL *curl = curl_easy_init();
    CURLcode outcome = curl ? fetch(curl, &fields, &reply) : CURLE_FAILED_INIT;

    if (outcome == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    nv_add_number(&answer, FETCH_STATUS, (uint64_t)status);
    nv_add_bytes(&answer, FETCH_REPLY,
                 outcome == CURLE_OK ? buffer_span(&reply) : span_of(curl_easy_strerror(outcome)));

    bool has_failed =
        answer.failed || result_failed(fd_write_all(STDOUT_FILENO, buffer_span(&answer)));

    buffer_free(&request);
    buffer_free(&reply);
    buffer_free(&answer);
    _exit(has_failed ? EXIT_FAILURE : EXIT_SUCCESS);
}
