/* Parses and frames packets: see packet.h. */
#include "packet.h"

constexpr int ESCAPE_MASK = 0x20;
constexpr int REPEAT_BIAS = 29; /* '*' is followed by the repeat count plus this */

static int decode_hex_digit(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	digit |= 'a' ^ 'A';
	return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool packet_decode_hex(const char *digits, u8 *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		int high = decode_hex_digit(digits[2 * i]);
		int low = high < 0 ? -1 : decode_hex_digit(digits[2 * i + 1]);

		if (low < 0)
			return false;
		bytes[i] = high << 4 | low;
	}
	return true;
}

static enum packet_event end_packet(struct packet_parser *parser, enum packet_event event)
{
	parser->state = PARSER_OUTSIDE;
	parser->text[parser->length] = 0;
	return event;
}

static enum packet_event append_character(struct packet_parser *parser, char character,
					  size_t count)
{
	if (count > PACKET_MAX - parser->length)
		return end_packet(parser, PACKET_MALFORMED);
	memset(parser->text + parser->length, character, count);
	parser->length += count;
	parser->state = PARSER_IN_TEXT;
	return PACKET_PENDING;
}

static enum packet_event parse_outside_packet(struct packet_parser *parser, u8 byte)
{
	if (byte != '$')
		return byte == '+' ? PACKET_ACK : byte == '-' ? PACKET_NAK : PACKET_STRAY_BYTE;
	parser->state = PARSER_IN_TEXT;
	parser->sum = parser->length = parser->checksum_length = 0;
	return PACKET_PENDING;
}

static enum packet_event parse_checksum(struct packet_parser *parser, u8 byte)
{
	u8 received_sum;

	parser->checksum[parser->checksum_length++] = (char)byte;
	if (parser->checksum_length < sizeof(parser->checksum))
		return PACKET_PENDING;
	return end_packet(parser, packet_decode_hex(parser->checksum, &received_sum, 1) &&
						  received_sum == parser->sum
					  ? PACKET_COMPLETE
					  : PACKET_BAD_CHECKSUM);
}

enum packet_event packet_parse_byte(struct packet_parser *parser, u8 byte)
{
	if (parser->state == PARSER_OUTSIDE)
		return parse_outside_packet(parser, byte);
	if (parser->state == PARSER_IN_CHECKSUM)
		return parse_checksum(parser, byte);
	if (byte == '#' && parser->state == PARSER_IN_TEXT) {
		parser->state = PARSER_IN_CHECKSUM;
		return PACKET_PENDING;
	}
	parser->sum += byte;
	if (parser->state == PARSER_AFTER_ESCAPE)
		return append_character(parser, (char)(byte ^ ESCAPE_MASK), 1);
	if (parser->state == PARSER_AFTER_STAR)
		return parser->length && byte >= REPEAT_BIAS
			       ? append_character(parser, parser->text[parser->length - 1],
						  byte - REPEAT_BIAS)
			       : end_packet(parser, PACKET_MALFORMED);
	if (byte != '}' && byte != '*')
		return append_character(parser, (char)byte, 1);
	parser->state = byte == '}' ? PARSER_AFTER_ESCAPE : PARSER_AFTER_STAR;
	return PACKET_PENDING;
}

void packet_append_framed(struct k2p_env *env, k2p_bytes *out, const char *text)
{
	char end[sizeof("#00")];
	u8 sum = 0;

	for (const char *character = text; *character; character++)
		sum += *character;
	snprintf(end, sizeof(end), "#%02x", sum);
	k2p_append_bytes(env, out, "$", 1);
	k2p_append_bytes(env, out, text, strlen(text));
	k2p_append_bytes(env, out, end, strlen(end));
}
