/* Reads the keys that shape a sandbox's machine. */
#include "base/cleanup.h"
#include "policy/files/sections.h"

enum {
    MIB = 1 << 20,
    MEMORY_MIB_DEFAULT = 512,
    SIZE_MIB_MIN = 64,
    SIZE_MIB_MAX = 1 << 20,
    BYTE_RATE_MIN = 128 << 10,
    CPUS_MAX = 64,
};

static struct result read_capacity(struct reader *reader, const struct node *node, uint64_t *size)
{
    TRY(read_size(reader, node, MIB, size));
    if (node_is_set(node) && (*size / MIB < SIZE_MIB_MIN || *size / MIB > SIZE_MIB_MAX))
        return node_error(node, reader->err, "'%s' must be from 64M to 1T", node->key->text);
    *size -= *size % MIB;
    return RESULT_OK;
}

static struct result read_byte_rate(struct reader *reader, const struct node *node, uint64_t *rate)
{
    const char *text = NULL;

    TRY(read_text(reader, node, &text));
    if (!text)
        return RESULT_OK;

    struct span period = span_of(text);
    struct node amount = *node;

    amount.text = arena_printf(reader->arena, "%.*s", (int)span_split(&period, '/').len, text);
    if (result_failed(read_size(reader, &amount, 1, rate)) || *rate < BYTE_RATE_MIN ||
        *rate > 8ULL << 30 || !span_is_nocase(span_trim(period), "s"))
        return node_error(node, reader->err, "'%s' must be bytes a second, from 128K/s to 8G/s",
                          node->key->text);
    return RESULT_OK;
}

/* Takes a port off the end, with the colon before it. */
static bool take_last_port(struct span *rest, uint16_t *port)
{
    const char *colon = rest->len ? memrchr(rest->data, ':', rest->len) : NULL;
    size_t before = colon ? (size_t)(colon - rest->data) : 0;
    uint64_t number = 0;
    bool is_port = span_to_number(span_after(*rest, before + (colon != NULL)), UINT16_MAX, &number);

    rest->len = before;
    *port = (uint16_t)number;
    return is_port && number;
}

static struct result read_port(struct reader *reader, const struct node *item,
                               struct port_forward *port)
{
    *port = (struct port_forward){.node = item, .text = ""};
    TRY(read_text(reader, item, &port->text));
    TRY(refuse_variable_reference(reader, item));

    struct span rest = lowered(reader, span_of(port->text));

    rest.len -= span_ends_with(rest, SPAN("/tcp")) ? strlen("/tcp") : 0;

    bool is_valid = take_last_port(&rest, &port->guest_port);

    port->host.port = port->guest_port;
    is_valid &= !rest.len || take_last_port(&rest, &port->host.port);
    if (span_starts_with(rest, SPAN("[")) && span_ends_with(rest, SPAN("]")))
        rest = span_bytes(rest.data + 1, rest.len - 2);
    if (!is_valid ||
        !address_parse(rest.len && !span_is(rest, "localhost") ? rest : SPAN("127.0.0.1"),
                       &port->host.address))
        return node_error(item, reader->err,
                          "write a port as \"8080:80\" (the host's, then the guest's) or as "
                          "\"ADDRESS:8080:80\"; only TCP is forwarded");
    return RESULT_OK;
}

struct result port_forward_parse(const char *text, struct arena *arena, struct port_forward *port,
                                 struct error *err)
{
    struct node *node = arena_alloc(arena, sizeof *node);

    if (!node)
        return error_no_memory(err);
    *node = (struct node){.kind = NODE_TEXT, .text = text};
    return read_port(&(struct reader){.arena = arena, .err = err}, node, port);
}

static struct result read_ports(struct reader *reader, const struct node *ports,
                                struct machine_spec *machine)
{
    machine->ports = arena_alloc(reader->arena, PORTS_MAX * sizeof *machine->ports);
    if (!machine->ports)
        return error_no_memory(reader->err);
    ITEMS_FOREACH (item, ports) {
        if (machine->port_count == PORTS_MAX)
            return node_error(item, reader->err, "a sandbox has at most %d ports", PORTS_MAX);
        TRY(read_port(reader, item, &machine->ports[machine->port_count++]));
    }
    return RESULT_OK;
}

struct result read_port_option(struct reader *reader, const struct node *item,
                               struct machine_spec *machine)
{
    struct port_forward port;
    size_t at = 0;

    TRY(read_port(reader, item, &port));
    while (at < machine->port_count &&
           !(machine->ports[at].node->file && machine->ports[at].host.port == port.host.port))
        at++;
    if (at == PORTS_MAX)
        return node_error(item, reader->err, "a sandbox has at most %d ports", PORTS_MAX);
    machine->ports[at] = port;
    machine->port_count += at == machine->port_count;
    return RESULT_OK;
}

struct result read_size_and_user(struct reader *reader, const struct node *map,
                                 struct machine_spec *machine)
{
    uint64_t memory = (uint64_t)machine->memory_mib * MIB;

    TRY(read_count(reader, node_get(map, "cpus"), CPUS_MAX, &machine->cpus));
    TRY(read_capacity(reader, node_get(map, "memory"), &memory));
    machine->memory_mib = (unsigned)(memory / MIB);
    TRY(refuse_variable_reference(reader, node_get(map, "user")));
    TRY(refuse_variable_reference(reader, node_get(map, "workdir")));
    TRY(read_text(reader, node_get(map, "user"), &machine->user));
    TRY(read_text(reader, node_get(map, "workdir"), &machine->workdir));
    if (machine->workdir && machine->workdir[0] != '/')
        return node_error(node_get(map, "workdir"), reader->err, "'workdir' must start with '/'");
    return RESULT_OK;
}

static struct result read_quotas(struct reader *reader, const struct node *node,
                                 struct machine_spec *machine)
{
    const struct node *idle = node_get(node, "idle_timeout");

    TRY(read_capacity(reader, node_get(node, "disk"), &machine->disk_size));
    TRY(read_byte_rate(reader, node_get(node, "disk_rate"), &machine->disk_rate));
    TRY(read_byte_rate(reader, node_get(node, "network_rate"), &machine->network_rate));
    TRY(read_seconds(reader, node_get(node, "timeout"), &machine->timeout_s));
    if (idle && idle->kind == NODE_TEXT && strcasecmp(idle->text, "never") == 0)
        machine->idle_timeout_s = IDLE_TIMEOUT_NEVER;
    else if (result_failed(read_seconds(reader, idle, &machine->idle_timeout_s)))
        return node_error(idle, reader->err,
                          "'idle_timeout' must be a time such as 15m or 2h, or 'never'");
    return RESULT_OK;
}

struct result read_machine(struct reader *reader, const struct node *node,
                           struct machine_spec *machine)
{
    const char *image = NULL;

    TRY(read_text(reader, node_get(node, "image"), &image));
    TRY(refuse_variable_reference(reader, node_get(node, "image")));
    if (image)
        TRY(node_locate_error(
            node_get(node, "image"),
            image_source_parse(image, reader->folder, reader->arena, &machine->image, reader->err),
            reader->err));
    machine->image.node = node_get(node, "image");
    TRY(read_flag(reader, node_get(node, "persist"), &machine->persist));
    machine->cpus = 1;
    machine->memory_mib = MEMORY_MIB_DEFAULT;
    TRY(read_size_and_user(reader, node, machine));
    machine->has_entrypoint = node_is_set(node_get(node, "entrypoint"));
    TRY(read_texts(reader, node_get(node, "entrypoint"), &machine->entrypoint));
    TRY(read_quotas(reader, node, machine));
    TRY(read_volumes(reader, node_get(node, "volumes"), machine));
    return read_ports(reader, node_get(node, "ports"), machine);
}
