/* The link of `keyweir run`: a microVM at the end of a TAP device. */
#include "netd/environment.h"
#include "netd/trust.h"

static struct result check_secrets_lie_outside(struct netd *netd, const char *image,
                                               struct error *err)
{
    AUTO_FREE char *root = realpath(image, NULL);

    TEXTS_FOREACH (path, root ? netd_secret_places(netd, SECRET_FROM_FILE) : NULL) {
        AUTO_FREE char *file = realpath(path, NULL);

        if (file && span_starts_with(span_of(file), span_of(root)) &&
            (file[strlen(root)] == '/' || !root[1]))
            return error_usage(
                err,
                "a secret's file, %s, lies in the image, where the guest could read it; move it",
                file);
    }
    return RESULT_OK;
}

static struct result prepare(struct netd *netd, struct error *err)
{
    struct sandbox *sandbox = &netd->first;
    struct vm_machine machine = {netd->launch->image, netd->launch->engine, sandbox->cpus,
                                 sandbox->memory_mib};
    struct vm *vm = NULL;

    if (!machine.image)
        TRY(sandbox_image_path(sandbox, &machine.image, err));
    TRY(check_secrets_lie_outside(netd, machine.image, err));
    if (!netd->command)
        texts_add(&netd->arena, &netd->command, "/bin/sh");

    struct result prepared = vm_prepare(&machine, &vm, err);

    netd->link_state = vm;
    return prepared;
}

static struct result start(struct netd *netd, const int stdio[3], struct error *err)
{
    CLEANUP(trust_free) struct trust trust = {0};
    const struct link_addresses *addresses = &netd->addresses;
    const char **env;

    TRY(trust_make(netd->config.ca_file, netd->roots, netd->authority, &trust, err));
    TRY(environment_make(netd, NULL, GUEST_CA_BUNDLE, &env, err));
    TRY(routes_set_up_gate(netd->namespace[NAMESPACE_ROUTES], addresses, err));

    const struct vm_boot boot = {
        .tap = netd->namespace[NAMESPACE_TAP],
        .stdio = {stdio[0], stdio[1], stdio[2]},
        .address = {addresses->sandbox[FAMILY_IPV4], addresses->sandbox[FAMILY_IPV6]},
        .gateway = {addresses->gateway[FAMILY_IPV4].address,
                    addresses->gateway[FAMILY_IPV6].address},
        .hostname = netd->first.name,
        .ca_bundle = buffer_span(&trust.bundle),
        .java_store = buffer_span(&trust.java_store),
        .chromium_policy = buffer_span(&trust.chromium_policy),
        .argv = netd->command,
        .env = env,
        .workdir = netd->first.workdir,
    };

    return vm_start(netd->link_state, &boot, &netd->sandbox_pid, err);
}

static void release(struct netd *netd)
{
    vm_free(netd->link_state);
}

const struct link link_vm = {"run", true, prepare, start, release};
