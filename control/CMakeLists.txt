# The protocol and its client.
keyweir_library(control
    SOURCES
        client.c
        codec.c
        connection.c
        controller_layouts.c
        copy.c
        directory.c
        json.c
        launch.c
        layout_decode.c
        layout_encode.c
        messages.c
        status_layout.c
        watch.c
    USES base base-json)

keyweir_library(control-server SOURCES handshake.c server.c USES control)
