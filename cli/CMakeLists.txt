add_executable(keyweir
    apparmor.c audit.c check.c cp.c disk.c doctor.c exec.c explain.c image.c init.c listing.c
    main.c options.c running.c secret.c start.c)
target_link_libraries(keyweir netd)
keyweir_embed(keyweir apparmor_profile conf/apparmor)
keyweir_embed(keyweir starter_sandboxfile conf/Sandboxfile.starter)
add_dependencies(keyweir
    keyweir-fetch keyweir-gate keyweir-image keyweir-init keyweir-share keyweir-vmm keyweir-wrap)
