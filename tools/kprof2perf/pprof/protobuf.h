/* An encoder for the Protocol Buffers wire format. */
#ifndef K2P_PROTOBUF_H
#define K2P_PROTOBUF_H

#include "../../lib/base/base.h"

constexpr int K2P_PROTO_MAX_VARINT_SIZE = 10;
constexpr int K2P_PROTO_WIRE_TYPE_LEN = 2;

/* These append a field to `message`. The second moves the bytes of `contents` into the field. */
void k2p_proto_put_number(struct k2p_env *env, k2p_bytes *message, unsigned field, u64 value);
void k2p_proto_put_message(struct k2p_env *env, k2p_bytes *message, unsigned field,
			   k2p_bytes *contents);

/* The rest encode in place, in space that the caller has reserved, and return the next position. */

[[nodiscard]] static inline u8 *k2p_proto_write_varint(u8 *out, u64 value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

/* Begins a length-delimited field, with one byte for its length. `field` must be below 16. */
[[nodiscard]] static inline u8 *k2p_proto_open_field(u8 *out, unsigned field)
{
	*out = field << 3 | K2P_PROTO_WIRE_TYPE_LEN;
	return out + 2;
}

/* Sets the field's length, below 2 MiB. `contents` is moved if that needs more than one byte. */
[[nodiscard]] static inline u8 *k2p_proto_close_field(u8 *contents, u8 *end)
{
	size_t size = end - contents, extra = (size >= 1 << 7) + (size >= 1 << 14);

	if (extra)
		memmove(contents + extra, contents, size);
	return k2p_proto_write_varint(contents - 1, size) + size;
}

#endif
