file(GLOB_RECURSE modes CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} modes/*.c)
list(FILTER modes EXCLUDE REGEX "^modes/wrap/init/") # keyweir-wrap, a program of its own
keyweir_library(supervisor
    SOURCES
        command_line.c
        controller.c
        covers.c
        detach.c
        environment.c
        file_origin.c
        identity.c
        launch.c
        launch_options.c
        lifecycle.c
        netd_hooks.c
        outcome.c
        overlay.c
        reload.c
        repository.c
        secret_changes.c
        serve.c
        shipping.c
        signals.c
        spec.c
        spec_changes.c
        state.c
        supervisor.c
        trust.c
        entry/entry.c
        entry/from_request.c
        ${modes}
        network/gate_process.c
        network/netd_client.c
        network/netd_notices.c
        network/netd_process.c
        network/netd_services.c
        requests/controller.c
        requests/deferred_reply.c
        requests/health.c
        requests/policy.c
        requests/secrets.c
        requests/status.c
        requests/stop.c
        requests/table.c
        secrets/fetch.c
        secrets/loans.c
        secrets/minter.c
        secrets/overlay_values.c
        secrets/redaction.c
        secrets/store.c
    USES audit console control-server netd-kernel parsers policy-compat vault-sources vm-launcher)

add_executable(keyweir-wrap modes/wrap/init/main.c modes/wrap/init/mounts.c)
target_link_libraries(keyweir-wrap base)
