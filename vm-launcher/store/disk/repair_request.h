/* What keyweir-repair is told. Its standard input is the disk. */
#pragma once

enum repair_fd {
    REPAIR_FD_REQUEST = 3, /* a file with a name-value list of the fields below */
    REPAIR_FD_COUNT,
};

#define REPAIR_E2FSCK "e2fsck" /* the program's path */
#define REPAIR_OPTION "option" /* how e2fsck is to answer its own questions: -p or -y */
