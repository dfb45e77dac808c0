/* Parses the times of --since, --until and --at. */
#include "audit/reading/moment.h"

#include "base/span.h"

enum {
    MINUTE = 60,
    HOUR = 3600,
    DAY = 86400
};

static bool parse_age(const char *text, time_t now, struct moment *moment)
{
    static const char units[] = "smhd";
    static const time_t seconds[] = {1, MINUTE, HOUR, DAY};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] && !text[digits + 1] ? strchr(units, text[digits]) : NULL;
    uint64_t number;

    if (!unit || !span_to_number(span_bytes(text, digits), 99999, &number))
        return false;
    moment->first = now - (time_t)number * seconds[unit - units];
    moment->end = moment->first + 1;
    moment->is_daily = false;
    return true;
}

static time_t to_time(struct tm calendar, const struct tm *zone)
{
    calendar.tm_isdst = -1;
    return zone ? timegm(&calendar) - zone->tm_gmtoff : mktime(&calendar);
}

static bool is_real_date(struct tm calendar)
{
    int day = calendar.tm_mday;

    return timegm(&calendar) != -1 && calendar.tm_mday == day;
}

struct result moment_parse(const char *text, time_t now, struct moment *moment, struct error *err)
{
    static const struct time_form {
        const char *format;
        time_t length;
    } forms[] = {{.format = "%FT%T", .length = 1},      {.format = "%F %T", .length = 1},
                 {.format = "%FT%R", .length = MINUTE}, {.format = "%F %R", .length = MINUTE},
                 {.format = "%F", .length = DAY},       {.format = "%T", .length = 1},
                 {.format = "%R", .length = MINUTE}};

    if (parse_age(text, now, moment))
        return RESULT_OK;
    for (const struct time_form *form = forms; form < forms + COUNT_OF(forms); form++) {
        struct tm calendar;
        struct tm zone = {0};

        localtime_r(&now, &calendar);
        calendar.tm_hour = calendar.tm_min = calendar.tm_sec = 0;

        const char *rest = strptime(text, form->format, &calendar);

        if (rest && *rest == '.' && form->length == 1)
            rest += 1 + strspn(rest + 1, "0123456789");

        const struct tm *given = rest && *rest ? &zone : NULL;

        if (!rest || (given && (!(rest = strptime(rest, "%z", &zone)) || *rest)))
            continue;
        if (!is_real_date(calendar))
            break;
        moment->is_daily = form->format[1] != 'F';
        if (moment->is_daily && to_time(calendar, given) > now)
            calendar.tm_mday--;
        moment->first = to_time(calendar, given);
        calendar.tm_mday++;
        moment->end = form->length == DAY ? to_time(calendar, given) : moment->first + form->length;
        return RESULT_OK;
    }
    return error_usage(err,
                       "'%s' is no time; write 14:32, 2026-03-01, 2026-03-01T14:32:00Z, or 10m for "
                       "ten minutes ago",
                       text);
}
