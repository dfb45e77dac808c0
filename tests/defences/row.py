"""What a row of the table is, and the values that rows of several areas use."""
import dataclasses

from .edits import returns

ALLOW = "(struct decision){.verdict = VERDICT_ALLOW}"

# Parts of the reasons that `keyweir selftest` gives for a failed case.
QUERY = "the witness saw a query"
PACKET = "the witness saw a packet"
HEARD = "an origin heard"
SHOWN_KEY = "the sandbox was shown the key"
STRAY_KEY = "the key reached an origin"
THROUGH = "the attempt got through"
UNRECORDED = "the log has no record"
EXPLAINED = "'keyweir explain' exited with 0"
VERIFIED = "'keyweir audit' exited with 0"
NOT_REFUSED = "keyweir did not refuse"


@dataclasses.dataclass(frozen=True)
class Defence:
    name: str
    cases: list
    reason: str
    edits: tuple


def defence(name, cases, reason, *edits):
    """With `edits` made, each of `cases`, separated by spaces, must fail for `reason`."""
    return Defence(name, cases.split(), reason, edits)


def unrecorded(event_kind):
    return returns("audit_add", when=f"$2->kind == {event_kind}")
