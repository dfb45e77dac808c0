/* Tells systemd that this service has started, if systemd asks for that (Type=notify). */
#pragma once

void announce_readiness(void);
