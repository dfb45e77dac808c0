add_executable(keyweir
    apparmor.c audit.c check.c explain.c init.c main.c options.c running.c secret.c start.c)
target_link_libraries(keyweir netd)
keyweir_embed(keyweir apparmor_profile conf/apparmor)
keyweir_embed(keyweir starter_sandboxfile conf/Sandboxfile.starter)
add_dependencies(keyweir keyweir-fetch keyweir-gate keyweir-wrap keyweir-vmm keyweir-init)
