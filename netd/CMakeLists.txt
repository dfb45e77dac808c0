# The supervisor uses these two as well: it speaks netlink, and resolves token services' names.
keyweir_library(netd-kernel
    SOURCES
        kernel/conntrack.c
        kernel/netlink.c
        kernel/nflog.c
        kernel/nft_batch.c
        kernel/ruleset.c
    USES netd-upstream
    PACKAGES libmnl libnftnl)
keyweir_library(netd-upstream
    SOURCES
        upstream/connector.c
        upstream/names.c
        upstream/outbound.c
        upstream/own_addresses.c
        upstream/records.c
        upstream/resolver_copies.c
        upstream/resolver_files.c
        upstream/tunnel.c
    USES ipc
    PACKAGES libcares)
# Newer c-ares marks the parsers that version 1.18 has as deprecated.
target_compile_definitions(netd-upstream PRIVATE CARES_NO_DEPRECATED)

keyweir_library(netd
    SOURCES
        dials.c
        gate_link.c
        gate_requests.c
        inbound.c
        lookups.c
        redirected_udp.c
        refusals.c
        services.c
        stand_in_files.c
        stand_ins.c
        supervisor_link.c
        supervisor_requests.c
        upkeep.c
        guest/programs.c
        guest/reports.c
    USES audit netd-kernel)

add_executable(keyweir-netd host_files.c main.c)
target_link_libraries(keyweir-netd netd)
