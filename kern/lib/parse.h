/* Splits text into commands and tokens, accepting any whitespace, letter case and line ending. */
#ifndef KPROF_PARSE_H
#define KPROF_PARSE_H

#include <kprof/kprof.h>

/* Not NUL-terminated: print it with "%.*s", KPROF_FORMAT_TOKEN(token). */
struct kprof_token {
	const char *data;
	size_t length;
};

#define KPROF_FORMAT_TOKEN(token) (int)((token).length < 40 ? (token).length : 40), (token).data

/*
 * Removes the next command from *text, skipping blank lines, `#` comments and a byte-order mark.
 * Returns 1, 0 at the end, or an error if the command is longer than KPROF_LINE_MAX.
 */
int kprof_read_command(struct kprof_token *text, struct kprof_token *command,
		       struct kprof_error *error);

/* Removes the next token from *command. Returns an empty token at the end. */
struct kprof_token kprof_read_token(struct kprof_token *command);

/* Removes the prefix of *token through `separator`, and returns it without the separator. */
struct kprof_token kprof_split_token(struct kprof_token *token, char separator);

/* Ignores letter case; `name` is in lower case. */
bool kprof_token_equals(struct kprof_token token, const char *name);

/* Returns the index of `token` in `choices`, such as "off|on", or an error that names `label`. */
int kprof_parse_choice(struct kprof_token token, const char *label, const char *choices,
		       struct kprof_error *error);

/* Parses decimal, or hexadecimal after 0x. The error names `label`, `min` and `max`. */
int kprof_parse_number(struct kprof_token token, const char *label, uint64_t min, uint64_t max,
		       uint64_t *value, struct kprof_error *error);

/* Hexadecimal, with or without 0x. */
int kprof_parse_hex(struct kprof_token token, const char *label, uint64_t max, uint64_t *value,
		    struct kprof_error *error);

/* Returns an error if `command` has another token. */
int kprof_parse_end(struct kprof_token command, struct kprof_error *error);

/*
 * Runs one command. It only validates in the first pass, and executes in the second, with `apply`.
 */
typedef int kprof_command_runner(struct kprof_token command, bool apply, struct kprof_error *error);

/* Runs every command in `text`, or none if one is invalid. */
int kprof_run_commands(const char *text, size_t length, kprof_command_runner *run,
		       struct kprof_error *error);

#endif
