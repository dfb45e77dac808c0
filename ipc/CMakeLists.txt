keyweir_library(ipc SOURCES channel.c event.c guest_notice.c message.c refusal.c stand_ins.c uplink.c USES policy)
