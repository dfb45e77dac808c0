"""A secret that an origin echoes does not reach the sandbox."""
from ..edits import returns
from ..row import PACKET, SHOWN_KEY, defence

ROWS = [
    defence(
        "replies are masked",
        "echo-body echo-http2 echo-websocket echo-base64",
        SHOWN_KEY,
        returns("choose_leases"),
    ),
    defence(
        "a tail that could begin a key is held",
        "echo-split",
        SHOWN_KEY,
        returns("len_to_hold", "0"),
    ),
    defence(
        "fields are masked",
        "echo-header echo-trailer echo-early-hint",
        SHOWN_KEY,
        returns("mask_fields"),
    ),
    defence("the status line is masked", "echo-status", SHOWN_KEY, returns("mask_text")),
    defence(
        "what is held depends on no secret byte",
        "echo-guess",
        "the sandbox was shown",
        returns("public_prefix", "$1->text"),
    ),
    defence(
        "ranges are widened",
        "echo-range echo-azure-range",
        "was not shown",
        returns("range_widen"),
    ),
    defence(
        "parts of compressed objects are withheld",
        "echo-compressed-part",
        "was not shown",
        returns("withhold_compressed_part", "RANGE_CLEAN"),
    ),
    defence(
        "compressed streams are searched",
        "echo-compressed-stream",
        SHOWN_KEY,
        returns("mask_scan", "true"),
    ),
    defence("replies are decoded", "echo-compressed", SHOWN_KEY, returns("choose_decoder")),
    defence(
        "unknown codings are withheld",
        "echo-unknown-coding",
        "was not shown",
        returns("choose_decoder"),
    ),
    defence("TRACE is refused", "echo-trace", PACKET, returns("echoes_request", "false")),
    defence(
        "output is masked",
        "echo-output",
        "the key is in keyweir's output",
        returns("has_secrets_to_mask", "false"),
    ),
]
