keyweir_library(control
    SOURCES
        message.c
        socket.c
    USES vault
    PACKAGES jansson)
