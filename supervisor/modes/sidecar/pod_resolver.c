#include "supervisor/modes/sidecar/pod_resolver.h"

#include <errno.h>
#include <netdb.h>
#include <resolv.h>

#include "base/file.h"
#include "netd/upstream/resolver_files.h"

enum {
    FILE_SIZE_MAX = 16 << 20
};

/* A missing file means what an empty one does. */
static struct result copy_file(const char *from, const char *to, struct error *err)
{
    CLEANUP(buffer_free) struct buffer content = {0};

    if (result_failed(file_read(from, FILE_SIZE_MAX, &content, err)) && errno != ENOENT)
        return RESULT_FAILED;
    return file_replace(to, buffer_span(&content), 0600, err);
}

static void add_search_list(struct buffer *out)
{
    struct __res_state resolver = {0};

    if (res_ninit(&resolver) < 0)
        return;
    for (char **domain = resolver.dnsrch; *domain; domain++)
        buffer_printf(out, "%s ", *domain);
    res_nclose(&resolver);
}

static struct result make_copies(struct identity *identity, const char *namespace,
                                 struct error *err)
{
    CLEANUP(buffer_free) struct buffer search_list = {0};

    TRY(copy_file(_PATH_RESCONF, resolver_paths.resolv_conf, err));
    TRY(copy_file(_PATH_HOSTS, resolver_paths.hosts, err));
    add_search_list(&search_list);

    json_t *kept =
        json_pack("{s:s, s:s}", "namespace", namespace, "search", buffer_text(&search_list));

    if (json_object_set_new(identity->kept, "resolver", kept) < 0)
        return error_set(err, "cannot keep the search list of " _PATH_RESCONF "; is it UTF-8?");
    return search_list.failed ? error_no_memory(err) : RESULT_OK;
}

static const char *kept_text(const struct identity *identity, const char *key)
{
    return json_string_value(json_object_get(json_object_get(identity->kept, "resolver"), key));
}

struct result pod_resolver_pin(struct identity *identity, const char *namespace,
                               const char **search_list, struct error *err)
{
    struct path folder;

    TRY(path_format(&folder, err, "%.*s", (int)(strrchr(identity->file, '/') - identity->file),
                    identity->file));
    TRY(resolver_files_use_copies(folder.text, err));
    if (!span_is(span_of(kept_text(identity, "namespace")), namespace))
        TRY(make_copies(identity, namespace, err));
    *search_list = kept_text(identity, "search");
    return RESULT_OK;
}

/* Docker's resolver queries the outside resolvers from within this namespace, so keyweir's queries
 * to it would loop back to the gate. Since version 26, Docker lists the outside resolvers in a
 * comment, and keyweir uses those. */
void pod_resolver_bypass_docker(struct spec_draft *draft)
{
    static const char comment[] = "# ExtServers: [";
    struct host_config *config = draft->config;
    CLEANUP(buffer_free) struct buffer text = {0};
    struct error ignored;

    if (config->upstream.dns_count ||
        result_failed(file_read(resolver_paths.resolv_conf, FILE_SIZE_MAX, &text, &ignored)) ||
        !strstr(buffer_text(&text), "nameserver 127.0.0.11\n"))
        return;

    const char *found = strstr(buffer_text(&text), comment);
    struct span rest = span_after(span_of(found), strlen(comment));
    struct span list = span_split(&rest, ']');

    if (!found)
        notice("Docker's own resolver cannot reach outside ones from a gated namespace; if names "
               "do not resolve, use 'network_mode: bridge' or set upstream.dns");
    config->upstream.dns_lacks_short_names = true;
    /* Entries of the form host(...) are skipped. Docker queries those from the host, which
     * works. */
    for (struct address address; list.len && config->upstream.dns_count < RESOLVERS_MAX;)
        if (address_parse(span_split(&list, ' '), &address))
            config->upstream.dns[config->upstream.dns_count++] =
                (struct endpoint){.address = address, .port = PORT_DNS};
}
