/* Looks for a named image in the stores of podman and Docker, by asking those programs. */
#include <time.h>

#include "base/child_output.h"
#include "base/paths.h"
#include "vm-launcher/store/image/image.h"

/* Both programs take this. */
#define INSPECT_FORMAT "{{.Id}} {{json .Created}}{{range .RepoDigests}} {{.}}{{end}}"

enum {
    ANSWER_TIMEOUT_MS = 30 * 1000,
    ANSWER_SIZE_MAX = 1 << 20,
    IMAGE_ID_LEN = 64,
    DIGESTS_TRIED_MAX = 3,
};

static const struct engine {
    const char *program;
    const char *says_absent;
    bool builds_on_localhost; /* it names an image that is built as NAME localhost/NAME */
} engines[] = {
    {.program = "podman", .says_absent = "image not known", .builds_on_localhost = true},
    {.program = "docker", .says_absent = "No such image"},
};

struct engine_image {
    const struct engine *engine; /* NULL if none was found */
    struct span id;
    double created;      /* in seconds since 1970 */
    struct span digests; /* each as REPOSITORY@DIGEST, with spaces between them */
};

static struct child_output ask(const char *const *argv, const char **env, struct arena *arena)
{
    struct child_output answer =
        child_capture((struct spawn){.argv = (char **)argv, .env = (char **)env}, ANSWER_TIMEOUT_MS,
                      ANSWER_SIZE_MAX, arena);

    if (answer.status == CHILD_TIMED_OUT)
        answer.errors = SPAN("no answer came");
    return answer;
}

/* Reads a JSON string in RFC 3339's form, whose zone is the builder's. Anything else gives 0. */
static double read_time(const char *text)
{
    struct tm calendar = {0};
    struct tm zone = {0};
    char *rest = text ? strptime(text, "\"%Y-%m-%dT%H:%M:%S", &calendar) : NULL;
    double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;

    return rest && strptime(rest, "%z", &zone)
               ? (double)(timegm(&calendar) - zone.tm_gmtoff) + fraction
               : 0;
}

/* Returns false if the engine does not say that it has the image. */
static bool inspect(const struct engine *engine, const char *full_name, struct image_source *source,
                    struct arena *arena, struct engine_image *found)
{
    struct child_output answer = ask((const char *[]){engine->program, "image", "inspect",
                                                      "--format", INSPECT_FORMAT, full_name, NULL},
                                     image_engine_environment(arena), arena);
    struct span line = span_split(&answer.output, '\n');
    struct span id = span_split(&line, ' ');
    double created = read_time(arena_string(arena, span_split(&line, ' ')));

    if (span_starts_with(id, SPAN("sha256:")))
        id = span_after(id, strlen("sha256:"));
    if (answer.status == EXIT_SUCCESS && id.len == IMAGE_ID_LEN) {
        *found =
            (struct engine_image){.engine = engine, .id = id, .created = created, .digests = line};
        return true;
    }
    if (!span_find(answer.errors, span_of(engine->says_absent))) {
        struct span cause = span_split(&answer.errors, '\n');

        source->engine_failure = arena_printf(arena, "%s could not be asked for %s: %.*s",
                                              engine->program, source->name, SPAN_FORMAT(cause));
    }
    return false;
}

/* Only full names are asked for. podman would take a short one for that of any registry. */
static bool find_in(const struct engine *engine, struct image_source *source, struct arena *arena,
                    struct engine_image *found)
{
    const char *name = source->name;
    struct path program;

    if (!path_find_program(engine->program, &program))
        return false;
    if (image_registry_of(name).len)
        return inspect(engine, name, source, arena, found);
    if (engine->builds_on_localhost &&
        !span_starts_with(span_of(source->text), SPAN("docker.io/")) &&
        inspect(engine, arena_printf(arena, "localhost/%s", name), source, arena, found))
        return true;
    return inspect(engine,
                   arena_printf(arena, "docker.io/%s%s", strchr(name, '/') ? "" : "library/", name),
                   source, arena, found);
}

/* Whether the name's own registry has this very image. An engine may list digests for an image that
 * it has built, so only the registry can tell. */
static bool is_in_registry(const struct engine_image *image, const char *name, struct arena *arena)
{
    const char *repository = image_repository_of(arena, name);
    size_t tried = 0;

    for (struct span rest = image->digests; rest.len && tried < DIGESTS_TRIED_MAX;) {
        const char *text = arena_string(arena, span_split(&rest, ' '));
        struct error ignored;
        const char *pinned;

        if (!text || span_starts_with(span_of(text), SPAN("localhost/")) ||
            result_failed(image_name_parse(text, arena, &pinned, &ignored)) ||
            strcmp(image_repository_of(arena, pinned), repository) != 0)
            continue;
        tried++;
        if (ask((const char *[]){"skopeo", "inspect", "--raw",
                                 arena_printf(arena, "docker://%s", pinned),
                                 image_may_use_plain_http(name) ? "--tls-verify=false" : NULL,
                                 NULL},
                image_pull_environment(name, arena), arena)
                .status == EXIT_SUCCESS)
            return true;
    }
    return false;
}

const char *image_engine_of(const char *digest)
{
    struct span rest = span_of(digest);
    struct span prefix = span_split(&rest, ':');

    for (size_t i = 0; i < COUNT_OF(engines); i++)
        if (span_is(prefix, engines[i].program))
            return engines[i].program;
    return NULL;
}

void image_locate(struct image_source *source, struct arena *arena)
{
    struct engine_image newest = {0};

    if (source->kind != IMAGE_NAMED || strchr(source->name, '@') ||
        span_starts_with(span_of(source->text), SPAN("docker://")))
        return;

    const char *stored = image_stored_digest(source->name, arena);

    source->engine = image_engine_of(stored);
    if (stored && !source->engine) /* it was pulled or imported */
        return;
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        const char *earlier_failure = source->engine_failure;
        struct engine_image found;

        if (find_in(&engines[i], source, arena, &found)) {
            if (!newest.engine || found.created > newest.created)
                newest = found;
        } else if (source->engine == engines[i].program &&
                   source->engine_failure != earlier_failure) {
            return; /* the copy stays, since the other engine's image may be an older one */
        }
    }
    if (!newest.engine || (!stored && is_in_registry(&newest, source->name, arena)))
        return;
    source->engine = newest.engine->program;
    source->engine_digest = arena_printf(arena, "%s:%.*s", source->engine, SPAN_FORMAT(newest.id));
}
