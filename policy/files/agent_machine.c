/* The microVM that an agent runs in: its size, its installation, and the project's volume. */
#include <sched.h>

#include "base/paths.h"
#include "base/text.h"
#include "policy/files/agent.h"
#include "policy/files/git_pointer.h"
#include "policy/files/sections.h"
#include "policy/project.h"

static bool file_sets(const struct sandbox *sandbox, const char *key)
{
    return node_is_set(node_get(sandbox->node, key));
}

static unsigned usable_cpus(void)
{
    cpu_set_t set;

    return sched_getaffinity(0, sizeof set, &set) == 0 ? (unsigned)CPU_COUNT(&set) : UINT16_MAX;
}

static struct result take_defaults(struct reader *reader, struct sandbox *sandbox)
{
    struct machine_spec *machine = &sandbox->machine;
    struct machine_spec usual = {0};

    TRY(read_machine(reader, node_get(sandbox->agent->common, "machine"), &usual));
    if (!file_sets(sandbox, "image")) {
        machine->image = usual.image;
        machine->image.node = node_of_text(reader->arena, usual.image.text);
    }
    if (!file_sets(sandbox, "user"))
        machine->user = usual.user;
    if (!file_sets(sandbox, "cpus"))
        machine->cpus = usual.cpus < usable_cpus() ? usual.cpus : usable_cpus();
    if (!file_sets(sandbox, "memory"))
        machine->memory_mib = usual.memory_mib;
    if (!file_sets(sandbox, "disk"))
        machine->disk_size = usual.disk_size;
    if (!file_sets(sandbox, "persist"))
        machine->persist = usual.persist;
    machine->has_entrypoint = true;
    return RESULT_OK;
}

static const char *fill_in(struct arena *arena, const char *step, const struct agent_spec *agent)
{
    CLEANUP(buffer_free) struct buffer whole = {0};
    const char *package =
        arena_printf(arena, "%s %s@%s", node_get(agent->entry, "npm_option")->text,
                     node_get(agent->entry, "package")->text, agent->version);

    replace_all(&whole, span_of(step), SPAN("{PACKAGE}"), span_of(package));
    arena->failed |= whole.failed;
    return arena_printf(arena, "%s", buffer_text(&whole));
}

/* An image needs the mirror of only one distribution, so a ceiling may leave out the others. */
static void read_stage(struct arena *arena, const struct host_config *config,
                       const struct agent_spec *agent, const char *key, struct setup_stage *stage)
{
    const struct node *node = node_get(agent->common, key);

    ITEMS_FOREACH (step, node_get(node, "steps"))
        texts_add(arena, &stage->steps, fill_in(arena, step->text, agent));
    ITEMS_FOREACH (rule, node_get(node, "allow")) {
        CLEANUP(sandbox_free) struct sandbox trial = {0};

        if (!config->ceiling_count ||
            sandbox_rules_fit(config, arena_printf(arena, "{network: {allow: [%s]}}", rule->text),
                              &trial))
            texts_add(arena, &stage->own_rules, rule->text);
    }
    if (!stage->own_rules)
        stage->own_rules = arena_alloc(arena, sizeof *stage->own_rules);
}

/* The agent's stages come before the file's, so that all projects share their results. */
static void add_installation(struct arena *arena, const struct host_config *config,
                             struct sandbox *sandbox)
{
    const struct agent_spec *agent = sandbox->agent;
    struct machine_spec *machine = &sandbox->machine;
    struct setup_stage stages[] = {
        {.title = "preparing the image for agents", .user = "0"},
        {.title = arena_printf(arena, "installing %s %s", agent->title, agent->version),
         .user = "0"}};

    read_stage(arena, config, agent, "prepare", &stages[0]);
    read_stage(arena, config, agent, "install", &stages[1]);
    memmove(machine->setup + COUNT_OF(stages), machine->setup,
            machine->setup_count * sizeof *machine->setup);
    memcpy(machine->setup, stages, sizeof stages);
    machine->setup_count += COUNT_OF(stages);
}

struct result add_agent_machine(const struct sandbox_request *request, struct reader *reader,
                                const struct host_config *config, struct sandbox *sandbox)
{
    if (!sandbox->agent || request->runs_on_host)
        return RESULT_OK;
    TRY(take_defaults(reader, sandbox));
    add_installation(reader->arena, config, sandbox);
    return RESULT_OK;
}

/* A read-only volume of a folder further up is there to be looked at, not to be worked in. */
static struct volume *nearest_volume_holding(struct machine_spec *machine, const char *folder)
{
    struct volume *nearest = NULL;

    for (size_t i = 0; i < machine->volume_count; i++) {
        struct volume *volume = &machine->volumes[i];
        const char *below = path_within(folder, volume->source);

        if (below && !(*below && volume->is_read_only) &&
            (!nearest || strlen(volume->source) > strlen(nearest->source)))
            nearest = volume;
    }
    return nearest;
}

static bool is_submodule(struct arena *arena, const char *folder)
{
    const char *git_folder =
        git_pointer_read(arena, arena_printf(arena, "%s/.git", folder), SPAN("gitdir: "));

    return git_folder && strstr(git_folder, ".git/") && strstr(git_folder, "/modules/");
}

static struct result add_project_volume(struct reader *reader, struct sandbox *sandbox,
                                        struct volume **added)
{
    struct machine_spec *machine = &sandbox->machine;
    const char *project = sandbox->agent->project;
    bool is_taken = texts_contain(machine->tmpfs_targets, SPAN(AGENT_WORKSPACE));

    for (size_t i = 0; i < machine->volume_count; i++)
        is_taken |= strcmp(machine->volumes[i].target, AGENT_WORKSPACE) == 0;
    if (folder_holds_home(project))
        return error_usage(reader->err,
                           "the agent would get all of %s, which holds your home folder; go to a "
                           "project's folder first",
                           project);
    if (is_taken || machine->volume_count == VOLUMES_MAX)
        return error_usage(reader->err, "the agent's project cannot be put at " AGENT_WORKSPACE
                                        "; add a volume for it yourself, such as \".:/app\"");
    if (is_submodule(reader->arena, project))
        texts_add(reader->arena, &machine->warnings,
                  "git will not work in " AGENT_WORKSPACE ": it is a submodule, whose history lies "
                  "in its superproject; start the agent there");
    *added = &machine->volumes[machine->volume_count++];
    **added = (struct volume){
        .node = node_of_text(reader->arena, project), .source = project, .target = AGENT_WORKSPACE};
    return RESULT_OK;
}

static const char *path_in_guest(struct arena *arena, const struct volume *volume, const char *path)
{
    const char *below = path_within(path, volume->source);

    return arena_printf(arena, "%s%s", volume->target, below ? below : "");
}

struct result add_agent_workspace(const struct sandbox_request *request, struct reader *reader,
                                  struct sandbox *sandbox)
{
    struct agent_spec *agent = sandbox->agent;
    struct machine_spec *machine = &sandbox->machine;

    if (!agent || request->runs_on_host)
        return RESULT_OK;

    AUTO_FREE char *here = getcwd(NULL, 0);
    struct volume *volume = nearest_volume_holding(machine, agent->project);

    /* A file in a subfolder may have chosen to share only that. */
    if (!volume && sandbox->file && path_within(reader->folder, agent->project) &&
        (volume = nearest_volume_holding(machine, reader->folder)))
        agent->project = volume->source;
    if (!volume)
        TRY(add_project_volume(reader, sandbox, &volume));
    for (size_t i = 0; request->is_private && i < machine->volume_count; i++) {
        struct volume *each = &machine->volumes[i];

        each->is_private |= volume_changes_host(each);
    }
    agent->project_in_sandbox = path_in_guest(reader->arena, volume, agent->project);
    if (!machine->workdir)
        machine->workdir = path_in_guest(reader->arena, volume, here ? here : agent->project);
    return RESULT_OK;
}
