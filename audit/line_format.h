/* How the lines of a log start, for the readers that look at bytes before they parse JSON. */
#pragma once

#define RECORD_START "{\"v\":1,"
#define RECORD_START_WITH_SEQ RECORD_START "\"seq\":"
/* The first record of a run. */
#define FIRST_RECORD_START RECORD_START_WITH_SEQ "1,"
