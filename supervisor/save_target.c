#include "supervisor/save_target.h"

#include "policy/files/rule_editor.h"
#include "policy/files/rule_saver.h"
#include "policy/files/search.h"
#include "policy/files/sections.h"
#include "policy/project.h"

/* The Sandboxfile that the project's agent would find at its next start; or NULL if none should be
 * made. One in the home folder would be found from every other project too. */
static const char *new_file_for_agent(const struct spec *spec, struct arena *arena)
{
    const struct agent_spec *agent = spec->sandbox->agent;

    if (!agent || spec->launch->request.has_no_file || folder_holds_home(agent->project))
        return NULL;
    return path_in_folder(arena, agent->project, sandboxfile_names[0]);
}

struct save_target save_target_of(const struct spec *spec, struct arena *arena)
{
    struct save_target target = {
        .file = spec_file(spec), .real_file = spec_real_file(spec), .sandbox = spec->sandbox->name};

    if (!target.file) {
        target.file = target.real_file = new_file_for_agent(spec, arena);
        target.is_new = true;
    }
    return target;
}

bool save_target_add_rules(const struct save_target *target, const char *const *rules,
                           const struct host_config *config, struct buffer *outcome)
{
    const struct rules_to_save save = {.file = target->file,
                                       .real_file = target->real_file,
                                       .sandbox = target->sandbox,
                                       .rules = rules,
                                       .config = config};
    bool has_copied_list = false;
    struct error why;

    if (!save.file) {
        buffer_printf(outcome,
                      "not saved: the sandbox has no Sandboxfile. Start it with --allow next time, "
                      "or make a file with 'keyweir init' and add under network.allow:");
    } else if ((target->is_new && result_failed(rules_start_agent_file(&save, &why))) ||
               result_failed(rules_save(&save, &has_copied_list, &why))) {
        buffer_printf(outcome, "not saved in %s: %s. Add under network.allow of '%s':", save.file,
                      why.text, save.sandbox);
    } else {
        buffer_printf(outcome, "saved in %s", save.file);
        if (has_copied_list)
            buffer_printf(outcome,
                          "; '%s' now has its own copy of the list that it took from an anchor",
                          save.sandbox);
        return true;
    }
    TEXTS_FOREACH (rule, rules) {
        buffer_add(outcome, SPAN("\n  - "));
        rule_print_as_item(outcome, rule);
    }
    return false;
}
