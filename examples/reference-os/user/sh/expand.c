/* Expands quotes, backslashes, $?, $!, $$ and $NAME. There is no field splitting. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sh.h"

/* Advances *cursor past the variable name that follows a '$', and returns its value. */
static const char *expand_variable(const char **cursor, const char *end)
{
	static char text[64];
	int first = *cursor < end ? **cursor : 0;
	size_t length = 0;
	const char *value;

	if (first == '?' || first == '!' || first == '$') {
		int number = first == '?'   ? last_status
			     : first == '!' ? last_background_pid
					    : getpid();

		++*cursor;
		return itoa(number, text, 10);
	}
	if (!isalpha(first & 0xff) && first != '_')
		return "$";
	for (; *cursor < end && (isalnum((unsigned char)**cursor) || **cursor == '_'); ++*cursor)
		if (length < sizeof(text) - 1)
			text[length++] = **cursor;
	text[length] = '\0';
	value = getenv(text);
	return value ? value : "";
}

/* Returns the expanded length, and stores the text in `to` unless that is NULL. */
static size_t expand_word_into(char *to, const struct word *word)
{
	size_t length = 0;
	char quote = 0;

	for (const char *cursor = word->start; cursor < word->end;) {
		const char *chunk = cursor++;
		size_t size = 1;

		if (quote ? *chunk == quote : *chunk == '\'' || *chunk == '"') {
			quote = quote ? 0 : *chunk;
			size = 0;
		} else if (*chunk == '$' && quote != '\'') {
			chunk = expand_variable(&cursor, word->end);
			size = strlen(chunk);
		} else if (*chunk == '\\' && quote != '\'' && cursor < word->end &&
			   (!quote || strchr("\"\\$\n", *cursor))) {
			chunk = cursor++;
			size = *chunk != '\n';
		}
		if (to)
			memcpy(to + length, chunk, size);
		length += size;
	}
	return length;
}

char *expand_word(const struct word *word)
{
	char *text = allocate_zeroed_memory(expand_word_into(NULL, word) + 1);

	expand_word_into(text, word);
	return text;
}

static bool is_argument(const struct word *word)
{
	size_t length = word->end - word->start;

	return word->descriptor < 0 &&
	       (memchr(word->start, '"', length) || memchr(word->start, '\'', length) ||
		expand_word_into(NULL, word));
}

char **expand_arguments(const struct word *words)
{
	size_t count = 0;
	char **arguments;

	for (const struct word *word = words; word; word = word->next)
		count++;
	arguments = allocate_zeroed_memory((count + 1) * sizeof(*arguments));
	for (count = 0; words; words = words->next)
		if (is_argument(words))
			arguments[count++] = expand_word(words);
	return arguments;
}

void free_arguments(char **arguments)
{
	for (char **argument = arguments; *argument; argument++)
		free(*argument);
	free(arguments);
}
