/* Plans the sandbox's own trust stores, resolv.conf and hosts file. */
#include "supervisor/modes/wrap/system_files.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "supervisor/modes/wrap/init/plan.h"
#include "supervisor/trust.h"
#include "vm-launcher/trust_stores.h"

static void replace_files(struct buffer *plan, const char *own, struct span content,
                          const char *const *paths)
{
    wrap_plan_add_file(plan, WRAP_FILE, own, content);
    /* Links are followed here, where /run is still the host's. A missing path needs no cover. */
    TEXTS_FOREACH (path, paths) {
        AUTO_FREE char *real = realpath(path, NULL);

        if (real)
            cover_encode(plan, WRAP_SYSTEM_COVER,
                         &(struct cover){.kind = COVER_REPLACE, .path = real, .source = own});
        else
            plan->failed |= errno == ENOMEM;
    }
}

/* Replaces the path itself, even if it is a link. A VPN may point the host's resolv.conf at another
 * file during the run, even at one that the sandbox lacks. */
static void replace_name(struct buffer *plan, const char *own, struct span content,
                         const char *path)
{
    struct stat status;

    wrap_plan_add_file(plan, WRAP_FILE, own, content);
    if (lstat(path, &status) == 0)
        cover_encode(plan, WRAP_SYSTEM_COVER,
                     &(struct cover){
                         .kind = COVER_REPLACE, .path = path, .is_on_link = true, .source = own});
}

/* The system's Java key stores, and those of each Java that the command is likely to run. */
static const char **java_stores_here(struct arena *arena)
{
    const char **stores = NULL;

    TEXTS_FOREACH (store, java_stores)
        texts_add(arena, &stores, store);
    if (getenv("JAVA_HOME"))
        texts_add(arena, &stores,
                  arena_printf(arena, "%s/lib/security/cacerts", getenv("JAVA_HOME")));
    for (struct span rest = span_of(getenv("PATH")); rest.len;) {
        struct span folder = span_split(&rest, ':');
        AUTO_FREE char *java =
            realpath(arena_printf(arena, "%.*s/java", SPAN_FORMAT(folder)), NULL);

        if (java)
            texts_add(arena, &stores,
                      arena_printf(arena, "%.*s/../lib/security/cacerts",
                                   (int)(strrchr(java, '/') - java), java));
    }
    return stores;
}

struct result wrap_system_files_plan(struct supervisor *supervisor, struct buffer *plan,
                                     struct error *err)
{
    CLEANUP(trust_free) struct trust trust = {0};
    struct arena *arena = supervisor_arena(supervisor);
    struct utsname node = {0};

    uname(&node);
    TRY(trust_make(supervisor_spec(supervisor)->config->ca_file, supervisor_roots(supervisor),
                   supervisor_authority(supervisor), &trust, err));
    replace_files(plan, WRAP_BUNDLE, buffer_span(&trust.bundle), system_bundles);
    replace_files(plan, WRAP_FOLDER "/cacerts", buffer_span(&trust.java_store),
                  java_stores_here(arena));
    replace_name(
        plan, WRAP_FOLDER "/resolv.conf",
        span_of(arena_printf(
            arena, "nameserver %s\n",
            address_text(supervisor_link(supervisor)->addresses.gateway[FAMILY_IPV4].address)
                .text)),
        "/etc/resolv.conf");
    /* With the host's entries, a name would resolve to its real address, which the gate refuses. */
    replace_name(plan, WRAP_FOLDER "/hosts",
                 span_of(arena_printf(arena, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n",
                                      node.nodename)),
                 "/etc/hosts");
    TEXTS_FOREACH (path, chromium_policies)
        wrap_plan_add_file(plan, WRAP_OVERLAY_FILE, path, buffer_span(&trust.chromium_policy));
    return RESULT_OK;
}
