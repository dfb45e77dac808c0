/* Sorts the protocols in an Upgrade header into WebSocket, opaque tunnels, and offers to drop. */
#include "tls-mitm/http/upgrade.h"

/* After a switch to one of these protocols, the sandbox could request any host unseen. Clients only
 * offer them, and continue in HTTP/1.1 if the offer is dropped. */
static bool carries_requests(struct span protocol)
{
    struct span name = span_trim(span_split(&protocol, '/'));

    return span_is_nocase(span_first(name, 2), "h2") || span_is_nocase(name, "http") ||
           span_is_nocase(name, "tls");
}

static bool is_tunneled(struct span protocol)
{
    return protocol.len && !carries_requests(protocol) && !span_is_nocase(protocol, "websocket");
}

void upgrade_note_request(struct stream *stream)
{
    const struct head *head = &stream->request.head;

    if (!fields_list_token(&head->fields, "connection", "upgrade"))
        return;
    stream->wants_websocket = fields_list_token(&head->fields, "upgrade", "websocket") &&
                              head->bodiless && span_is(head->method, "GET");
    for (size_t i = 0; i < head->fields.count && !stream->wants_websocket; i++) {
        if (!field_is(&head->fields.items[i], "upgrade"))
            continue;
        for (struct span rest = head->fields.items[i].value; rest.len;) {
            struct span protocol = span_trim(span_split(&rest, ','));

            if (!is_tunneled(protocol))
                continue;
            if (stream->tunnel.len)
                stream->tunnel = arena_join(&stream->arena, stream->tunnel, SPAN(", "));
            stream->tunnel = arena_join(&stream->arena, stream->tunnel, protocol);
        }
    }
}

bool upgrade_accept(struct stream *stream, struct span protocol)
{
    if (stream->wants_websocket)
        return stream->upgraded = span_is_nocase(protocol, "websocket");
    if (stream->tunnel.len == 0)
        return false;
    for (struct span rest = protocol; rest.len;)
        if (!is_tunneled(span_trim(span_split(&rest, ','))))
            return false;
    if (protocol.len)
        stream->tunnel = protocol;
    return stream->upgraded = true;
}
