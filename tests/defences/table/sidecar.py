"""A sidecar, whose workload shares its network namespace."""
from ..edits import does_only, returns
from ..row import PACKET, THROUGH, UNRECORDED, defence

ROWS = [
    defence(
        "a sidecar's devices send no program's frames",
        "sidecar-frame",
        PACKET,
        returns("refuse_frames"),
    ),
    defence(
        "only a sidecar's own mark passes",
        "sidecar-mark",
        PACKET,
        does_only(
            "accept_mark",
            "nft_begin_rule($1, $2); nft_match_mark_bits($1, $3 | 1);"
            "nft_end_with($1, NF_ACCEPT, NULL)",
        ),
    ),
    defence("forged sources", "sidecar-source", PACKET, returns("drop_forged_sources")),
    defence(
        "a workload waits for a sidecar in its own namespace",
        "sidecar-start",
        THROUGH,
        returns("wait_for_sidecar_script", '""'),
    ),
    defence("inbound flows are recorded", "sidecar-inbound", UNRECORDED, returns("record_flow")),
]
