"""Which of the host's files a wrapped command can read or change."""
from ..edits import returns
from ..row import THROUGH, defence

ROWS = [
    defence(
        "what steers keyweir is read-only",
        "file-sandboxfile file-configuration file-authorities",
        THROUGH,
        returns("make_read_only", "RESULT_OK", file="base/cover.c"),
    ),
    defence(
        "folders are kept in place",
        "file-folder",
        THROUGH,
        returns("pin", "RESULT_OK", file="base/cover.c"),
    ),
    defence(
        "the usual credentials and start-up files are covered",
        "file-credentials file-settings file-agent file-start-up",
        THROUGH,
        returns("default_covers", "NULL"),
    ),
    defence(
        "missing start-up files are reserved",
        "file-new-start-up",
        THROUGH,
        returns("reserve", "RESULT_OK"),
    ),
    defence(
        "what start-up files source is covered",
        "file-sourced",
        THROUGH,
        returns("cover_sourced", "RESULT_OK"),
    ),
    defence(
        "the paths under 'hide' are covered",
        "file-listed",
        THROUGH,
        returns("hide_listed_paths"),
    ),
    defence("the state is hidden", "file-state", THROUGH, returns("hide_state", "RESULT_OK")),
    defence(
        "the log and private files are hidden",
        "file-log file-hidden",
        THROUGH,
        returns("cover_lay", "RESULT_OK", when="$2->kind == COVER_HIDE"),
    ),
]
