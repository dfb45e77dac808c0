add_executable(keyweir-gate
    exposure.c
    listen.c
    main.c
    messages.c
    relay.c
    stop.c
    tls_hello.c
    udp.c)
target_link_libraries(keyweir-gate dns tls-mitm)
