keyweir_library(ipc SOURCES channel.c event.c message.c stand_ins.c uplink.c USES policy)
