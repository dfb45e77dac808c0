/* The head of a request or reply, in a form that is the same for every version of HTTP. */
#pragma once

#include "base/arena.h"

enum {
    HEAD_SIZE_MAX = 128 << 10, /* for a request */
    FIELD_COUNT_MAX = 1024,
    LENGTH_UNKNOWN = -1,
};

struct field {
    struct span name; /* in the sender's letter case */
    struct span value;
};

/* In the sender's order. A zeroed list is empty. */
struct fields {
    struct field *items;
    size_t count;
    size_t capacity;
};

/* The spans point into the stream's arena. `fields` has no framing or hop-by-hop fields, such as
 * Content-Length and Connection, because the encoder writes its own. */
struct head {
    struct span method; /* a request has these three */
    struct span authority;
    struct span target;
    unsigned status; /* a reply has these two */
    struct span phrase;
    struct fields fields;
    int64_t length; /* of the body, or LENGTH_UNKNOWN. A filter that changes the body sets it. */
    bool bodiless;  /* no body follows, whatever `length` says, as in a reply to HEAD */
};

static inline bool field_is(const struct field *field, const char *name)
{
    return span_is_nocase(field->name, name);
}

static inline bool is_control_byte(char byte)
{
    return (uint8_t)byte < ' ' || byte == 0x7f;
}

/* A method and a field's name must each be a token (RFC 9110, section 5.6.2). */
bool span_is_token(struct span text);

/* Many frameworks use the value of such a field in place of the request's method. */
bool field_overrides_method(const struct field *field);

/* Does not copy the name or the value. A failure sets `arena->failed`, which ends the stream. */
void fields_add(struct fields *fields, struct arena *arena, struct span name, struct span value);
/* Returns the first field of this name, or NULL. */
static inline struct field *fields_find(const struct fields *fields, const char *name)
{
    struct span wanted = span_of(name);

    for (size_t i = 0; i < fields->count; i++)
        if (span_equal_nocase(fields->items[i].name, wanted))
            return &fields->items[i];
    return NULL;
}

/* Removes every field of this name. */
void fields_remove(struct fields *fields, struct span name);
/* Returns whether a field of this name has `token` among its comma-separated values. */
bool fields_list_token(const struct fields *fields, const char *name, const char *token);

/* Removes the framing fields and the standard hop-by-hop fields. */
void fields_drop_framing(struct fields *fields);
/* For a request: also removes the fields that Connection names. Returns false if Connection names
 * more fields than any real client would. */
bool fields_drop_hop_by_hop(struct fields *fields);

/* These two give roughly the size that HTTP/1.1 would write. */
size_t head_size(const struct head *head);
size_t fields_size(const struct fields *fields);
