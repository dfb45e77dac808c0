keyweir_library(console
    SOURCES
        console.c
        interrupt.c
        output_cap.c
        pump.c
    USES vault)
