/* Sanitizes untrusted text for printing. Names have no specified encoding, but most are UTF-8. */
#include "base.h"

unsigned k2p_get_utf8_length(const u8 *bytes)
{
	unsigned length = *bytes < 0x80	  ? 1
			  : *bytes < 0xc2 ? 0
			  : *bytes < 0xe0 ? 2
			  : *bytes < 0xf0 ? 3
					  : 4;
	u32 code_point = *bytes & 0xff >> (length + 1);

	for (unsigned i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code_point = code_point << 6 | (bytes[i] & 0x3f);
	}
	if ((length == 3 && (code_point < 0x800 || code_point >> 11 == 0x1b)) ||
	    (length == 4 && (*bytes > 0xf4 || code_point < 0x10000 || code_point > 0x10ffff)))
		return 0;
	return length;
}

/* Terminals interpret C1 control codes both in UTF-8 and as single bytes. */
const char *k2p_find_control(const char *text, unsigned *size)
{
	for (const u8 *bytes = (const u8 *)text; *bytes; bytes += *size) {
		unsigned length = k2p_get_utf8_length(bytes);

		*size = length ? length : 1;
		if (*bytes < ' ' || (*bytes >= 0x7f && *bytes < 0xa0) ||
		    (length && *bytes == 0xc2 && bytes[1] < 0xa0))
			return (const char *)bytes;
	}
	return NULL;
}

void k2p_replace_controls(char *text)
{
	const char *from = text, *control;
	unsigned size;

	for (; (control = k2p_find_control(from, &size)); from = control + size) {
		memmove(text, from, control - from);
		text += control - from;
		*text++ = '?';
	}
	memmove(text, from, strlen(from) + 1);
}

const char *k2p_replace_unprintable(struct k2p_env *env, const char *text)
{
	unsigned size;

	if (!k2p_find_control(text, &size))
		return text;
	char *copy = k2p_format_string(env, "%s", text);

	k2p_replace_controls(copy);
	return copy;
}

const char *k2p_quote_shell_word(struct k2p_env *env, const char *text)
{
	static const char literal_characters[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:=@%";
	k2p_bytes quoted = {0};

	/* zsh expands a leading '='. */
	if (*text && *text != '=' && !text[strspn(text, literal_characters)])
		return text;
	k2p_append_bytes(env, &quoted, "'", 1);
	for (; *text; text++)
		k2p_append_bytes(env, &quoted, *text == '\'' ? "'\\''" : text,
				 *text == '\'' ? 4 : 1);
	k2p_append_bytes(env, &quoted, "'", sizeof("'"));
	return (const char *)quoted.items;
}

void k2p_sanitize_utf8(struct k2p_env *env, const char *text, k2p_bytes *valid)
{
	valid->count = 0;
	u8 *to = K2P_ARRAY_EXTEND(env, *valid, strlen(text));

	for (const u8 *bytes = (const u8 *)text; *bytes;) {
		unsigned length = k2p_get_utf8_length(bytes);

		memcpy(to, length ? bytes : (const u8 *)"?", k2p_max(length, 1));
		bytes += k2p_max(length, 1);
		to += k2p_max(length, 1);
	}
}
