keyweir_library(base
    SOURCES
        accept.c
        address.c
        arena.c
        base64.c
        buffer.c
        child.c
        clock.c
        datagram.c
        error.c
        file.c
        folders.c
        handover.c
        helper.c
        id_map.c
        lockdown.c
        name.c
        netns.c
        nvlist.c
        options.c
        paths.c
        percent.c
        queue.c
        random.c
        readiness.c
        redaction.c
        sha256.c
        span.c
        spawn.c
        streams.c
        table.c
        text.c
        texts.c
        wiping_free.c
    PACKAGES libevent_core libidn2 libseccomp nettle)

keyweir_library(base-json SOURCES json_text.c USES base PACKAGES jansson)
