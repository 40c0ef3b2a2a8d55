/* Appends Protocol Buffers fields to a growing buffer. */
#include "protobuf.h"

static void put_varint(struct k2p_env *env, k2p_bytes *message, u64 value)
{
	u8 bytes[K2P_PROTO_MAX_VARINT_SIZE];

	k2p_append_bytes(env, message, bytes, k2p_proto_write_varint(bytes, value) - bytes);
}

void k2p_proto_put_number(struct k2p_env *env, k2p_bytes *message, unsigned field, u64 value)
{
	put_varint(env, message, field << 3);
	put_varint(env, message, value);
}

void k2p_proto_put_message(struct k2p_env *env, k2p_bytes *message, unsigned field,
			   k2p_bytes *contents)
{
	put_varint(env, message, field << 3 | K2P_PROTO_WIRE_TYPE_LEN);
	put_varint(env, message, contents->count);
	k2p_append_bytes(env, message, contents->items, contents->count);
	contents->count = 0;
}
