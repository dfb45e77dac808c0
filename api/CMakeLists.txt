keyweir_library(api
    SOURCES fields.c listen.c route.c
    USES base
    PACKAGES jansson)

keyweir_library(api-server
    SOURCES server/answer.c server/connection.c server/request.c
    USES base llhttp
    PACKAGES libevent_core)

keyweir_library(opensandbox
    SOURCES
        opensandbox/compile.c
        opensandbox/egress.c
        opensandbox/front.c
        opensandbox/policy_routes.c
        opensandbox/routes.c
        opensandbox/settings.c
        opensandbox/stored_rules.c
        opensandbox/vault_binding.c
        opensandbox/vault_routes.c
    USES api control policy-compat vault-sources)

add_executable(keyweir-opensandbox opensandbox/main.c)
target_link_libraries(keyweir-opensandbox opensandbox)

add_executable(keyweir-front opensandbox/front_main.c)
target_link_libraries(keyweir-front api-server)

keyweir_library(timeline SOURCES timeline/timeline.c USES api api-server audit)

file(GLOB daemon_routes CONFIGURE_DEPENDS daemon/routes/*.c)
keyweir_library(daemon
    SOURCES
        daemon/admission.c
        daemon/daemon.c
        daemon/common/answer.c
        daemon/common/call.c
        daemon/common/request.c
        daemon/common/sandboxfile.c
        daemon/common/startup.c
        daemon/common/survey.c
        ${daemon_routes}
    USES api api-server audit console control copy vault-sources
    PACKAGES libevent_openssl libssl)
keyweir_embed(daemon openapi_json docs/openapi.json)

add_executable(keyweir-daemon daemon/main.c)
target_link_libraries(keyweir-daemon daemon)
