keyweir_library(base
    SOURCES address.c arena.c buffer.c clock.c datagram.c error.c file.c folders.c
            handover.c identity.c lockdown.c name.c paths.c percent.c queue.c random.c readiness.c
            redaction.c span.c
            spawn.c table.c text.c texts.c wiping_free.c
    PACKAGES libevent_core libidn2 libseccomp)
