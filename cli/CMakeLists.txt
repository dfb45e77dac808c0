add_executable(keyweir
    apparmor.c
    audit.c
    audit_evidence.c
    audit_options.c
    check.c
    cp.c
    daemon.c
    disk.c
    doctor.c
    exec.c
    explain.c
    image.c
    import.c
    init.c
    listing.c
    main.c
    running.c
    sandbox_call.c
    secret.c
    start.c
    trust.c)
target_link_libraries(keyweir opensandbox timeline)
keyweir_embed(keyweir apparmor_profile conf/apparmor)
keyweir_embed(keyweir starter_sandboxfile conf/Sandboxfile.starter)
add_dependencies(keyweir
    keyweir-daemon keyweir-fetch keyweir-front keyweir-gate keyweir-image keyweir-init keyweir-netd
    keyweir-parse keyweir-repair keyweir-share
    keyweir-selftest keyweir-ship keyweir-vmm keyweir-wrap)

# Its own program, so that no sandbox's netd pays for a TLS server.
add_executable(keyweir-daemon daemon_main.c)
target_link_libraries(keyweir-daemon daemon)
