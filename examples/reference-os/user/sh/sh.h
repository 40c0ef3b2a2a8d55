/* The shell: parse.c builds a syntax tree, expand.c expands its words, and run.c executes it. */
#ifndef SH_H
#define SH_H

#include <stdbool.h>
#include <stddef.h>

enum node_kind {
	SIMPLE,
	SUBSHELL,
	PIPE,
	AND,
	OR,
	SEQUENCE,
	BACKGROUND
};

/* A word points at its source text, quotes included, until its command runs. */
struct word {
	struct word *next;
	const char *start, *end;
	int descriptor; /* the redirected descriptor, or -1 for an argument */
	int flags;	/* for open(), or -1 if the word names another descriptor */
};

struct node {
	enum node_kind kind;
	struct node *left, *right;
	struct word *words;
};

struct parser {
	const char *next;
	const char *error;  /* NULL if there is no error */
	bool is_incomplete; /* the error is an unexpected end of input */
};

extern int last_status, last_background_pid;

/* Parses up to the end of a line. Returns NULL for an empty line. */
struct node *parse_line(struct parser *parser);
void free_tree(struct node *node);

/* Both return memory from allocate_zeroed_memory(). Unquoted words that expand to "" are omitted.
 */
char *expand_word(const struct word *word);
char **expand_arguments(const struct word *words);
void free_arguments(char **arguments);

void run_node(const struct node *node);

/* Exits the shell if out of memory. */
void *allocate_zeroed_memory(size_t size);

#endif
