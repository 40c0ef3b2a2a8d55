/*
 * The free list of kern/lib/freelist.c: two consumers, which may be preempted between any two
 * steps, and the holder of the lock, which receives their pages and pushes them again or frees
 * them. No page may have two owners, and none may be read after it is freed.
 *
 * Each FAULT_ macro removes one safeguard.
 */
#define PAGES 3
#define NONE PAGES
#define POP_COUNT 3

mtype = { IN_FREELIST, POPPED, DRAINED, FREED };

mtype state[PAGES] = IN_FREELIST;
byte next[PAGES];
bool ready;
byte top, count = PAGES, active_pops;

active [2] proctype consumer() {
	byte page, successor, iterations;
	bool reserved;

	ready;
	do
	:: iterations < POP_COUNT ->
		iterations++;
#ifdef FAULT_RESERVATION
		reserved = count > 0;
		count = count - (count > 0);
#else
		atomic { reserved = count > 0; count = count - reserved };
#endif
		if
		:: reserved ->
			active_pops++;
			do
			:: page = top;
				assert(page != NONE);
				atomic { assert(state[page] != FREED); successor = next[page] };
				atomic {
					if
					:: top == page ->
						assert(state[page] == IN_FREELIST);
						state[page] = POPPED;
						top = successor;
						break
					:: else
					fi
				}
			od;
			active_pops--;
			next[page] = NONE;
			atomic { state[page] = DRAINED; page = 0; successor = 0 }
		:: else
		fi
	:: else -> break
	od
}

active proctype lock_holder() {
	byte page, old;

	atomic { next[0] = 1; next[1] = 2; next[2] = NONE; ready = true };
end:	do
	:: atomic { select (page : 0 .. PAGES - 1) };
		if
		:: state[page] == DRAINED ->
			if
			::
#ifndef FAULT_QUIESCENT_TO_PUSH
				active_pops == 0;
#endif
				state[page] = IN_FREELIST;
				do
				:: old = top;
					next[page] = old;
					atomic {
						if
						:: top == old -> top = page; old = 0; break
						:: else
						fi
					}
				od;
				count++
			::
#ifndef FAULT_QUIESCENT_TO_FREE
				active_pops == 0;
#endif
				state[page] = FREED
			:: skip
			fi
		:: else
		fi
	od
}
