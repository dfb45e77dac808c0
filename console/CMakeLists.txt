keyweir_library(console
    SOURCES
        confirm.c
        console.c
        interrupt.c
        notices.c
        output_cap.c
        pump.c
        screen.c
        user_terminal.c
    USES vault)
