#include "vm-launcher/files/tree/marks.h"

#include "base/fd_io.h"

struct mark *mark_find(const struct file_tree *tree, struct file_id file)
{
    return table_get(&tree->marks, span_bytes(&file, sizeof file));
}

struct mark *mark_ensure(struct file_tree *tree, struct file_id file)
{
    struct mark *mark = mark_find(tree, file);

    if (!mark && (mark = calloc(1, sizeof *mark)) &&
        result_failed(table_put(&tree->marks, span_bytes(&file, sizeof file), mark)))
        free(MOVE(mark));
    return mark;
}

void mark_remove(struct file_tree *tree, struct file_id file)
{
    free(table_remove(&tree->marks, span_bytes(&file, sizeof file)));
}

void mark_content(struct mark *mark, const struct treatment *treatment)
{
    if (treatment->is_draft)
        return;
    mark->content = treatment->content > mark->content ? treatment->content : mark->content;
    mark->is_secret_source |= treatment->is_secret_source;
}

int rules_extend(struct file_tree *tree, const struct cover_rules *found)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};
    struct cover_rules *rules = &tree->setup.plan->rules;

    cover_rules_encode(&encoded, found);

    struct nv_reader list = nv_read(buffer_span(&encoded));
    bool has_changed = cover_rules_decode(&list, EFFECTS_ALL, rules);

    if (encoded.failed || list.failed || rules->arena.failed)
        return -ENOMEM;
    if (!has_changed)
        return 0;
    tree->epoch++;

    AUTO_CLOSE int file =
        openat(tree->setup.store, SHADOWS_RULES, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    return file < 0 || result_failed(fd_write_all(file, buffer_span(&encoded))) ? or_errno(-1) : 0;
}

/* What lies below a folder is treated by its path, so a marked folder needs a new rule. */
static int cover_folder(struct file_tree *tree, const struct place *place, const struct mark *mark)
{
    CLEANUP(cover_rules_free) struct cover_rules found = {0};

    cover_rules_add(
        &found, (struct cover_rule){.path = place->host_path,
                                    .effects = mark->is_hidden ? EFFECT_HIDE : EFFECT_RUN_BY_GIT});
    return rules_extend(tree, &found);
}

int marks_follow(struct file_tree *tree, struct place *place)
{
    if (place->treatment.is_staged)
        return 0;

    struct treatment *treatment = &place->treatment;
    struct file_id file = file_id_of(&place->host);
    bool is_folder = S_ISDIR(place->host.stx_mode);
    bool has_other_names = treatment->content && !is_folder && place->host.stx_nlink > 1;
    bool is_covered = (treatment->is_shadowed && !treatment->is_draft) || has_other_names;
    struct mark *mark = is_covered ? mark_ensure(tree, file) : mark_find(tree, file);

    if (!mark)
        return is_covered ? -ENOMEM : 0;
    if (is_folder &&
        (mark->is_hidden > treatment->is_hidden || mark->is_shadowed > treatment->is_shadowed))
        PASS_ON(cover_folder(tree, place, mark));
    if (has_other_names)
        mark_content(mark, treatment);
    mark->is_hidden |= treatment->is_hidden;
    mark->is_shadowed |= treatment->is_shadowed && !treatment->is_draft;

    treatment->is_hidden |= mark->is_hidden;
    treatment->is_shadowed |= mark->is_shadowed;
    treatment->is_secret_source |= mark->is_secret_source;
    if (treatment->is_draft && mark->is_guests_draft)
        treatment->content = CONTENT_UNCHECKED;
    if (mark->content > treatment->content && (!treatment->is_exposed || mark->is_secret_source))
        treatment->content = mark->content;
    return 0;
}
