"""Configuration that keyweir must refuse, or must not widen."""
from ..edits import does_first, returns
from ..row import EXPLAINED, NOT_REFUSED, defence

ROWS = [
    defence(
        "a found file needs approval",
        "found-file",
        NOT_REFUSED,
        returns("require_approval", "RESULT_OK"),
    ),
    defence(
        "a mistyped range is no path",
        "mistyped-range",
        NOT_REFUSED,
        returns("is_mistyped_range", "false"),
    ),
    defence(
        "an empty host configuration is an error",
        "empty-configuration",
        NOT_REFUSED,
        returns("check_not_empty", "RESULT_OK"),
    ),
    defence(
        "the system's sinks apply",
        "system-sinks",
        "'keyweir audit' exited with 2",
        returns("add_system_sinks", "RESULT_OK"),
    ),
    defence(
        "options keep to a tenant's grants",
        "tenant-options",
        NOT_REFUSED,
        returns("grants_image", "true"),
    ),
    defence(
        "the ceiling bounds an image",
        "image-ceiling",
        NOT_REFUSED,
        returns("check_folder", "RESULT_OK"),
    ),
    defence(
        "a key comes alone, and not under env",
        "settings-as-key key-under-env",
        NOT_REFUSED,
        returns("wrapping_of", "NULL"),
        returns("holds_real_key", "false"),
    ),
    defence(
        "import reads where a secret may go",
        "import",
        "goes elsewhere than the original",
        does_first("add_substituted", "$2 = NULL"),
    ),
    defence(
        "suggest keeps a rule's restrictions",
        "suggest",
        EXPLAINED,
        returns("host_use_is_unrestricted", "true"),
    ),
]
