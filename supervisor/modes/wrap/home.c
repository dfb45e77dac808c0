#include "supervisor/modes/wrap/home.h"

#include "base/folders.h"
#include "policy/files/values.h"
#include "supervisor/modes/wrap/init/plan.h"
#include "supervisor/project.h"

struct result wrap_home_add_variables(struct supervisor *supervisor, const char ***env,
                                      struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct sandbox *sandbox = supervisor_spec(supervisor)->sandbox;
    struct arena *arena = supervisor_arena(supervisor);
    struct agent_table table;

    if (!sandbox_has_own_home(sandbox))
        return RESULT_OK;
    TRY(agent_table_load(&scratch, &table, err));
    NODES_FOREACH (entry, table.agents) {
        struct span name = span_of(entry->key->text);

        if (!texts_contain(sandbox->logins, name) &&
            !(sandbox->agent && span_is(name, sandbox->agent->name)))
            continue;
        NODES_FOREACH (variable, node_get(entry, "home_variables"))
            texts_add(arena, env,
                      strcmp(variable->text, ".") == 0
                          ? arena_printf(arena, "%s=" WRAP_HOME, variable->key->text)
                          : arena_printf(arena, "%s=" WRAP_HOME "/%s", variable->key->text,
                                         variable->text));
    }
    return RESULT_OK;
}

struct result wrap_home_plan(struct supervisor *supervisor, struct buffer *plan, struct error *err)
{
    const struct spec *spec = supervisor_spec(supervisor);
    struct arena *arena = supervisor_arena(supervisor);
    struct path folder;

    if (!sandbox_has_own_home(spec->sandbox))
        return RESULT_OK;
    TRY(folder_ensure(FOLDER_STATE,
                      arena_printf(arena, HOMES_FOLDER "/%s", project_name(spec, arena)), &folder,
                      err));
    nv_add_text(plan, WRAP_HOME_FOLDER, folder.text);
    nv_add_bytes(plan, WRAP_HOME_FILES, buffer_span(&supervisor_home_files(supervisor)->list));
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
