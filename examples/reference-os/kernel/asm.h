/* Assembly macros that emit the symbol size and unwind information that kprof2perf needs. */
#ifndef ASM_H
#define ASM_H

/* clang-format off */
#define FUNCTION(name) .globl name; .type name, %function; name: .cfi_startproc
/* A global label inside a function, for use by C code. */
#define DEFINE_LABEL(name) .globl name; name:
#define END(name) .cfi_endproc; .size name, . - name
/* clang-format on */

#endif
