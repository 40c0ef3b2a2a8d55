/* The command tokenizer: see parse.h. */
#include "parse.h"

#include "bytes.h"
#include "math64.h"
#include "printf.h"

static void consume_bytes(struct kprof_token *token, size_t count)
{
	token->data += count;
	token->length -= count;
}

static char convert_to_lowercase(char character)
{
	return (char)(character >= 'A' && character <= 'Z' ? character + ('a' - 'A') : character);
}

/* Returns the length of a leading whitespace character, which includes NUL, NBSP and a BOM. */
static size_t get_whitespace_length(struct kprof_token text)
{
	const unsigned char *bytes = (const unsigned char *)text.data;

	if (text.length >= 1 && (bytes[0] == ' ' || bytes[0] == '\t' || bytes[0] == 0))
		return 1;
	if (text.length >= 2 && bytes[0] == 0xc2 && bytes[1] == 0xa0)
		return 2;
	if (text.length >= 3 && bytes[0] == 0xef && bytes[1] == 0xbb && bytes[2] == 0xbf)
		return 3;
	return 0;
}

static void skip_whitespace(struct kprof_token *text)
{
	for (size_t size; (size = get_whitespace_length(*text));)
		consume_bytes(text, size);
}

static bool is_line_terminator(char byte)
{
	return byte == '\n' || byte == '\r';
}

static bool is_utf16(struct kprof_token text)
{
	const unsigned char *bytes = (const unsigned char *)text.data;

	return text.length >= 2 && bytes[0] >= 0xfe && (bytes[0] ^ bytes[1]) == 1;
}

int kprof_read_command(struct kprof_token *text, struct kprof_token *command,
		       struct kprof_error *error)
{
	if (is_utf16(*text))
		return kprof_set_error(error, KPROF_INVALID,
				       "commands are encoded as UTF-16; expected UTF-8");
	while (text->length) {
		skip_whitespace(text);
		command->data = text->data;
		while (text->length && !is_line_terminator(*text->data) && *text->data != ';' &&
		       *text->data != '#')
			consume_bytes(text, 1);
		command->length = (size_t)(text->data - command->data);
		if (text->length && *text->data == '#')
			while (text->length && !is_line_terminator(*text->data))
				consume_bytes(text, 1);
		if (text->length)
			consume_bytes(text, 1);
		if (command->length > KPROF_LINE_MAX)
			return kprof_set_error(error, KPROF_INVALID,
					       "command too long: %zu bytes, and the limit is %d",
					       command->length, KPROF_LINE_MAX);
		if (command->length)
			return 1;
	}
	return 0;
}

struct kprof_token kprof_read_token(struct kprof_token *command)
{
	skip_whitespace(command);

	struct kprof_token token = {command->data, 0};

	for (; command->length && !get_whitespace_length(*command); consume_bytes(command, 1))
		token.length++;
	return token;
}

struct kprof_token kprof_split_token(struct kprof_token *token, char separator)
{
	struct kprof_token prefix = {token->data, 0};

	while (prefix.length < token->length && prefix.data[prefix.length] != separator)
		prefix.length++;

	size_t consumed = kprof_min(prefix.length + 1, token->length);

	token->data += consumed;
	token->length -= consumed;
	return prefix;
}

/* Returns true if `name` begins with `token`, followed by its end or `|`. */
static bool matches_choice(struct kprof_token token, const char *name)
{
	for (size_t i = 0; i < token.length; i++)
		if (!name[i] || name[i] == '|' || convert_to_lowercase(token.data[i]) != name[i])
			return false;
	return !name[token.length] || name[token.length] == '|';
}

bool kprof_token_equals(struct kprof_token token, const char *name)
{
	return matches_choice(token, name);
}

int kprof_parse_choice(struct kprof_token token, const char *label, const char *choices,
		       struct kprof_error *error)
{
	int index = 0;

	for (const char *choice = choices; *choice; choice++) {
		if ((choice == choices || choice[-1] == '|') && matches_choice(token, choice))
			return index;
		index += *choice == '|';
	}
	if (!token.length)
		return kprof_set_error(error, KPROF_INVALID, "%s: missing argument; expected %s",
				       label, choices);
	return kprof_set_error(error, KPROF_INVALID, "%s: invalid argument '%.*s'; expected %s",
			       label, KPROF_FORMAT_TOKEN(token), choices);
}

static bool parse_digits(struct kprof_token token, unsigned base, uint64_t *value)
{
	if (token.length > 2 && token.data[0] == '0' &&
	    convert_to_lowercase(token.data[1]) == 'x') {
		consume_bytes(&token, 2);
		base = 16;
	}
	*value = 0;
	for (size_t i = 0; i < token.length; i++) {
		char character = convert_to_lowercase(token.data[i]);
		unsigned digit = character >= 'a'   ? (unsigned)(character - 'a' + 10)
				 : character <= '9' ? (unsigned)(character - '0')
						    : base;

		if (digit >= base || *value > (base == 16 ? UINT64_MAX >> 4 : 1844674407370955161u))
			return false;
		*value = kprof_multiply_u64(*value, base) + digit;
		if (*value < digit)
			return false;
	}
	return token.length != 0;
}

int kprof_parse_number(struct kprof_token token, const char *label, uint64_t min, uint64_t max,
		       uint64_t *value, struct kprof_error *error)
{
	if (parse_digits(token, 10, value) && *value >= min && *value <= max)
		return KPROF_OK;
	return kprof_set_error(
		error, KPROF_INVALID, "%s must be an integer from %llu to %llu, not '%.*s'", label,
		(unsigned long long)min, (unsigned long long)max, KPROF_FORMAT_TOKEN(token));
}

int kprof_parse_hex(struct kprof_token token, const char *label, uint64_t max, uint64_t *value,
		    struct kprof_error *error)
{
	if (parse_digits(token, 16, value) && *value <= max)
		return KPROF_OK;
	return kprof_set_error(error, KPROF_INVALID,
			       "%s must be a hexadecimal number up to 0x%llx, not '%.*s'", label,
			       (unsigned long long)max, KPROF_FORMAT_TOKEN(token));
}

int kprof_parse_end(struct kprof_token command, struct kprof_error *error)
{
	struct kprof_token extra = kprof_read_token(&command);

	if (!extra.length)
		return KPROF_OK;
	return kprof_set_error(error, KPROF_INVALID,
			       "unexpected '%.*s' after the command's last argument",
			       KPROF_FORMAT_TOKEN(extra));
}

int kprof_run_commands(const char *text, size_t length, kprof_command_runner *run,
		       struct kprof_error *error)
{
	for (int pass = 0; pass < 2; pass++) {
		struct kprof_token rest = {text, length}, command;
		int status;

		while ((status = kprof_read_command(&rest, &command, error)) > 0)
			if ((status = run(command, pass == 1, error)) < 0)
				break;
		if (status < 0)
			return status;
	}
	return KPROF_OK;
}
