/* Finds the URLs that lock files name as sources, and the remotes in git's settings. The formats
 * differ, but in all of them a source is a URL that follows a known word. */
#include "parsers/package_sources.h"

#include <ctype.h>

#include "base/charset.h"
#include "base/file.h"
#include "base/table.h"
#include "parsers/program/handlers.h"
#include "parsers/program/script.h"
#include "parsers/protocol.h"

#define URL_ENDS " \t\r\n\"'`,;)]}<>\\"
#define BETWEEN " \t\"':=({"

enum {
    /* Of what is looked at around each URL, which keeps the search linear. */
    CONTEXT_MAX = 256,
    URL_MAX = 2048,
};

struct found_sources {
    struct table seen;
    size_t count;
    struct buffer *reply;
};

struct source_parts {
    struct span host;
    struct span path;
    struct span ssh_prefix;
    bool is_plain_http;
    bool is_git;
};

static void add_text(struct buffer *out, const char *name, struct span text, bool in_lower_case)
{
    size_t start = nv_begin(out, name);

    for (size_t i = 0; i < text.len; i++)
        buffer_add(
            out, span_bytes(&(char){in_lower_case ? ascii_lower(text.data[i]) : text.data[i]}, 1));
    buffer_add_string(out, "");
    nv_end(out, start);
}

/* Without a revision, `.git` and slashes at either end. */
static struct span repository_in(struct span path)
{
    path = span_first(path, length_before(path, "#?@"));
    while (span_starts_with(path, SPAN("/")))
        path = span_after(path, 1);
    while (span_ends_with(path, SPAN("/")))
        path.len--;
    path.len -= span_ends_with(path, SPAN(".git")) ? strlen(".git") : 0;
    return path;
}

static void add_source(struct found_sources *found, struct source_parts parts)
{
    CLEANUP(buffer_free) struct buffer item = {0};

    /* A name without a dot is an alias in the user's own settings for git or SSH. */
    if (!span_find(parts.host, SPAN(".")) || found->count == SOURCES_PER_FILE_MAX ||
        (parts.is_git && !repository_in(parts.path).len))
        return;
    if (span_ends_with(parts.host, SPAN(":443")) && !parts.is_plain_http)
        parts.host.len -= strlen(":443");
    add_text(&item, "host", parts.host, true);
    nv_add_number(&item, "is_plain_http", parts.is_plain_http);
    if (parts.is_git)
        add_text(&item, "repository", repository_in(parts.path), false);
    if (parts.ssh_prefix.len)
        add_text(&item, "ssh_prefix", parts.ssh_prefix, false);
    if (table_get(&found->seen, buffer_span(&item)))
        return;
    found->count++;
    nv_add_bytes(found->reply, "source", buffer_span(&item));
    found->reply->failed |=
        item.failed || result_failed(table_put(&found->seen, buffer_span(&item), found));
}

static struct span without_login(struct span authority)
{
    const char *at = authority.len ? memrchr(authority.data, '@', authority.len) : NULL;

    return span_after(authority, at ? (size_t)(at + 1 - authority.data) : 0);
}

/* As in git@example.com:acme/app.git. */
static void add_scp_address(struct found_sources *found, struct span address)
{
    size_t colon = length_before(address, ":/");

    if (colon < address.len && address.data[colon] == ':')
        add_source(found, (struct source_parts){.host = without_login(span_first(address, colon)),
                                                .path = span_after(address, colon + 1),
                                                .ssh_prefix = span_first(address, colon + 1),
                                                .is_git = true});
}

/* Yarn writes git+ssh://git@example.com:acme/app, with no port after the colon. */
static bool has_path_after_colon(struct span host)
{
    struct span port = span_after(host, length_before(host, ":") + 1);

    return port.len && !span_to_number(port, UINT16_MAX, &(uint64_t){0});
}

/* `url` starts with its scheme, such as https, git+ssh or sparse+https. */
static void add_url(struct found_sources *found, struct span url, bool is_git)
{
    struct span scheme = span_first(url, length_before(url, ":"));
    struct span rest = span_after(url, scheme.len + strlen("://"));
    struct span authority = span_first(rest, length_before(rest, "/?#"));
    struct source_parts parts = {.host = without_login(authority),
                                 .path = span_after(rest, authority.len),
                                 .is_plain_http = span_ends_with(scheme, SPAN("http"))};
    struct span bare_path = span_first(parts.path, length_before(parts.path, "#?@"));

    /* Cargo's name for its own registry, which it does not fetch from there. */
    if (span_is(url, "registry+https://github.com/rust-lang/crates.io-index"))
        return;
    if (span_ends_with(scheme, SPAN("ssh")) && has_path_after_colon(parts.host)) {
        add_scp_address(found, rest);
        return;
    }
    parts.is_git = is_git || span_starts_with(scheme, SPAN("git")) ||
                   span_ends_with(bare_path, SPAN(".git")) ||
                   span_starts_with(scheme, SPAN("registry+"));
    if (span_ends_with(scheme, SPAN("ssh"))) {
        const char *start = scheme.data + scheme.len - strlen("ssh");

        parts.is_git = true;
        parts.host = span_first(parts.host, length_before(parts.host, ":"));
        if (parts.path.len)
            parts.ssh_prefix = span_bytes(start, (size_t)(parts.path.data + 1 - start));
    } else if (!parts.is_plain_http && !span_ends_with(scheme, SPAN("https"))) {
        return;
    }
    add_source(found, parts);
}

static struct span without_trailing(struct span text, const char *characters)
{
    while (text.len && is_one_of(text.data[text.len - 1], characters))
        text.len--;
    return text;
}

/* What follows the last of the `characters`, or all. */
static struct span after_last(struct span text, const char *characters)
{
    size_t start = text.len;

    while (start && !is_one_of(text.data[start - 1], characters))
        start--;
    return span_after(text, start);
}

static bool follows_marker(struct span before, const char *const *markers)
{
    before = without_trailing(before, BETWEEN);
    TEXTS_FOREACH (marker, markers)
        if (span_ends_with(before, span_of(marker)) || (!before.len && marker[0] == '\n'))
            return true;
    return false;
}

static bool is_in_prose(struct span before)
{
    struct span line = span_trim(after_last(before, "\n"));

    return span_starts_with(line, SPAN("#")) || span_starts_with(line, SPAN(";")) ||
           span_find(line, SPAN(" #")) || span_starts_with(line, SPAN("deprecated:")) ||
           span_starts_with(line, SPAN("\"deprecated\": \""));
}

static bool introduces_source(struct span before, const char *const *markers)
{
    /* Yarn and Bun write "NAME@URL". */
    size_t name_len = span_ends_with(before, SPAN("@")) ? after_last(before, "\" \n").len : 0;

    return !is_in_prose(before) &&
           (follows_marker(before, markers) ||
            follows_marker(span_first(before, before.len - name_len), markers));
}

/* As in `repo: URL`, or with "git" before the marker: `type = "git", url = URL`, `GIT remote: URL`.
 */
static bool introduces_repository(struct span before)
{
    struct span to_marker = without_trailing(before, BETWEEN);
    struct span marker = after_last(to_marker, BETWEEN "\n");
    struct span earlier =
        without_trailing(span_first(to_marker, to_marker.len - marker.len), BETWEEN ",\r\n");

    return span_is(marker, "git") || span_is(marker, "repo") ||
           (span_is(marker, "url") && span_is(after_last(earlier, "\""), "git")) ||
           (span_is(marker, "remote") && span_ends_with(earlier, SPAN("GIT")));
}

static struct span context_before(struct span text, size_t start)
{
    return span_after(span_first(text, start), start > CONTEXT_MAX ? start - CONTEXT_MAX : 0);
}

static struct span address_at(struct span text, size_t start)
{
    struct span address = span_first(span_after(text, start), URL_MAX);

    return span_first(address, length_before(address, URL_ENDS));
}

static void find_urls(struct found_sources *found, struct span text, const char *const *markers)
{
    struct span rest = text;

    for (const char *at; (at = span_find(rest, SPAN("://")));) {
        size_t middle = (size_t)(at - text.data);
        size_t start = middle;

        while (start && middle - start < CONTEXT_MAX &&
               (isalpha((uint8_t)text.data[start - 1]) || text.data[start - 1] == '+'))
            start--;

        struct span url = address_at(text, start);
        struct span before = context_before(text, start);

        if (introduces_source(before, markers))
            add_url(found, url, introduces_repository(before));
        rest = span_after(text, start + url.len);
    }
}

static void find_scp_addresses(struct found_sources *found, struct span text,
                               const char *const *markers)
{
    struct span rest = text;

    for (const char *at; (at = span_find(rest, SPAN("git@")));) {
        size_t start = (size_t)(at - text.data);

        if (introduces_source(context_before(text, start), markers)) {
            struct span address = address_at(text, start);

            add_scp_address(found, address);
            rest = span_after(text, start + address.len);
        } else {
            rest = span_after(text, start + strlen("git@"));
        }
    }
}

static void find_remotes(struct found_sources *found, struct span text)
{
    bool is_in_remote = false;

    while (text.len) {
        struct span line = span_trim(span_split(&text, '\n'));

        if (span_starts_with(line, SPAN("[")))
            is_in_remote = span_is_nocase(span_first(line, strlen("[remote ")), "[remote ");
        if (!is_in_remote || !span_is_nocase(span_trim(span_split(&line, '=')), "url"))
            continue;

        struct span url = span_trim(line);

        url = unquoted(span_first(url, length_before(url, " \t\r;#")));
        if (span_find(url, SPAN("://")))
            add_url(found, url, true);
        else
            add_scp_address(found, url);
    }
}

struct result package_sources_handle(struct nv_reader *request, struct buffer *reply,
                                     struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    struct found_sources found = {.reply = reply};
    const char **markers = nv_texts(request, "marker", &arena);

    TRY(fd_read_all(PARSER_FD_INPUT, nv_text(request, "file"), SOURCES_FILE_SIZE_MAX, &bytes, err));

    struct span text = span_without_bom(buffer_span(&bytes));

    /* No text that is handed back may hold a NUL. */
    for (size_t i = 0; i < bytes.len; i++)
        if (!bytes.data[i])
            bytes.data[i] = ' ';
    if (markers) {
        find_urls(&found, text, markers);
        find_scp_addresses(&found, text, markers);
    } else {
        find_remotes(&found, text);
    }
    table_forget(&found.seen);
    return RESULT_OK;
}
