#include "vm-launcher/guest/runtime/container_trust.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "vm-launcher/guest/runtime/json_parts.h"
#include "vm-launcher/guest/runtime/runtime.h"
#include "vm-launcher/protocol.h"
#include "vm-launcher/trust_stores.h"

#define BUNDLE_NAME "ca-certificates.crt"
#define BUNDLE RUNTIME_TRUST "/" BUNDLE_NAME
#define JAVA_OPTION "-Djavax.net.ssl.trustStore=" RUNTIME_TRUST "/cacerts"
#define PEM_START "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

enum {
    OUR_STORE_SIZE_MAX = 32 << 20,
    THEIR_FILE_SIZE_MAX = 4 << 20,
};

struct container {
    struct arena *arena;
    const char *bundle;
    struct span config;
    struct span env;
};

/* Returns the variable's last NAME=VALUE as JSON, or an empty span. */
static struct span find_variable(struct span env, const char *name)
{
    struct span found = SPAN("");

    for (struct span item; (item = json_next_item(&env)).len;) {
        struct span rest = span_after(item, 1);

        if (span_is(span_split(&rest, '='), name))
            found = item;
    }
    return found;
}

/* Opens a path as the container will see it, in its root or in one of its volumes. */
static int open_inside(const struct container *container, const char *path)
{
    struct arena *arena = container->arena;
    struct span mounts = json_member(container->config, "mounts");
    const char *top =
        json_decode_string(json_member(json_member(container->config, "root"), "path"), arena);
    const char *below = path;
    const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;

    for (struct span mount; (mount = json_next_item(&mounts)).len;) {
        const char *source = json_decode_string(json_member(mount, "source"), arena);
        const char *rest =
            path_within(path, json_decode_string(json_member(mount, "destination"), arena));

        if (rest && *source == '/') {
            top = source;
            below = rest;
        }
    }
    if (!*below)
        return open(top, flags);

    AUTO_CLOSE int folder =
        open(*top == '/' ? top : arena_printf(arena, "%s/%s", container->bundle, top),
             O_PATH | O_CLOEXEC);
    const struct open_how how = {.flags = flags, .resolve = RESOLVE_IN_ROOT};

    return (int)syscall(SYS_openat2, folder, below, &how, sizeof how);
}

static bool read_inside(const struct container *container, const char *path, struct buffer *out)
{
    AUTO_CLOSE int fd = *path == '/' ? open_inside(container, path) : -1;
    struct error ignored;
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           !result_failed(fd_read_all(fd, path, THEIR_FILE_SIZE_MAX, out, &ignored));
}

/* Leaves out those that the bundle has, since every client parses all of it at each start. */
static bool add_certificates(const struct container *container, const char *path,
                             struct buffer *bundle)
{
    CLEANUP(buffer_free) struct buffer file = {0};

    if (!read_inside(container, path, &file))
        return false;

    struct span rest = buffer_span(&file);

    for (const char *start, *end; (start = span_find(rest, SPAN(PEM_START)));) {
        rest = span_after(rest, (size_t)(start - rest.data));
        if (!(end = span_find(rest, SPAN(PEM_END))))
            break;

        struct span certificate = span_first(rest, (size_t)(end - start) + strlen(PEM_END));

        if (!span_find(buffer_span(bundle), certificate))
            buffer_printf(bundle, "%.*s\n", SPAN_FORMAT(certificate));
        rest = span_after(rest, certificate.len);
    }
    return true;
}

/* The container keeps trusting what its own store and its own variables name. */
static struct result make_bundle(const struct container *container, struct buffer *bundle,
                                 struct error *err)
{
    TRY(file_read(GUEST_CA_BUNDLE, OUR_STORE_SIZE_MAX, bundle, err));
    buffer_add(bundle, SPAN("\n"));
    TEXTS_FOREACH (path, system_bundles)
        if (add_certificates(container, path, bundle))
            break;
    TEXTS_FOREACH (name, trust_variables) {
        const char *variable =
            json_decode_string(find_variable(container->env, name), container->arena);

        if (*variable)
            add_certificates(container, variable + strlen(name) + 1, bundle);
    }
    return RESULT_OK;
}

static struct result put(int folder, const char *name, const struct buffer *content,
                         struct error *err)
{
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    if (content->failed)
        return error_no_memory(err);
    if (fd < 0 || fchmod(fd, 0644) < 0 || result_failed(fd_write_all(fd, buffer_span(content))))
        return error_errno(err, "cannot write %s", name);
    return RESULT_OK;
}

static struct result put_files(const struct container *container, const char *path,
                               struct error *err)
{
    CLEANUP(buffer_free) struct buffer bundle = {0};
    CLEANUP(buffer_free) struct buffer apt = {0};
    CLEANUP(buffer_free) struct buffer wget = {0};
    CLEANUP(buffer_free) struct buffer java = {0};

    mkdir(path, 0755);

    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || fchmod(folder, 0755) < 0)
        return error_errno(err, "cannot make %s", path);
    TRY(make_bundle(container, &bundle, err));
    TRY(put(folder, BUNDLE_NAME, &bundle, err));
    /* These two use GnuTLS, which has no variable for a bundle. */
    buffer_add(&apt, SPAN("Acquire::https::CaInfo \"" BUNDLE "\";\n"));
    TRY(put(folder, "apt.conf", &apt, err));
    read_inside(container, "/etc/wgetrc", &wget);
    buffer_add(&wget, SPAN("\nca_certificate = " BUNDLE "\n"));
    TRY(put(folder, "wgetrc", &wget, err));
    if (!find_variable(container->env, "JAVA_HOME").len)
        return RESULT_OK;
    TRY(file_read(RUNTIME_JAVA_STORE, OUR_STORE_SIZE_MAX, &java, err));
    return put(folder, "cacerts", &java, err);
}

/* The container's own options come last, and so win. */
static void add_java_options(struct span env, struct buffer *out)
{
    struct span own = find_variable(env, "JAVA_TOOL_OPTIONS");

    span_split(&own, '=');
    if (span_starts_with(own, SPAN(JAVA_OPTION)))
        buffer_printf(out, ",\"JAVA_TOOL_OPTIONS=%.*s", SPAN_FORMAT(own));
    else if (own.len)
        buffer_printf(out, ",\"JAVA_TOOL_OPTIONS=" JAVA_OPTION " %.*s", SPAN_FORMAT(own));
    else
        buffer_add(out, SPAN(",\"JAVA_TOOL_OPTIONS=" JAVA_OPTION "\""));
}

struct result container_trust_add_to_process(struct span process, struct buffer *out,
                                             struct error *err)
{
    CLEANUP(buffer_free) struct buffer env = {0};
    struct span old = json_member(process, "env");
    bool has_java = find_variable(old, "JAVA_HOME").len;

    TEXTS_FOREACH (name, trust_variables)
        buffer_printf(&env, "%c\"%s=" BUNDLE "\"", env.len ? ',' : '[', name);
    if (!find_variable(old, "APT_CONFIG").len)
        buffer_add(&env, SPAN(",\"APT_CONFIG=" RUNTIME_TRUST "/apt.conf\""));
    if (!find_variable(old, "SYSTEM_WGETRC").len)
        buffer_add(&env, SPAN(",\"SYSTEM_WGETRC=" RUNTIME_TRUST "/wgetrc\""));
    if (has_java)
        add_java_options(old, &env);
    for (struct span item; (item = json_next_item(&old)).len;) {
        struct span value = span_after(item, 1);
        struct span name = span_split(&value, '=');

        if (!texts_contain(trust_variables, name) &&
            !(has_java && span_is(name, "JAVA_TOOL_OPTIONS")))
            buffer_printf(&env, ",%.*s", SPAN_FORMAT(item));
    }
    buffer_add(&env, SPAN("]"));
    if (env.failed)
        return error_no_memory(err);
    if (!json_add_with_member(out, process, "env", buffer_span(&env)))
        return error_set(err, "its engine has described no process");
    return RESULT_OK;
}

/* Ours comes last, after the mount of /dev. */
static void add_mounts(const struct container *container, const char *source, struct buffer *out)
{
    struct span old = json_member(container->config, "mounts");

    buffer_add(out, SPAN("["));
    for (struct span mount; (mount = json_next_item(&old)).len;)
        if (!span_is(json_member(mount, "destination"), "\"" RUNTIME_TRUST "\""))
            buffer_printf(out, "%.*s,", SPAN_FORMAT(mount));
    buffer_add(out, SPAN("{\"destination\":\"" RUNTIME_TRUST "\",\"type\":\"bind\","
                         "\"options\":[\"rbind\",\"ro\"],\"source\":\""));
    json_add_escaped(out, source);
    buffer_add(out, SPAN("\"}]"));
}

struct result container_trust_add_to_config(const char *bundle, struct span config,
                                            struct buffer *out, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer process = {0};
    CLEANUP(buffer_free) struct buffer mounts = {0};
    CLEANUP(buffer_free) struct buffer with_process = {0};
    const char *folder = arena_printf(&arena, "%s/keyweir-trust", bundle);
    const struct container container = {.arena = &arena,
                                        .bundle = bundle,
                                        .config = config,
                                        .env = json_member(json_member(config, "process"), "env")};

    TRY(container_trust_add_to_process(json_member(config, "process"), &process, err));
    TRY(put_files(&container, folder, err));
    add_mounts(&container, folder, &mounts);
    json_add_with_member(&with_process, config, "process", buffer_span(&process));
    json_add_with_member(out, buffer_span(&with_process), "mounts", buffer_span(&mounts));
    return arena.failed || process.failed || mounts.failed || with_process.failed
               ? error_no_memory(err)
               : RESULT_OK;
}
