/* Where an image comes from: a registry's name, or a path. */
#include "base/cleanup.h"
#include "policy/files/values.h"
#include "policy/machine.h"

enum {
    IMAGE_NAME_MAX = 255
};

static const char *without(const char *text, const char *prefix)
{
    return span_starts_with(span_of(text), span_of(prefix)) ? text + strlen(prefix) : text;
}

struct result image_name_parse(const char *text, struct arena *arena, const char **name,
                               struct error *err)
{
    const char *bare = without(without(without(text, "docker://"), "docker.io/"), "library/");
    const char *last = strrchr(bare, '/') ? strrchr(bare, '/') + 1 : bare;
    size_t len =
        strspn(bare, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@[]");

    *name = arena_printf(arena, "%s%s", bare, strpbrk(last, ":@") ? "" : ":latest");
    if (!*last || bare[len] || strchr("._-:/@", bare[0]) || strstr(bare, "//") ||
        strlen(*name) > IMAGE_NAME_MAX)
        return error_usage(
            err, "'%s' is no image's name; write one as python:3.12-slim, and start a path with ./",
            text);
    return RESULT_OK;
}

struct result image_source_parse(const char *text, const char *folder, struct arena *arena,
                                 struct image_source *image, struct error *err)
{
    static const char *const transports[] = {"oci:", "oci-archive:", "docker-archive:", NULL};
    struct span place = span_of(text);

    *image = (struct image_source){.kind = IMAGE_LOCAL, .text = text, .transport = "", .tag = ""};
    TEXTS_FOREACH (transport, transports) {
        if (!span_starts_with(span_of(text), span_of(transport)))
            continue;
        place = span_of(text + strlen(transport));
        place.len = strcspn(place.data, ":");
        image->transport = transport;
        image->tag = place.data + place.len;
    }
    TRY(resolve_path(&(struct reader){.arena = arena, .folder = folder, .err = err},
                     arena_printf(arena, "%.*s", SPAN_FORMAT(place)), &image->path));
    if (*text && (*image->transport || strchr("./~", text[0]) || access(image->path, F_OK) == 0))
        return RESULT_OK;
    *image = (struct image_source){.kind = IMAGE_NAMED, .text = text};
    return image_name_parse(text, arena, &image->name, err);
}

bool image_registry_address(const char *name, struct address *address)
{
    bool has_brackets = name[0] == '[';
    struct span host =
        span_bytes(name + has_brackets, strcspn(name + has_brackets, has_brackets ? "]" : ":/"));

    return strchr(name, '/') &&
           address_parse(span_is(host, "localhost") ? SPAN("127.0.0.1") : host, address);
}

struct span image_registry_of(const char *name)
{
    struct span rest = span_of(name);
    struct span first = span_split(&rest, '/');
    bool is_host =
        span_find(first, SPAN(".")) || span_find(first, SPAN(":")) || span_is(first, "localhost");

    return rest.len && is_host ? first : SPAN("");
}
