keyweir_library(netd
    SOURCES accept.c commands.c console.c control.c control_message.c control_socket.c
            covers.c detach.c dials.c environment.c gate_process.c launch.c lifecycle.c loans.c
            interrupt.c redaction.c shipping.c stand_ins.c status.c trust.c upkeep.c
            lookups.c memento.c pump.c refusals.c reload.c repository.c requests.c secrets.c
            kernel/conntrack.c kernel/devices.c kernel/foreign.c kernel/hooks.c kernel/listeners.c
            kernel/namespace.c kernel/netlink.c kernel/nflog.c kernel/nft_batch.c kernel/routes.c
            kernel/nft_rule.c kernel/ruleset.c kernel/secret_mark.c kernel/tap.c
            links/inbound.c links/pod_devices.c
            links/attach.c links/export.c links/redirected_udp.c links/sidecar.c links/wrap.c
            links/wrap_covers.c links/wrap_credentials.c links/wrap_defaults.c
            links/wrap_script.c links/wrap_sourced.c
            links/wrap_reserve.c links/wrap_trace.c links/wrap_variables.c output_cap.c
            sources/child.c sources/fetch.c sources/minter.c
            upstream/connector.c upstream/names.c upstream/outbound.c upstream/own_addresses.c
            upstream/records.c upstream/resolver_files.c upstream/tunnel.c
            vm/idle.c vm/jobs.c vm/link.c vm/ports.c vm/prepare.c vm/programs.c vm/reports.c
            vm/storage.c vm/tasks.c
    USES audit vault-sources vm-launcher
    PACKAGES libcares libmnl libnftnl)
# Newer c-ares marks the parsers that version 1.18 has as deprecated.
target_compile_definitions(netd PRIVATE CARES_NO_DEPRECATED)

add_executable(keyweir-wrap links/wrap_main.c links/wrap_mounts.c)
target_link_libraries(keyweir-wrap base)

# Its own program, so that no other process pays for loading libcurl.
pkg_check_modules(libcurl REQUIRED IMPORTED_TARGET libcurl)
add_executable(keyweir-fetch fetch/main.c)
target_link_libraries(keyweir-fetch base PkgConfig::libcurl)

add_executable(keyweir-ship ship/main.c ship/otlp.c ship/syslog.c)
target_link_libraries(keyweir-ship netd PkgConfig::libcurl PkgConfig::libssl)
