/* Assembly that is added to xv6's two trap entries. kprof_xv6_stacks.c reads what it stores. */
#ifndef KPROF_XV6_TRAPS_H
#define KPROF_XV6_TRAPS_H

/* clang-format off */

/* Saves the trap's pc in the frame's spare word. An odd frame pointer marks that frame. */
#define KPROF_XV6_KERNEL_TRAP csrr t0, sepc; sd t0, 248(sp); addi s0, sp, 1

/*
 * Saves the user pc immediately, since usertrap() does so only after a sample may need it. The
 * kernel's frame chain ends here.
 */
#define KPROF_XV6_USER_TRAP csrr t0, sepc; sd t0, 24(a0); li s0, 0; li ra, 0

/* clang-format on */

#endif
