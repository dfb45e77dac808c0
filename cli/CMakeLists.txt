add_executable(keyweir
    main.c
    options.c
)
target_link_libraries(keyweir base policy)
