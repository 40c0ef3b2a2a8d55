/*
 * Unwinds through what a Cortex-M saves on an exception, and stops where Armv8-M continues on the
 * stack of its other security state. Names are those of the architecture manual.
 */
#include "cortex_m.h"

constexpr u64 RESET_LINK = UINT32_MAX;
constexpr u64 FNC_RETURN = 0xfeffffff; /* bit 0 varies */

/* EXC_RETURN. Before Armv8-M, ES, DCRS and S are 1. Without its Security Extension, DCRS is 1. */
constexpr int EXC_RETURN_PREFIX = 0xff;
constexpr int EXC_RETURN_ES = 1 << 0;	 /* the handler is Secure */
constexpr int EXC_RETURN_SPSEL = 1 << 2; /* the frame is on the process stack */
constexpr int EXC_RETURN_FTYPE = 1 << 4; /* the frame has no floating-point context */
constexpr int EXC_RETURN_DCRS = 1 << 5;	 /* the frame has no additional state context */
constexpr int EXC_RETURN_S = 1 << 6;	 /* the frame is on a Secure stack */

/* The parts of an exception frame, from the lowest address. Sizes and offsets are in bytes. */
constexpr int ADDITIONAL_STATE_SIZE = 40;
constexpr int ADDITIONAL_STATE_R4 = 8;
constexpr int STATE_SIZE = 32;
constexpr int STATE_LINK = 20;
constexpr int STATE_PC = 24;
constexpr int STATE_XPSR = 28;
constexpr int FP_CONTEXT_SIZE = 72;
constexpr int ADDITIONAL_FP_CONTEXT_SIZE = 64;
constexpr int XPSR_PADDED = 1 << 9;

static enum k2p_step_result stop_at_security_boundary(struct k2p_unwind_cursor *cursor)
{
	return k2p_stop_unwinding(cursor, K2P_UNWIND_FAILED, K2P_OTHER_SECURITY_STATE);
}

static int get_fp_context_size(struct k2p_unwind_cursor *cursor, u64 exc_return)
{
	if (exc_return & EXC_RETURN_FTYPE)
		return 0;
	if (!(exc_return & EXC_RETURN_S))
		return FP_CONTEXT_SIZE;
	cursor->depends_on_fpccr = true;
	return cursor->unwind_space.session->info.flags & KPROF_SESSION_SECURE_FP
		       ? FP_CONTEXT_SIZE + ADDITIONAL_FP_CONTEXT_SIZE
		       : FP_CONTEXT_SIZE;
}

static enum k2p_step_result unwind_exception_frame(struct k2p_unwind_cursor *cursor,
						   struct k2p_caller_registers *registers)
{
	struct k2p_stack_source *source = cursor->source;
	u64 frame = registers->sp, exc_return = registers->pc, xpsr;

	/* SPSEL describes the handler's security state, so it says nothing of the other one. */
	if (!(exc_return & EXC_RETURN_S) != !(exc_return & EXC_RETURN_ES))
		return stop_at_security_boundary(cursor);
	if (exc_return & EXC_RETURN_SPSEL)
		return k2p_stop_unwinding(cursor, K2P_OTHER_STACK, K2P_REGISTER_UNAVAILABLE);
	/* The CPU has saved r4 to r11 for a Non-secure handler, and has cleared the registers. */
	if ((exc_return & EXC_RETURN_S) && !(exc_return & EXC_RETURN_DCRS)) {
		u64 slot = frame + ADDITIONAL_STATE_R4 + 4 * (cursor->frame.code->machine.fp - 4);

		registers->has_fp =
			source->read_word(source, slot, &registers->fp) == K2P_WORD_READ;
		frame += ADDITIONAL_STATE_SIZE;
	}
	enum k2p_read_status status = source->read_word(source, frame + STATE_PC, &registers->pc);

	if (status == K2P_WORD_READ)
		status = source->read_word(source, frame + STATE_XPSR, &xpsr);
	if (status != K2P_WORD_READ)
		return status == K2P_WORD_ABOVE_TOP
			       ? K2P_ABOVE_STACK_TOP
			       : k2p_stop_unwinding(cursor, K2P_UNWIND_FAILED, K2P_INVALID_CALLER);
	registers->has_link =
		source->read_word(source, frame + STATE_LINK, &registers->link) == K2P_WORD_READ;
	registers->sp = frame + STATE_SIZE + get_fp_context_size(cursor, exc_return) +
			(xpsr & XPSR_PADDED ? 4 : 0);
	registers->interrupted = true;
	return K2P_STEPPED;
}

/* The name is the ABI's, for a function that Non-secure code calls through a secure gateway. */
static bool is_secure_entry_function(const struct k2p_resolved_address *frame)
{
	static const char prefix[] = "__acle_se_";
	const struct k2p_symbol *symbol = k2p_find_symbol(
		frame->code->elf, frame->address - frame->bias - frame->is_return_address);

	return symbol && !strncmp(symbol->name, prefix, sizeof(prefix) - 1);
}

enum k2p_step_result k2p_adjust_cortex_m_step(struct k2p_unwind_cursor *cursor,
					      enum k2p_step_result result,
					      struct k2p_caller_registers *registers)
{
	/* A gateway clears bit 0 of a Non-secure return address, which a scan then takes for data.
	 */
	if ((result != K2P_STEPPED || !(registers->pc & 1)) &&
	    is_secure_entry_function(&cursor->frame))
		return stop_at_security_boundary(cursor);
	if (result != K2P_STEPPED)
		return result;
	if (registers->pc == RESET_LINK)
		return K2P_OUTERMOST;
	/* Secure boot code starts a Non-secure image with such a call. */
	if ((registers->pc | 1) == FNC_RETURN)
		return k2p_is_uncalled_noreturn(&cursor->frame) ? K2P_OUTERMOST
								: stop_at_security_boundary(cursor);
	return registers->pc >> 24 == EXC_RETURN_PREFIX ? unwind_exception_frame(cursor, registers)
							: result;
}
