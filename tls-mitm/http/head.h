/* The head of a request or reply, in a form that belongs to no version of HTTP. */
#pragma once

#include "base/arena.h"

enum {
    HEAD_SIZE_MAX = 128 << 10, /* of a request */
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

/* Its spans lie in the stream's arena. `fields` has none that frame a message or govern one
 * connection, such as Content-Length and Connection: the encoder writes its own. */
struct head {
    struct span method; /* these three are a request's */
    struct span authority;
    struct span target;
    unsigned status; /* these two a reply's */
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

/* What a method or a field's name must be (RFC 9110, section 5.6.2). */
bool span_is_token(struct span text);

/* Many frameworks take its value for the request's method. */
bool field_overrides_method(const struct field *field);

/* Borrows name and value. A failure marks the arena, which ends the stream. */
void fields_add(struct fields *fields, struct arena *arena, struct span name, struct span value);
/* The first of this name, or NULL. */
static inline struct field *fields_find(const struct fields *fields, const char *name)
{
    struct span wanted = span_of(name);

    for (size_t i = 0; i < fields->count; i++)
        if (span_equal_nocase(fields->items[i].name, wanted))
            return &fields->items[i];
    return NULL;
}

/* All of this name. */
void fields_remove(struct fields *fields, struct span name);
/* Some field of this name lists `token` among its comma-separated values. */
bool fields_list_token(const struct fields *fields, const char *name, const char *token);

/* Takes out those that frame a message or govern a connection. */
void fields_drop_framing(struct fields *fields);
/* For a request: also those that Connection names. False if it names more than anyone would. */
bool fields_drop_hop_by_hop(struct fields *fields);

/* As HTTP/1.1 would write it, near enough. */
size_t head_size(const struct head *head);
size_t fields_size(const struct fields *fields);
