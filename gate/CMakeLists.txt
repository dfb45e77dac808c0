add_executable(keyweir-gate
    exposure.c
    flows.c
    listen.c
    main.c
    opening.c
    orders.c
    relay.c
    stop.c)
target_link_libraries(keyweir-gate dns tls-mitm)
