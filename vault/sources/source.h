/* Gets real credentials from where the host keeps them. */
#pragma once

#include "policy/sandbox.h"
#include "vault/lease.h"

/* Adds the content of a variable or a file. `name` is the secret that it is for. An error names the
 * secret and its source, never the value. */
MUST_USE struct result source_read(const struct secret_place *place, const char *name,
                                   struct buffer *bytes, struct error *err);
/* The same for a value of one line. `value` becomes the cleaned part of `bytes`. */
MUST_USE struct result source_read_line(const struct secret_place *place, const char *name,
                                        struct buffer *bytes, struct span *value,
                                        struct error *err);

/* Adds a lease with a new placeholder, or gives the secret's lease a new value. */
MUST_USE struct result source_lease(const struct secret_spec *spec, struct span value,
                                    struct leases *leases, struct lease **lease, struct error *err);

/* Leases each of the sandbox's secrets that comes from a variable or a file. */
MUST_USE struct result sources_lease_all(const struct sandbox *sandbox, struct leases *leases,
                                         struct error *err);

/* Takes off what an editor adds around a value, and refuses one that no header could carry.
 * `source` completes "secret 'NAME': the value in ...". */
MUST_USE struct result secret_value_clean(struct span *value, const char *name, const char *source,
                                          struct error *err);
/* The same for what a file or a program gave, which is refused if it is JSON or NAME=value. */
MUST_USE struct result secret_line_clean(struct span *value, const char *name, const char *source,
                                         struct error *err);
/* As secret_line_clean(), for a caller that names the secret itself. */
MUST_USE struct result source_clean_line(struct span *value, const char *source, struct error *err);

/* Adds a random placeholder with the prefix and length of `value`, which clients check. Nothing
 * else of `value` is given away. */
void make_placeholder(const struct secret_spec *spec, struct span value, struct buffer *out);
/* The same, but it follows from a secret seed. Of the value, only its prefix and length count. */
void derive_placeholder(const struct secret_spec *spec, struct span value, const char *seed,
                        struct buffer *out);
