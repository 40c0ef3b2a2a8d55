/* Packet framing of the GDB remote protocol. It does no I/O, and accepts arbitrary bytes. */
#ifndef ATTACH_PACKET_H
#define ATTACH_PACKET_H

#include "base/base.h"

constexpr int PACKET_MAX = 1 << 16; /* the maximum size of a decoded reply */
constexpr int INTERRUPT_BYTE = 0x03;

enum packet_event {
	PACKET_PENDING,
	PACKET_ACK,
	PACKET_NAK,
	PACKET_COMPLETE,
	PACKET_BAD_CHECKSUM,
	PACKET_MALFORMED,
	PACKET_STRAY_BYTE, /* a byte outside any packet */
};

/* When zeroed, it is between packets. After PACKET_COMPLETE, `text` is NUL-terminated. */
struct packet_parser {
	enum {
		PARSER_OUTSIDE,
		PARSER_IN_TEXT,
		PARSER_AFTER_ESCAPE,
		PARSER_AFTER_STAR,
		PARSER_IN_CHECKSUM,
	} state;
	u8 sum;
	char checksum[2];
	size_t checksum_length, length;
	char text[PACKET_MAX + 1];
};

enum packet_event packet_parse_byte(struct packet_parser *parser, u8 byte);
/* Appends `text` as a packet. `text` must not contain the protocol's special characters. */
void packet_append_framed(struct k2p_env *env, k2p_bytes *out, const char *text);
/* Decodes `size` bytes from 2 * `size` hexadecimal digits. Returns false on an invalid digit. */
[[nodiscard]] bool packet_decode_hex(const char *digits, u8 *bytes, size_t size);

#endif
