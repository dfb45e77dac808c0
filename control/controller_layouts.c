/* The wire form of a controller's requests and their replies. */
#include "control/messages.h"

const struct layout setup_layout = LAYOUT(
    control_setup, {.key = "note", .type = LAYOUT_BYTES, .member = MEMBER(control_setup, note)},
    {.key = "exports_ca", .type = LAYOUT_FLAG, .member = MEMBER(control_setup, exports_ca)});

static const struct layout overlay_secret_layout =
    LAYOUT(control_overlay_secret,
           {.key = "name", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_overlay_secret, name)},
           {.key = "placeholder",
            .type = LAYOUT_RAW_TEXT,
            .member = MEMBER(control_overlay_secret, placeholder)},
           {.key = "value", .type = LAYOUT_BYTES, .member = MEMBER(control_overlay_secret, value)});

const struct layout overlay_layout =
    LAYOUT(control_overlay,
           {.key = "rules", .type = LAYOUT_BYTES, .member = MEMBER(control_overlay, rules)},
           {.key = "refuses_denied_hosts",
            .type = LAYOUT_FLAG,
            .member = MEMBER(control_overlay, refuses_denied_hosts)},
           {.key = "secrets",
            .type = LAYOUT_LIST,
            .member = MEMBER(control_overlay, secrets),
            .count = MEMBER(control_overlay, secret_count),
            .of = &overlay_secret_layout},
           {.key = "note", .type = LAYOUT_BYTES, .member = MEMBER(control_overlay, note)});

static const struct layout resolver_layout =
    LAYOUT(control_resolver,
           {.key = "address", .type = LAYOUT_TEXT, .member = MEMBER(control_resolver, address)},
           {.key = "port", .type = LAYOUT_NUMBER, .member = MEMBER(control_resolver, port)});

const struct layout configuration_layout = LAYOUT(
    control_configuration,
    {.key = "overlay",
     .type = LAYOUT_STRUCT,
     .member = MEMBER(control_configuration, overlay),
     .of = &overlay_layout},
    {.key = "labels", .type = LAYOUT_RAW_TEXTS, .member = MEMBER(control_configuration, labels)},
    {.key = "resolvers",
     .type = LAYOUT_LIST,
     .member = MEMBER(control_configuration, resolvers),
     .count = MEMBER(control_configuration, resolver_count),
     .of = &resolver_layout});

const struct layout configured_layout =
    LAYOUT(control_configured, {.key = "ca_certificate",
                                .type = LAYOUT_BYTES,
                                .member = MEMBER(control_configured, ca_certificate)});

const struct layout abort_layout = LAYOUT(
    control_abort, {.key = "text", .type = LAYOUT_RAW_TEXT, .member = MEMBER(control_abort, text)},
    {.key = "code", .type = LAYOUT_TEXT, .member = MEMBER(control_abort, code)});
