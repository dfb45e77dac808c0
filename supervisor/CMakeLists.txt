file(GLOB_RECURSE modes CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} modes/*.c)
list(FILTER modes EXCLUDE REGEX "^modes/wrap/init/") # keyweir-wrap, a program of its own
file(GLOB requests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} requests/*.c)

# Sets up namespaces, devices and routes, and compiles the ruleset. The selftest uses it too.
keyweir_library(supervisor-kernel
    SOURCES
        kernel/devices.c
        kernel/foreign.c
        kernel/hooks.c
        kernel/listeners.c
        kernel/namespace.c
        kernel/nft_objects.c
        kernel/nft_rule.c
        kernel/routes.c
        kernel/ruleset_compiler.c
        kernel/secret_mark.c
        kernel/tap.c
    USES netd-kernel
    PACKAGES libmnl libnftnl)
keyweir_library(supervisor
    SOURCES
        additions.c
        agent_start.c
        command_line.c
        controller.c
        covers.c
        detach.c
        ended_run.c
        environment.c
        file_origin.c
        identity.c
        inspection.c
        launch.c
        launch_options.c
        lifecycle.c
        login_hooks.c
        netd_hooks.c
        outcome.c
        outer_settings.c
        overlay.c
        port_holder.c
        ports.c
        preset_advice.c
        project.c
        refusal_advice.c
        refusals.c
        reload.c
        repository.c
        save_target.c
        search_list.c
        secret_changes.c
        serve.c
        shipping.c
        signals.c
        spec.c
        spec_changes.c
        state.c
        supervisor.c
        tls_advice.c
        trim.c
        trust.c
        agent/answers.c
        agent/extras.c
        agent/home.c
        agent/settings.c
        agent/sources.c
        agent/terminal.c
        entry/entry.c
        entry/from_order.c
        entry/from_request.c
        logins/agent_file.c
        logins/callback.c
        logins/gate_link.c
        logins/login.c
        logins/logins.c
        logins/new_login.c
        logins/refresh.c
        ${modes}
        network/gate_process.c
        network/netd_client.c
        network/netd_notices.c
        network/netd_process.c
        network/netd_services.c
        ${requests}
        secrets/fetch.c
        secrets/loans.c
        secrets/login_tokens.c
        secrets/minter.c
        secrets/overlay_values.c
        secrets/redaction.c
        secrets/store.c
        setup/builder.c
        setup/disks.c
        setup/images.c
        setup/order.c
        setup/rebuild.c
    USES audit console control-server parsers policy-compat supervisor-kernel vault-sources
        vm-launcher)
keyweir_embed(supervisor lock_files_yaml conf/lock_files.yaml)

add_executable(keyweir-wrap modes/wrap/init/main.c modes/wrap/init/mounts.c)
target_link_libraries(keyweir-wrap base)
