/*
 * list     = chain { (";" | "&" | newline) chain }
 * chain    = pipeline { ("&&" | "||") pipeline }
 * pipeline = command { "|" command }
 * command  = "(" list ")" { redirection } | (word | redirection) { word | redirection }
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "sh.h"

#define BLANKS " \t\r"
#define OPERATORS ";&|()<>\n"

static struct node *parse_list(struct parser *parser, bool nested);

static void set_syntax_error(struct parser *parser, const char *error)
{
	if (parser->error)
		return;
	parser->error = error;
	parser->is_incomplete = !*parser->next;
}

static char peek_char(struct parser *parser)
{
	for (;;) {
		parser->next += strspn(parser->next, BLANKS);
		if (strncmp(parser->next, "\\\n", 2) != 0)
			break;
		parser->next += 2;
	}
	if (*parser->next == '#')
		parser->next += strcspn(parser->next, "\n");
	return *parser->next;
}

static bool accept_token(struct parser *parser, const char *token)
{
	peek_char(parser);
	if (parser->error || strncmp(parser->next, token, strlen(token)) != 0)
		return false;
	parser->next += strlen(token);
	return true;
}

static void skip_newlines(struct parser *parser)
{
	while (accept_token(parser, "\n"))
		;
}

static struct node *create_node(enum node_kind kind, struct node *left, struct node *right)
{
	struct node *node = allocate_zeroed_memory(sizeof(*node));

	*node = (struct node){kind, left, right, NULL};
	return node;
}

static void skip_word(struct parser *parser)
{
	char quote = 0;

	for (; *parser->next && (quote || !strchr(BLANKS OPERATORS, *parser->next));
	     parser->next++) {
		char c = *parser->next;

		if (c == '\\' && quote != '\'' && parser->next[1])
			parser->next++;
		else if (c == quote)
			quote = 0;
		else if (!quote && (c == '\'' || c == '"'))
			quote = c;
	}
	if (quote)
		set_syntax_error(parser, "unterminated quote");
}

static void parse_redirection(struct parser *parser, struct word *word)
{
	const char *cursor = parser->next + (isdigit((unsigned char)*parser->next) ? 1 : 0);

	word->descriptor = -1;
	if (*cursor != '<' && *cursor != '>')
		return;
	word->descriptor = cursor > parser->next ? *parser->next - '0' : *cursor == '>';
	parser->next = cursor;
	if (accept_token(parser, ">>"))
		word->flags = O_WRONLY | O_CREAT | O_APPEND;
	else if (accept_token(parser, ">&") || accept_token(parser, "<&"))
		word->flags = -1;
	else
		word->flags = *parser->next++ == '>' ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY;
	peek_char(parser);
}

static struct node *parse_command(struct parser *parser)
{
	struct node *node = create_node(SIMPLE, NULL, NULL);
	struct word **link = &node->words;

	if (accept_token(parser, "(")) {
		node->kind = SUBSHELL;
		node->left = parse_list(parser, true);
		if (!accept_token(parser, ")"))
			set_syntax_error(parser, "expected ')'");
	}
	while (!parser->error && !strchr(";&|()\n", peek_char(parser))) {
		struct word *word = *link = allocate_zeroed_memory(sizeof(*word));

		parse_redirection(parser, word);
		word->start = parser->next;
		skip_word(parser);
		word->end = parser->next;
		if (word->start == word->end)
			set_syntax_error(parser, "expected a file name after the redirection");
		if (node->kind == SUBSHELL && word->descriptor < 0)
			set_syntax_error(parser, "unexpected word after ')'");
		link = &word->next;
	}
	if (node->kind == SIMPLE && !node->words)
		set_syntax_error(parser, "expected a command");
	return node;
}

static struct node *parse_pipeline(struct parser *parser)
{
	struct node *node = parse_command(parser);

	if (peek_char(parser) != '|' || parser->next[1] == '|' || !accept_token(parser, "|"))
		return node;
	skip_newlines(parser);
	return create_node(PIPE, node, parse_pipeline(parser));
}

static struct node *parse_chain(struct parser *parser)
{
	struct node *node = parse_pipeline(parser);

	for (bool is_and; (is_and = accept_token(parser, "&&")) || accept_token(parser, "||");) {
		skip_newlines(parser);
		node = create_node(is_and ? AND : OR, node, parse_pipeline(parser));
	}
	return node;
}

static struct node *parse_list(struct parser *parser, bool nested)
{
	struct node *list = NULL, **link = &list;

	for (;;) {
		struct node *node;

		if (nested)
			skip_newlines(parser);
		if (parser->error || strchr(")\n", peek_char(parser)))
			return list;
		node = parse_chain(parser);
		if (accept_token(parser, "&")) {
			node = create_node(BACKGROUND, node, NULL);
			accept_token(parser, ";");
		} else if (!accept_token(parser, ";") && peek_char(parser) == '(') {
			set_syntax_error(parser, "unexpected parenthesis");
		}
		*link = create_node(SEQUENCE, node, NULL);
		link = &(*link)->right;
	}
}

struct node *parse_line(struct parser *parser)
{
	struct node *list = parse_list(parser, false);

	if (!accept_token(parser, "\n") && peek_char(parser))
		set_syntax_error(parser, "unexpected parenthesis");
	return list;
}

void free_tree(struct node *node)
{
	if (!node)
		return;
	for (struct word *word = node->words, *next; word; word = next) {
		next = word->next;
		free(word);
	}
	free_tree(node->left);
	free_tree(node->right);
	free(node);
}
