/* The caller's side of PARSER_SETTINGS and PARSER_START_UP_FILES. */
#include "parsers/redactor.h"

#include <limits.h>

struct result redactor_open(struct redactor *redactor, struct error *err)
{
    TRY(parser_start(&redactor->settings_parser, PARSER_SETTINGS, -1, err));
    return parser_start(&redactor->start_up_parser, PARSER_START_UP_FILES, -1, err);
}

static struct result take_redacted(struct nv_reader *reply, const char *file,
                                   struct redacted_file *out, struct error *err)
{
    *out = (struct redacted_file){.text = nv_bytes(reply, "text"),
                                  .had_keys = nv_flag(reply, "had_keys")};
    return reply->failed ? parser_misbehaved(file, err) : RESULT_OK;
}

struct result redactor_clean_settings(struct redactor *redactor, const char *file,
                                      enum settings_format format, struct span text,
                                      struct redacted_file *out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer request = {0};
    struct nv_reader reply;

    nv_add_number(&request, "format", format);
    nv_add_bytes(&request, "text", text);
    nv_add_texts(&request, "variable", redactor->command_env);
    TRY(parser_call(&redactor->settings_parser, &request, file, &reply, err));
    return take_redacted(&reply, file, out, err);
}

static void take_paths(struct redactor *redactor, struct nv_reader *reply, const char *field,
                       const char ***list)
{
    const char *path;

    for (struct nv_iterator paths = nv_each(reply, field); nv_next_text(&paths, &path);) {
        if (path[0] != '/' || strlen(path) >= PATH_MAX || redactor->path_count++ >= SOURCED_MAX) {
            nv_fail(reply);
            return;
        }
        texts_add(redactor->arena, list, arena_printf(redactor->arena, "%s", path));
    }
}

struct result redactor_clean_start_up(struct redactor *redactor, const char *file, struct span text,
                                      struct redacted_file *out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer request = {0};
    struct nv_reader reply;

    nv_add_bytes(&request, "text", text);
    nv_add_text(&request, "home", redactor->home);
    nv_add_texts(&request, "variable", redactor->host_env);
    nv_add_texts(&request, "exposed", redactor->exposed_names);
    TRY(parser_call(&redactor->start_up_parser, &request, file, &reply, err));
    take_paths(redactor, &reply, "sourced", &redactor->sourced_files);
    take_paths(redactor, &reply, "key_file", &redactor->key_files);
    redactor->has_too_many_paths |= nv_flag(&reply, "has_too_many_paths");
    return take_redacted(&reply, file, out, err);
}

void redactor_close(struct redactor *redactor)
{
    parser_stop(&redactor->settings_parser);
    parser_stop(&redactor->start_up_parser);
}
