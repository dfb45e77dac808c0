/* The answer to a word that is no command. */
#pragma once

/* Names the command that is probably meant. `parent` is "" or such as "audit ", and `known` has its
 * commands, separated by spaces. Returns the exit status. */
int unknown_command_report(const char *parent, const char *word, const char *known);
