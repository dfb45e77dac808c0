/* Images have few locales. With one that is missing, glibc falls back to ASCII, and bash and Perl
 * warn at each start. So C.UTF-8 stands in for each UTF-8 locale that the variables name. */
#include <sys/stat.h>

#include "base/charset.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"

#define LOCALES "/usr/lib/locale"

static void stand_in_for(struct span name)
{
    const char *source = access(LOCALES "/C.utf8", F_OK) == 0 ? "C.utf8" : "C.UTF-8";
    struct span language = span_first(name, length_before(name, "_./"));
    struct span codeset = span_after(name, length_before(name, ".") + 1);
    struct error ignored;
    struct path link;

    /* The bare language is the last name that glibc tries, so a real locale comes first. */
    if ((span_is_nocase(codeset, "UTF-8") || span_is_nocase(codeset, "utf8")) &&
        !span_is(language, "C") &&
        !result_failed(path_format(&link, &ignored, LOCALES "/%.*s", SPAN_FORMAT(language))))
        (void)!symlink(source, link.text);
}

void locales_set_up(const struct guest_plan *plan)
{
    TEXTS_FOREACH (variable, plan->variables) {
        struct span value = span_of(variable);
        struct span name = span_split(&value, '=');

        if (span_is(name, "LANG") || span_starts_with(name, SPAN("LC_")))
            stand_in_for(value);
    }
}
