file(GLOB commands CONFIGURE_DEPENDS commands/*.c audit/*.c)
add_executable(keyweir
    main.c common/covered_files.c common/docker_options.c common/kept_changes.c common/listing.c
    common/sandbox_call.c
    common/start_options.c common/unknown_command.c ${commands})
target_link_libraries(keyweir policy-compat supervisor timeline)
keyweir_embed(keyweir apparmor_profile conf/apparmor)
keyweir_embed(keyweir starter_sandboxfile conf/Sandboxfile.starter)
add_dependencies(keyweir
    keyweir-daemon keyweir-fetch keyweir-front keyweir-gate keyweir-image keyweir-init keyweir-netd
    keyweir-inspect keyweir-opensandbox keyweir-parse keyweir-repair keyweir-share
    keyweir-changes keyweir-selftest keyweir-ship keyweir-vmm keyweir-wrap)
