/* Dispatches an instruction to the decoder of its architecture. */
#include "instruction.h"

#include "../base/checked.h"

void k2p_describe_literal_load(const struct k2p_stream *stream, u64 address, unsigned to,
			       struct k2p_instruction *out)
{
	u64 offset = address - stream->start;

	if (k2p_is_in_bounds(offset, 4, stream->size))
		k2p_describe_add(out, to, K2P_NO_REGISTER,
				 (int32_t)k2p_read_le32(stream->bytes + offset));
	else
		k2p_clobber_register(out, to);
}

struct k2p_instruction k2p_decode_instruction(struct k2p_stream *stream, u64 address)
{
	const struct k2p_instruction defaults = {
		.address = address,
		.length = 4,
		.sum = {K2P_NO_REGISTER, K2P_NO_REGISTER, K2P_NO_REGISTER, 0, false, 0},
	};
	struct k2p_instruction out = defaults;
	const u8 *bytes = stream->bytes + (address - stream->start);
	u64 remaining = stream->size - (address - stream->start);
	/*
	 * Instructions are little-endian on all supported architectures, even with big-endian data.
	 */
	u32 word = remaining >= 4   ? k2p_read_le32(bytes)
		   : remaining >= 2 ? k2p_read_le16(bytes)
				    : 0;

	if (stream->arch == KPROF_ARCH_X86_64 || stream->arch == KPROF_ARCH_I386)
		k2p_decode_x86(bytes, remaining, stream->arch == KPROF_ARCH_X86_64, &out);
	else if (stream->arch == KPROF_ARCH_AARCH64)
		k2p_decode_aarch64(word, &out);
	else if (stream->arch == KPROF_ARCH_ARM && stream->thumb)
		k2p_decode_thumb(stream, word, &out);
	else if (stream->arch == KPROF_ARCH_ARM)
		k2p_decode_arm(stream, word, &out);
	else
		k2p_decode_riscv(stream, word, &out);
	if (out.length > remaining || out.category == K2P_CLASS_INVALID) {
		u8 length = k2p_min(out.length, remaining);

		out = defaults;
		out.length = length;
		out.flow = K2P_FLOW_STOP;
		out.category = K2P_CLASS_INVALID;
	}
	if (stream->arch == KPROF_ARCH_I386 || stream->arch == KPROF_ARCH_ARM ||
	    stream->arch == KPROF_ARCH_RISCV32)
		out.target = (u32)out.target;
	return out;
}
