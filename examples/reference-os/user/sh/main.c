/* sh [FILE | -c COMMANDS]. With neither, it reads standard input, and prompts on the console. */
#include <fcntl.h>
#include <os.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sh.h"

#define SYNTAX_ERROR 2
#define READ_SIZE 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void *check_allocation(void *memory)
{
	if (!memory)
		_exit(complain("memory"));
	return memory;
}

void *allocate_zeroed_memory(size_t size)
{
	return check_allocation(calloc(1, size));
}

/* Runs complete lines up to the end or a syntax error. Returns the first line not run. */
static const char *run_lines(struct parser *parser)
{
	while (*parser->next) {
		const char *line = parser->next;
		struct node *tree = parse_line(parser);

		if (!parser->error)
			run_node(tree);
		free_tree(tree);
		if (parser->error)
			return line;
	}
	return parser->next;
}

static void report_syntax_error(const struct parser *parser)
{
	if (parser->error) {
		fiprintf(stderr, "sh: syntax error: %s\n", parser->error);
		last_status = SYNTAX_ERROR;
	}
}

static int run_text(const char *text)
{
	struct parser parser = {.next = text + (strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3)};

	run_lines(&parser);
	report_syntax_error(&parser);
	return last_status;
}

/* Appends one read to *text. Returns false at end of file. */
static bool read_chunk(int descriptor, char **text)
{
	size_t length = strlen(*text);
	ssize_t byte_count;

	*text = check_allocation(realloc(*text, length + READ_SIZE + 1));
	byte_count = read(descriptor, *text + length, READ_SIZE);
	if (byte_count < 0)
		_exit(complain("read"));
	(*text)[length + byte_count] = '\0';
	return byte_count;
}

static void run_interactive_loop(char **text)
{
	while (write(STDERR_FILENO, **text ? "> " : "$ ", 2), read_chunk(STDIN_FILENO, text)) {
		struct parser parser = {.next = *text};
		const char *rest = run_lines(&parser);

		if (!parser.is_incomplete) {
			report_syntax_error(&parser);
			rest = "";
		}
		memmove(*text, rest, strlen(rest) + 1);
	}
}

int main(int argc, char **argv)
{
	int descriptor = STDIN_FILENO, status;
	char *text;

	if (argc > 2 && !strcmp(argv[1], "-c"))
		return run_text(argv[2]);
	if (argc > 1 && (descriptor = open(argv[1], O_RDONLY)) < 0)
		return complain(argv[1]);
	text = allocate_zeroed_memory(1);
	if (isatty(descriptor))
		run_interactive_loop(&text);
	while (read_chunk(descriptor, &text))
		;
	if (argc > 1)
		close(descriptor);
	status = run_text(text);
	free(text);
	return status;
}
