/* What the usual names of files say about them. Case is ignored, as some file systems ignore it. */
#pragma once

#include "policy/covers/rules.h"

/* `apply` stages files under such names, which are hidden so that no running guest can touch them.
 */
#define APPLY_DRAFT_PREFIX ".keyweir-apply-"

/* What to search a file for. `folder` is the name of the folder that holds it. */
enum content_kind usual_content(struct span folder, struct span name);
/* Such as .env and .env.local, which belong to one machine, unlike .env.example. */
bool is_local_dotenv(struct span name);
/* Such as sed's, which holds the new text of some file until it is renamed. */
bool is_editors_draft(struct span name);
/* Such as .ssh. */
bool is_credentials_folder(struct span name);
/* Such as known_hosts, which may lie in such a folder. */
bool is_public_credential(struct span name);
/* Such as .docker, in which some usual name has a meaning. */
bool is_telling_folder(struct span name);
/* Packages bring their authors' settings along, and no tool reads those. */
bool lies_in_package(const char *path);
/* Whether an editor, a shell or another tool runs the file at `path` without being asked to. */
bool is_run_by_tools(const char *path);
/* Whether files may come to be run just by lying in the folder at `path`, such as .vscode. */
bool may_hold_tools_files(const char *path);

/* Private keys go by any name, so a small file's first bytes are looked at too. */
enum {
    KEY_FILE_SIZE_MIN = 64,
    KEY_FILE_SIZE_MAX = 64 << 10,
    KEY_START_LEN = 96,
};

bool starts_like_key(struct span start);
