/* Internal: the part of an unwind step that is specific to Cortex-M. */
#ifndef K2P_CORTEX_M_H
#define K2P_CORTEX_M_H

#include "step.h"

/*
 * Takes the `result` and the `registers` that the frame's rule gave. If the return address is a
 * special value, replaces them with those of the code that the CPU resumes.
 */
[[nodiscard]] enum k2p_step_result k2p_adjust_cortex_m_step(struct k2p_unwind_cursor *cursor,
							    enum k2p_step_result result,
							    struct k2p_caller_registers *registers);

#endif
