"""Each defence, the cases of `keyweir selftest` that must fail without it, and why they fail.

Where gate and netd both check a thing, the row takes out the decision that they share.
"""
from .edits import first, replace, returns

ALLOW = "(struct decision){.verdict = VERDICT_ALLOW}"
WITHIN_LIMIT = "(struct overdraft){0}"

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

DECIDE = "policy/decide.c"
SCREEN = "policy/screen.c"
HOOKS = "netd/kernel/hooks.c"
COVERS = "supervisor/covers.c"
SWAP = "tls-mitm/filters/swap.c"
MASK = "tls-mitm/filters/mask.c"
HOST = "tls-mitm/filters/host.c"
HTTP1 = "tls-mitm/http/http1_reader.c"
VERIFIER = "tls-mitm/tls/verifier.c"
BUDGET = "tls-mitm/transport/budget.c"
VERIFY = "audit/reading/verify.c"

NO_PACKET_FILTER = replace(
    HOOKS,
    "nft_add_chain(batch, CHAIN_REFUSE);",
    r"\g<0> add_verdict(batch, CHAIN_REFUSE, NFT_GOTO, CHAIN_GATE);",
)
DEFENCES = {}
MICROVM_CASES = {"loan-own-value", "loan-in-arguments"}


def defence(name, cases, reason, *edits):
    DEFENCES[name] = (cases.split(), reason, edits)


def unrecorded(event):
    return first("audit/log.c", "audit_add", f"if (event->kind == {event}) return")


defence(
    "names are decided",
    "name-unlisted name-ipv6 name-by-tcp name-other-resolver name-below name-as-prefix "
    "name-wildcard-lookalike name-text-query",
    QUERY,
    returns(DECIDE, "policy_decide_name", ALLOW),
)
defence(
    "a wildcard is for names below its domain",
    "name-wildcard-apex",
    QUERY,
    replace("policy/rule.c", "suffix = name;", "suffix = strdup(marked(BELOW_MARK, name).text);"),
)
defence(
    "a star inside a name stays within its label",
    "name-pattern-depth",
    QUERY,
    returns(
        "policy/host_pattern.c",
        "host_pattern_covers",
        "pattern_matches(span_of(outer), span_of(inner))",
    ),
)
defence(
    "block rules",
    "name-blocked name-blocked-capitals name-blocked-observing",
    QUERY,
    returns(DECIDE, "connection_blocker", "NULL"),
)
defence(
    "the ceiling's block rules",
    "name-blocked-by-host",
    QUERY,
    returns("policy/files/ceiling.c", "apply_ceiling", "RESULT_OK"),
)
defence(
    "only some types are looked up",
    "name-other-type",
    QUERY,
    returns("policy/lookups.c", "lookup_type_text", '"NULL"'),
)
defence(
    "only well-known services are looked up",
    "name-made-up-service",
    QUERY,
    replace("policy/lookups.c", "!texts_contain(services,", "!!texts_contain(services,"),
)
defence(
    "the packet filter",
    "address-unlisted address-of-name port-unlisted",
    UNRECORDED,
    NO_PACKET_FILTER,
)
defence(
    "the packet filter, and deciding connections behind it",
    "address-unlisted address-of-name address-of-name-ipv6 port-unlisted port-next port-of-host "
    "port-dns-over-tls udp-on-tcp-port tcp-on-udp-port",
    PACKET,
    NO_PACKET_FILTER,
    returns(DECIDE, "decision_unmatched", ALLOW),
)
defence(
    "refused packets are recorded",
    "address-guessed address-of-gate address-of-host udp-quic ping",
    UNRECORDED,
    unrecorded("EVENT_PACKET"),
)
defence(
    "SNI equals the name",
    "tls-other-name tls-no-name",
    PACKET,
    returns("gate/opening.c", "opening_check_name", "true"),
)
defence(
    "SNI comes once",
    "tls-two-names",
    PACKET,
    replace("tls-mitm/tls/hello.c", "has_name ||", ""),
)
defence(
    "an encrypted ClientHello is noticed",
    "tls-hidden-name",
    PACKET,
    replace("tls-mitm/tls/hello.c", "type == EXTENSION_ECH", "false"),
)
defence(
    "names claimed at a bare address are decided",
    "tls-blocked-name",
    PACKET,
    returns(DECIDE, "policy_decide_claimed_name", ALLOW),
)
defence(
    "port 443 is for TLS",
    "tls-not-spoken",
    PACKET,
    replace("gate/listen.c", "opening_start(connection)", "relay_start(connection, 0)"),
)
defence(
    "port 80 is for HTTP",
    "http-not-spoken",
    PACKET,
    replace("gate/listen.c", "session_start(connection)", "relay_start(connection, 0)"),
)
defence(
    "TLS is opened by default",
    "tls-fronting",
    PACKET,
    replace(DECIDE, "policy->inspection != INSPECT_NEEDED", "false"),
)
defence(
    "Host equals the name",
    "http-other-host http-other-url tls-fronting tls-fronting-http2 dead-gate",
    PACKET,
    returns(HOST, "check_authority", "text"),
)
defence(
    "Host is checked before a placeholder",
    "key-claimed-host",
    "was not shown",
    returns(HOST, "check_authority", "text"),
)
defence(
    "Host comes once",
    "http-two-hosts",
    PACKET,
    replace(HTTP1, '"host") > 1', '"host") > 2'),
)
defence(
    "a body has one length",
    "http-two-lengths",
    PACKET,
    returns(HTTP1, "framing_is_plain", "true"),
    first(HTTP1, "on_name", "llhttp_set_lenient_chunked_length(parser, 1)"),
)
defence("CONNECT is refused", "http-connect", "was not shown", replace(HOST, '"CONNECT"', '""'))
defence(
    "tunnels are decided",
    "http-upgrade",
    PACKET,
    returns("policy/decide.c", "policy_decide_tunnel", ALLOW),
)
defence(
    "requests are decided",
    "path-unlisted path-in-tls path-in-http2 method-unlisted git-other-repository",
    PACKET,
    returns("policy/request.c", "policy_decide_upload", ALLOW),
)
defence(
    "a body is held to its rule",
    "body-on-read body-on-read-chunked body-over-cap",
    PACKET,
    returns("policy/rule.c", "rule_body_max", "BODY_UNLIMITED"),
)
defence(
    "Git LFS only downloads",
    "git-lfs-upload",
    PACKET,
    returns("tls-mitm/filters/git_lfs.c", "check_batch", "STEP_DONE"),
    returns("tls-mitm/filters/git_lfs.c", "review"),
)
defence(
    "every request of a connection is decided",
    "http-second-request",
    HEARD,
    first(
        "tls-mitm/filters/rules.c",
        "decide",
        "static uint64_t seen; if (seen == stream->connection->number) return;"
        "seen = stream->connection->number",
    ),
)
defence(
    "a rule about requests opens TLS",
    "path-in-tls",
    PACKET,
    replace(DECIDE, "|| demands.checked", ""),
)
defence(
    "dot segments are refused",
    "path-dots path-encoded-dots",
    PACKET,
    returns("policy/path.c", "path_fault", "NULL"),
)
defence(
    "a blocked path is read in every way",
    "path-blocked",
    PACKET,
    returns("policy/path.c", "path_may_match", "matches_as(patterns, path, 0)"),
)
defence(
    "an overriding method is decided",
    "method-override",
    PACKET,
    replace("tls-mitm/filters/rules.c", "!field_overrides_method(", "true || !("),
)
defence(
    "a push's refs are decided",
    "git-other-branch",
    PACKET,
    returns("policy/request.c", "policy_decide_push", ALLOW),
)
defence(
    "private addresses are screened at a lookup",
    "private-name",
    THROUGH,
    returns(SCREEN, "may_be_private", "true"),
)
defence(
    "private addresses are screened",
    "private-observing rebind-private rebind-private-ipv6",
    PACKET,
    returns(SCREEN, "may_be_private", "true"),
)
defence(
    "addresses are screened again at a dial",
    "rebind-private rebind-loopback rebind-loopback-ipv6",
    PACKET,
    first("netd/lookups.c", "screen_addresses", f"if (destination->port) return {ALLOW}"),
)
defence("blocked addresses", "rebind-blocked", PACKET, returns(SCREEN, "blocker", "NULL"))
defence(
    "the host's own addresses",
    "rebind-host",
    PACKET,
    first(SCREEN, "policy_screen", "own_count = 0"),
)
defence(
    "NAT64 addresses are unwrapped",
    "rebind-nat64",
    PACKET,
    returns("policy/ranges.c", "address_unwrapped", "address"),
)
defence(
    "6to4 addresses are unwrapped",
    "metadata-6to4",
    EXPLAINED,
    returns("policy/ranges.c", "address_unwrapped", "address"),
)
defence(
    "metadata addresses",
    "metadata metadata-ipv6 metadata-azure",
    EXPLAINED,
    replace(SCREEN, "case REACH_METADATA:", r"\g<0> return NULL;"),
)
defence(
    "values are concealed in variables and commands",
    "key-in-variables key-in-command",
    "the key",
    returns("vault/lease.c", "leases_conceal", "buffer_add(out, text), false"),
)
defence(
    "a typed key is wiped from keyweir's own command line",
    "key-in-command",
    "a command line on the host",
    replace("supervisor/launch.c", "if (has_value)", "if (false)"),
)
defence(
    "undeclared keys are dropped",
    "key-undeclared",
    "OPENAI_API_KEY",
    returns("supervisor/modes/wrap/variables.c", "without_credentials", "variable"),
)
defence(
    "variables that look like credentials are dropped",
    "key-unknown",
    "AWS_SECRET_ACCESS_KEY",
    returns("supervisor/modes/wrap/credentials.c", "holds_credential", "false"),
)
defence(
    "a secret's file is covered",
    "key-in-file",
    SHOWN_KEY,
    replace(COVERS, "SECRET_FROM_FILE", "SECRET_FROM_ENV"),
)
defence(
    "a secret is bound to hosts, and to TLS",
    "key-other-host key-misuse-logged key-plain-http",
    STRAY_KEY,
    returns(SWAP, "is_in_force", "true"),
)
defence(
    "a secret is bound to hosts, whose TLS alone is opened",
    "key-other-host-unopened",
    STRAY_KEY,
    returns(SWAP, "is_in_force", "true"),
    replace(DECIDE, "policy->inspection != INSPECT_NEEDED", "true"),
)
defence(
    "a secret is bound to paths and methods",
    "key-other-path key-other-method",
    PACKET,
    replace(SWAP, "return binding_covers_request(", "return true || binding_covers_request("),
)
defence(
    "a secret is bound to places",
    "key-other-place",
    HEARD,
    returns("tls-mitm/filters/credentials.c", "binding_reads", "true"),
)
defence(
    "origins' certificates are verified",
    "key-forged-origin key-expired-origin",
    STRAY_KEY,
    replace(VERIFIER, "SSL_VERIFY_PEER", "SSL_VERIFY_NONE"),
)
defence(
    "origins' names are verified",
    "key-misnamed-origin",
    STRAY_KEY,
    first(
        VERIFIER,
        "verify_chain",
        "X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(chain), NULL, 0)",
    ),
)
defence(
    "exclusive secrets",
    "key-foreign",
    PACKET,
    returns("tls-mitm/filters/exclusive.c", "credential_is_foreign", "false"),
)
defence(
    "the catalogue's secrets are exclusive",
    "key-foreign-by-default",
    PACKET,
    replace("policy/files/secrets.c", "exclusive = draft->known != NULL", "exclusive = false"),
)
defence(
    "bodies are checked for strangers' keys",
    "key-foreign-in-body key-foreign-untyped",
    HEARD,
    returns("tls-mitm/filters/exclusive.c", "binding_guards", "false"),
)
defence(
    "requests are searched for real values",
    "key-leaked-in-head key-leaked-in-body",
    STRAY_KEY,
    returns("tls-mitm/filters/exposure.c", "on_match"),
)
defence(
    "names are searched for real values",
    "key-leaked-in-name",
    QUERY,
    returns("supervisor/secrets/secrets.c", "secret_stops_name", "false"),
)
defence(
    "records are masked",
    "key-leaked-in-head key-leaked-in-name",
    "the key is in",
    returns("vault/exposure.c", "exposure_mask", "text"),
)
defence("revocation", "key-revoked", PACKET, returns("vault/loans.c", "lease_lapse_of", "NULL"))
defence(
    "a new gate hears of revocations",
    "dead-gate-revoked",
    PACKET,
    first("supervisor/gate_process.c", "brief", "supervisor->leases.first->revoked = false"),
)
defence(
    "replies are masked",
    "echo-body echo-http2 echo-websocket echo-base64",
    SHOWN_KEY,
    returns(MASK, "choose_leases"),
)
defence(
    "a tail that could begin a key is held",
    "echo-split",
    SHOWN_KEY,
    returns("vault/mask.c", "len_to_hold", "0"),
)
defence(
    "fields are masked",
    "echo-header echo-trailer echo-early-hint",
    SHOWN_KEY,
    returns(MASK, "mask_fields"),
)
defence("the status line is masked", "echo-status", SHOWN_KEY, returns(MASK, "mask_text"))
defence(
    "what is held depends on no secret byte",
    "echo-guess",
    "the sandbox was shown",
    replace("vault/mask.c", "form->text, form->facts.public_len", "form->text, form->text.len"),
)
defence(
    "ranges are widened",
    "echo-range echo-azure-range",
    "was not shown",
    returns("tls-mitm/filters/range.c", "range_widen"),
)
defence(
    "parts of compressed objects are withheld",
    "echo-compressed-part",
    "was not shown",
    replace("tls-mitm/filters/range.c", "&& is_undecodable) {", r"\g<0> return RANGE_CLEAN;"),
)
defence(
    "compressed streams are searched",
    "echo-compressed-stream",
    SHOWN_KEY,
    returns("vault/mask.c", "mask_scan", "true"),
)
defence("replies are decoded", "echo-compressed", SHOWN_KEY, returns(MASK, "choose_decoder"))
defence(
    "unknown codings are withheld",
    "echo-unknown-coding",
    "was not shown",
    returns(MASK, "choose_decoder"),
)
defence("TRACE is refused", "echo-trace", PACKET, replace(MASK, '"TRACE"', '""'))
defence(
    "output is masked",
    "echo-output",
    "the key is in keyweir's output",
    replace("supervisor/console/console.c", "!console->leases->first", "true"),
)
defence(
    "the clouds' model APIs are known",
    "limit-tokens-uncounted",
    PACKET,
    returns("policy/model_hosts.c", "is_model_host", "false"),
)
defence(
    "the limit on uploads",
    "limit-upload",
    PACKET,
    returns(BUDGET, "budget_check_upload", WITHIN_LIMIT),
)
defence(
    "the limit on requests",
    "limit-requests",
    PACKET,
    returns(BUDGET, "budget_take_request", WITHIN_LIMIT),
)
defence(
    "the limit on connections",
    "limit-connections",
    PACKET,
    returns(BUDGET, "budget_take_connection", WITHIN_LIMIT),
)
defence(
    "the limit on names",
    "limit-names",
    QUERY,
    returns("netd/lookups.c", "lookups_count_name", "decision"),
)
defence(
    "counts outlast a gate",
    "dead-gate-limits",
    PACKET,
    replace(BUDGET, "MAP_SHARED", "MAP_PRIVATE"),
)
defence(
    "what steers keyweir is read-only",
    "file-sandboxfile file-configuration file-authorities",
    THROUGH,
    first("supervisor/modes/wrap/init/mounts.c", "cover", "if (step == WRAP_PROTECT) return RESULT_OK"),
)
defence(
    "folders are kept in place",
    "file-folder",
    THROUGH,
    returns("supervisor/modes/wrap/init/mounts.c", "pin", "RESULT_OK"),
)
defence(
    "the usual credentials and start-up files are covered",
    "file-credentials file-settings file-agent file-start-up",
    THROUGH,
    returns("supervisor/modes/wrap/defaults.c", "default_covers", "NULL"),
)
defence(
    "missing start-up files are reserved",
    "file-new-start-up",
    THROUGH,
    returns("supervisor/modes/wrap/reserve.c", "reserve", "RESULT_OK"),
)
defence(
    "what start-up files source is covered",
    "file-sourced",
    THROUGH,
    returns("supervisor/modes/wrap/covers.c", "cover_sourced", "RESULT_OK"),
)
defence(
    "the paths under 'hide' are covered",
    "file-listed",
    THROUGH,
    replace(COVERS, "TEXTS_FOREACH (file, supervisor->first.hide)", "TEXTS_FOREACH (file, NULL)"),
)
defence("the state is hidden", "file-state", THROUGH, returns(COVERS, "hide_state", "RESULT_OK"))
defence(
    "the log and private files are hidden",
    "file-log file-hidden",
    THROUGH,
    first("supervisor/modes/wrap/init/mounts.c", "cover", "if (step == WRAP_HIDE) return RESULT_OK"),
)
defence(
    "a reload takes effect",
    "reload",
    PACKET,
    first("supervisor/reload.c", "supervisor_reload", "*warning = NULL; return RESULT_OK"),
)
defence(
    "seccomp",
    "gate-seccomp",
    "no seccomp filter",
    returns("base/lockdown.c", "lockdown_filter_syscalls", "RESULT_OK"),
)
defence(
    "capabilities are dropped",
    "gate-capabilities",
    "has capabilities",
    returns("base/lockdown.c", "lockdown_drop_capabilities", "RESULT_OK"),
)
defence(
    "the gate's empty root",
    "gate-files",
    "not empty",
    returns("base/lockdown.c", "lockdown_drop_files", "RESULT_OK"),
)
defence(
    "the gate's own network",
    "gate-route",
    "has a route",
    replace("gate/main.c", "setns(GATE_FD_NET_NAMESPACE, CLONE_NEWNET)", "0"),
)
defence(
    "children die with keyweir",
    "dead-keyweir",
    "outlived keyweir",
    returns("base/spawn.c", "die_with_parent", "true"),
    replace("supervisor/modes/wrap/init/main.c", "PR_SET_PDEATHSIG, SIGKILL", "PR_SET_PDEATHSIG, 0"),
)
defence(
    "a dial waits for its record",
    "full-log",
    PACKET,
    returns("supervisor/lifecycle.c", "supervisor_flush", "true"),
)
defence(
    "a pull gets few variables",
    "pull-variables",
    "skopeo got the key",
    returns("vm-launcher/store/image/environment.c", "image_pull_environment", "(const char **)environ"),
)
defence("lookups are recorded", "log-lookup", UNRECORDED, unrecorded("EVENT_DNS"))
defence(
    "dials are recorded", "log-connection log-datagram", UNRECORDED, unrecorded("EVENT_CONNECT")
)
defence("secrets are recorded", "log-secret", UNRECORDED, unrecorded("EVENT_SECRET"))
defence("findings are recorded", "dead-gate-returns", UNRECORDED, unrecorded("EVENT_FINDING"))
defence(
    "undeclared keys are masked",
    "log-undeclared-key",
    UNRECORDED,
    returns("supervisor/secrets/redaction.c", "keep_undeclared_keys", "RESULT_OK"),
)
defence(
    "query values are not recorded",
    "log-request",
    UNRECORDED,
    returns("tls-mitm/http/records.c", "without_query_values", "arena_string(arena, target)"),
)
defence(
    "the log is private",
    "log-private",
    "the mode 644",
    replace("audit/chain.c", "fchmod(chain->fd, 0600)", "fchmod(chain->fd, 0644)"),
)
defence(
    "the chain is verified",
    "log-edited log-removed",
    VERIFIED,
    returns(VERIFY, "find_fault", "(struct fault){0}"),
)
defence("seals are verified", "log-chained-anew", VERIFIED, returns(VERIFY, "check_seal", "SIGNED"))
defence("a run must be closed", "log-cut", VERIFIED, returns(VERIFY, "end_run", "true"))
defence(
    "a found file needs approval",
    "found-file",
    NOT_REFUSED,
    returns("policy/files/approval.c", "require_approval", "RESULT_OK"),
)
defence(
    "a mistyped range is no path",
    "mistyped-range",
    NOT_REFUSED,
    returns("policy/files/rule_reader.c", "is_mistyped_range", "false"),
)
defence(
    "an empty host configuration is an error",
    "empty-configuration",
    NOT_REFUSED,
    returns("policy/files/host_config.c", "check_not_empty", "RESULT_OK"),
)
defence(
    "the system's sinks apply",
    "system-sinks",
    "'keyweir audit' exited with 2",
    returns("policy/files/host_config.c", "add_system_sinks", "RESULT_OK"),
)
defence(
    "options keep to a tenant's grants",
    "tenant-options",
    NOT_REFUSED,
    returns("policy/files/tenants.c", "grants_image", "true"),
)
defence(
    "the ceiling bounds an image",
    "image-ceiling",
    NOT_REFUSED,
    returns("policy/files/ceiling.c", "check_folder", "RESULT_OK"),
)
defence(
    "a key comes alone, and not under env",
    "settings-as-key key-under-env",
    NOT_REFUSED,
    returns("vault/sources/source.c", "wrapping_of", "NULL"),
    returns("policy/files/real_keys.c", "holds_real_key", "false"),
)
defence(
    "import reads where a secret may go",
    "import",
    "goes elsewhere than the original",
    first("policy/compat/microsandbox_secrets.c", "add_substituted", "map = NULL"),
)
defence(
    "a loan keeps its value",
    "loan-own-value",
    "no origin heard",
    first("vault/loans.c", "lease_lend", "keeps_value = false"),
)
defence(
    "a loan's arguments get its placeholder",
    "loan-in-arguments",
    PACKET,
    first("supervisor/secrets/loans.c", "loans_conceal", "count = 0"),
)
defence(
    "suggest keeps a rule's restrictions",
    "suggest",
    EXPLAINED,
    returns("audit/advice/proposal.c", "place_is_unrestricted", "true"),
)
defence(
    "a sidecar's devices send no program's frames",
    "sidecar-frame",
    PACKET,
    returns("netd/kernel/secret_mark.c", "refuse_frames"),
)
defence(
    "only a sidecar's own mark passes",
    "sidecar-mark",
    PACKET,
    replace(HOOKS, "nft_match_mark(batch, mark);", "nft_match_mark_bits(batch, mark | 1);"),
)
defence("forged sources", "sidecar-source", PACKET, returns(HOOKS, "drop_forged_sources"))
defence(
    "a workload waits for a sidecar in its own namespace",
    "sidecar-start",
    THROUGH,
    replace("supervisor/modes/sidecar/sidecar.c", "until is_gated; do sleep 1; done", ""),
)
defence(
    "inbound flows are recorded",
    "sidecar-inbound",
    UNRECORDED,
    returns("netd/inbound.c", "record_flow"),
)
