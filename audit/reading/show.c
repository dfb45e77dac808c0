/* `keyweir audit show`: one line for each record, as text or as JSON. */
#include "audit/reading/show.h"

#include <stdio.h>
#include <time.h>

#include "audit/reading/describe.h"
#include "base/text.h"
#include "base/texts.h"

#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define ALARM "\033[1;35m"
#define BOLD "\033[1m"
#define FAINT "\033[2m"

enum {
    TIME_WIDTH = 14,
    WORD_WIDTH = 9,
};

struct log_view {
    bool shows_seals;
    bool has_colour;
    struct buffer heading; /* the run and the day of the line before */
    struct buffer out;
    size_t shown;
    json_t *rules_by_run; /* as of the last `policy` record that was shown */
};

static void view_free(struct log_view *view)
{
    buffer_free(&view->heading);
    buffer_free(&view->out);
    json_decref(view->rules_by_run);
}

static void add_column(struct log_view *view, const char *colour, const char *text, size_t width)
{
    struct buffer *out = &view->out;

    colour = view->has_colour ? colour : NULL;
    buffer_add(out, span_of(colour));

    size_t end = out->len + width;

    text_as_ascii(out, span_of(text));
    while (out->len < end && !out->failed)
        buffer_add(out, SPAN(" "));
    buffer_add(out, colour ? SPAN("\033[0m") : SPAN(""));
}

static void add_heading(struct log_view *view, const struct entry *entry, const struct tm *local)
{
    CLEANUP(buffer_free) struct buffer heading = {0};
    char day[64];

    strftime(day, sizeof day, "%F %Z", local);
    buffer_printf(&heading, "%.80s, run %.80s, on %s",
                  entry_text(entry, "sandbox") ? entry_text(entry, "sandbox") : "",
                  entry_text(entry, "run") ? entry_text(entry, "run") : "", day);
    if (span_equal(buffer_span(&heading), buffer_span(&view->heading)) &&
        !entry_has(entry, "event", "start"))
        return;
    view->heading.len = 0;
    buffer_add(&view->heading, buffer_span(&heading));
    add_column(view, BOLD, buffer_text(&heading), 0);
    buffer_add(&view->out, SPAN("\n"));
}

/* Adds each rule of `rules` that `others` lacks. */
static void add_rules_beyond(struct buffer *out, const char *verb, const json_t *rules,
                             const json_t *others, size_t start)
{
    json_auto_t *known = json_object();
    bool is_first = true;
    size_t index;
    json_t *rule;

    json_array_foreach (others, index, rule) {
        AUTO_FREE char *text = json_dumps(rule, JSON_ENCODE_ANY);

        json_object_set_new(known, text, json_null());
    }
    json_array_foreach (rules, index, rule) {
        AUTO_FREE char *text = json_dumps(rule, JSON_ENCODE_ANY);

        if (json_object_get(known, text))
            continue;
        if (is_first)
            buffer_printf(out, "%s%s", out->len > start ? "; " : "", verb);
        buffer_add(out, is_first ? SPAN(" ") : SPAN(", "));
        text_as_ascii(out, span_of(json_is_string(rule) ? json_string_value(rule) : text));
        is_first = false;
    }
}

/* A `policy` record has all the rules in force, of which only the changes are of interest. */
static void add_rule_changes(struct log_view *view, const struct entry *entry)
{
    static const struct {
        const char *key, *added, *removed;
    } lists[] = {{.key = "allow", .added = "now allows", .removed = "no longer allows"},
                 {.key = "block", .added = "now blocks", .removed = "no longer blocks"}};
    CLEANUP(arena_free) struct arena arena = {0};
    json_t *now = json_object_get(json_object_get(entry->record, "rules"), "network");
    /* An ID may be used again. */
    const char *run = arena_printf(
        &arena, "%.*s %.*s", SPAN_FORMAT(span_of(entry_text(entry, "run"))),
        SPAN_FORMAT(span_of(json_string_value(json_object_get(entry->start, "time")))));
    const json_t *before = json_object_get(view->rules_by_run, run);
    size_t start = view->out.len;

    if (!before)
        before = json_object_get(json_object_get(entry->start, "rules"), "network");
    for (size_t i = 0; before && now && i < COUNT_OF(lists); i++) {
        const json_t *old_list = json_object_get(before, lists[i].key);
        const json_t *new_list = json_object_get(now, lists[i].key);

        add_rules_beyond(&view->out, lists[i].added, new_list, old_list, start);
        add_rules_beyond(&view->out, lists[i].removed, old_list, new_list, start);
    }
    if (!view->rules_by_run)
        view->rules_by_run = json_object();
    json_object_set(view->rules_by_run, run, now);
}

static struct result show_line(const struct entry *entry, void *context, struct error *err)
{
    struct log_view *view = context;
    json_int_t ms = entry_time_ms(entry);
    bool is_finding = entry_has(entry, "event", "finding");
    struct tm local = {0};
    char time[32];

    if (!view->shows_seals && entry_has(entry, "event", "seal"))
        return RESULT_OK;
    localtime_r(&(time_t){ms / 1000}, &local);
    snprintf(time, sizeof time, "%02d:%02d:%02d.%03d", local.tm_hour, local.tm_min, local.tm_sec,
             (int)(ms % 1000));
    view->out.len = 0;
    add_heading(view, entry, &local);
    add_column(view, FAINT, time, TIME_WIDTH);
    add_column(view, is_finding ? ALARM : NULL, entry_text(entry, "event"), WORD_WIDTH);
    add_column(view,
               entry_has(entry, "verdict", "deny")    ? RED
               : entry_has(entry, "verdict", "allow") ? GREEN
                                                      : YELLOW,
               entry_text(entry, "verdict"), WORD_WIDTH);
    entry_describe(entry, &view->out);
    if (entry_has(entry, "event", "policy") && entry_has(entry, "verdict", "allow"))
        add_rule_changes(view, entry);
    view->shown++;
    if (view->out.failed)
        return error_no_memory(err);
    return puts(buffer_text(&view->out)) < 0 ? error_errno(err, "cannot write to standard output")
                                             : RESULT_OK;
}

/* A line that needs no escaping is printed byte for byte, so that the output of a whole log
 * still verifies. */
static struct result show_json(const struct entry *entry, void *context, struct error *err)
{
    bool is_plain = true;

    ((struct log_view *)context)->shown++;
    for (size_t i = 0; i < entry->line.len; i++)
        is_plain &= entry->line.data[i] >= ' ' && entry->line.data[i] <= '~';
    if (is_plain)
        fwrite(entry->line.data, 1, entry->line.len, stdout);
    else
        json_dumpf(entry->record, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    return putchar('\n') < 0 ? error_errno(err, "cannot write to standard output") : RESULT_OK;
}

struct result audit_show(const struct log_query *query, bool as_json, struct error *err)
{
    CLEANUP(view_free)
    struct log_view view = {.shows_seals = texts_contain(query->events, SPAN("seal")),
                            .has_colour = isatty(STDOUT_FILENO) &&
                                          !span_of(getenv("NO_COLOR")).len &&
                                          !span_is(span_of(getenv("TERM")), "dumb")};

    TRY(logs_read(query, as_json ? show_json : show_line, &view, err));
    if (view.shown == 0)
        notice("no record matches%s", query->all || texts_count(query->names)
                                          ? ""
                                          : " in the latest run; --all looks in every run");
    return RESULT_OK;
}
