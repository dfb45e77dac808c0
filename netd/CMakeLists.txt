keyweir_library(netd
    SOURCES
        dials.c
        inbound.c
        lookups.c
        redirected_udp.c
        refusals.c
        requests.c
        stand_ins.c
        upkeep.c
        guest/programs.c
        guest/reports.c
        kernel/conntrack.c
        kernel/devices.c
        kernel/foreign.c
        kernel/hooks.c
        kernel/listeners.c
        kernel/namespace.c
        kernel/netlink.c
        kernel/nflog.c
        kernel/nft_batch.c
        kernel/nft_rule.c
        kernel/routes.c
        kernel/ruleset.c
        kernel/secret_mark.c
        kernel/tap.c
        upstream/connector.c
        upstream/names.c
        upstream/outbound.c
        upstream/own_addresses.c
        upstream/records.c
        upstream/resolver_files.c
        upstream/tunnel.c
    USES audit supervisor
    PACKAGES libcares libmnl libnftnl)
# Newer c-ares marks the parsers that version 1.18 has as deprecated.
target_compile_definitions(netd PRIVATE CARES_NO_DEPRECATED)
