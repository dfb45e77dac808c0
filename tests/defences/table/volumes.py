"""How the files in a guest's volumes are treated."""
from ..edits import does_first, returns
from ..row import THROUGH, UNRECORDED, defence

ROWS = [
    defence(
        "a guest's writes are recorded",
        "volume-shared",
        UNRECORDED,
        returns("record_change", file="tree/recorder.c"),
    ),
    defence(
        "what git runs is shadowed",
        "volume-shadowed",
        THROUGH,
        returns("git_role_of", "(struct git_role){0}"),
        returns("inspector_study_repository", "RESULT_OK"),
    ),
    defence(
        "what steers keyweir is shadowed",
        "volume-policy file-folder file-configuration file-authorities",
        THROUGH,
        returns("cover_rules_find", "NULL"),
    ),
    defence(
        "a volume's .env is redacted",
        "volume-redacted",
        "the sandbox was shown",
        returns("usual_content", "CONTENT_UNCHECKED"),
    ),
    defence(
        "a volume's keys are hidden",
        "volume-hidden",
        THROUGH,
        returns("redact_file", "FILE_AS_IS"),
    ),
    defence(
        "a private volume's changes are kept aside",
        "volume-private",
        THROUGH,
        does_first("confinement_enter", "$1->plan->volumes[0].is_private = false"),
    ),
]
