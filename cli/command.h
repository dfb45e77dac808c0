/* The subcommands. Each is one row of the table in main.c. */
#pragma once

#include <stdbool.h>

/* argv[0] is the subcommand's name. Each returns the exit status. */
int command_apparmor(int argc, char **argv);
int command_attach(int argc, char **argv);
int command_suggest(int argc, char **argv);
int command_audit(int argc, char **argv);
int command_check(int argc, char **argv);
int command_trust(int argc, char **argv);
int command_cp(int argc, char **argv);
int command_daemon(int argc, char **argv);
int command_disk(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_image(int argc, char **argv);
int command_import(int argc, char **argv);
int command_init(int argc, char **argv);
int command_ls(int argc, char **argv);
int command_ready(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_run(int argc, char **argv);
int command_secret(int argc, char **argv);
int command_sidecar(int argc, char **argv);
int command_stop(int argc, char **argv);
int command_wrap(int argc, char **argv);

/* One gates this network namespace. */
bool sidecar_is_ready(void);
