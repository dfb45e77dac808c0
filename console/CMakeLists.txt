keyweir_library(console
    SOURCES
        confirm.c
        console.c
        interrupt.c
        output_cap.c
        pump.c
        user_terminal.c
    USES vault)
