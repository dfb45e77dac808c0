/* Declares the function of each command in commands.def. */
#pragma once

/* argv[0] is the command's name. Each returns the exit status. */
#define COMMAND(word, text) int command_##word(int argc, char **argv);
#include "cli/commands/commands.def"
#undef COMMAND
