/*
 * The lifetimes of a CPU's sampler and ring, the sideband log and the queue's pages, in
 * kern/prof/session/session.c, sample/sampler.c, dump/sideband.c and dump/snapshot.c. Two
 * controllers run arbitrary commands, concurrently with a sampling CPU and a sideband producer.
 * Nothing may be used after it is freed, and at the end nothing may be allocated.
 *
 * Each FAULT_ macro removes one safeguard.
 */
#define COMMANDS 3
#define NO_RING 2

bool locked, running;
bool ring_allocated[2], log_allocated;
byte ring = NO_RING;
bool busy, busy_in_store_buffer; /* the second is a store not yet visible to other CPUs */
bool log_is_open;
byte session_refs, page_refs;
bool page_queued;
byte finished;

inline acquire_lock() {
#ifndef FAULT_LOCK
	atomic { !locked -> locked = true }
#else
	skip
#endif
}

inline switch_ring(old, new) {
	old = ring;
	ring = new;
#ifndef FAULT_WAIT_FOR_SAMPLER
	!busy;
#endif
}

inline free_ring(old) {
	atomic { assert(old != NO_RING && ring_allocated[old]); ring_allocated[old] = false; old = 0 }
}

/* The queue is one page, referenced by the queue and by each open snapshot. */
inline drain_ring() {
	assert(ring != NO_RING && ring_allocated[ring] && log_allocated);
	if
	:: atomic { page_refs == 0 -> page_refs = 1; page_queued = true }
	:: else
	fi
}

inline put_page() {
	atomic { assert(page_refs > 0); page_refs-- }
}

inline stop_session(old) {
	if
	:: running ->
		switch_ring(old, NO_RING);
		free_ring(old);
		log_is_open = false;
		session_refs--; /* the session's own */
#ifndef FAULT_WAIT_FOR_PRODUCERS
		session_refs == 0;
#endif
		log_allocated = false;
		running = false
	:: else
	fi
}

inline clear_queue() {
	if
	:: page_queued -> page_queued = false; put_page()
	:: else
	fi
}

inline close_snapshot(has_page) {
	if
	:: has_page ->
		assert(page_refs > 0); /* it reads */
#ifndef FAULT_FILE_REFERENCE
		put_page();
#endif
		has_page = false
	:: else
	fi
}

active [2] proctype controller() {
	byte old, iterations;
	bool has_page;

	do
	:: iterations < COMMANDS ->
		acquire_lock();
		if
		:: !running -> /* start */
			assert(!ring_allocated[0] && !ring_allocated[1] && !log_allocated);
			ring_allocated[0] = true;
			log_allocated = true;
			running = true;
			session_refs = 1;
			log_is_open = true;
			ring = 0
		:: true -> stop_session(old)
		:: running -> drain_ring() /* flush */
		:: true -> clear_queue()
		:: page_queued && !has_page -> /* open */
#ifndef FAULT_FILE_REFERENCE
			page_refs++;
#endif
			has_page = true
		:: true -> close_snapshot(has_page)
		fi;
		atomic { locked = false; iterations++ }
	:: else -> break
	od;
	acquire_lock();
	close_snapshot(has_page);
	stop_session(old);
	clear_queue();
	locked = false;
	finished++
}

active proctype store_buffer() {
end:	do
	:: atomic { busy_in_store_buffer -> busy = true; busy_in_store_buffer = false }
	od
}

active proctype sampler() {
	byte local_ring;

end:	do
	:: busy_in_store_buffer = true;
#ifndef FAULT_BUSY_BARRIER
		!busy_in_store_buffer;
#endif
		local_ring = ring;
		assert(local_ring == NO_RING || ring_allocated[local_ring]);
		atomic { !busy_in_store_buffer -> busy = false; local_ring = 0 }
	od
}

active proctype producer() {
	bool acquired;

end:	do
	:: log_is_open ->
#ifdef FAULT_PRODUCER_REFERENCE
		assert(log_allocated)
#else
		atomic { acquired = session_refs > 0; session_refs = session_refs + acquired };
		if
		:: acquired -> assert(log_allocated); atomic { session_refs--; acquired = false }
		:: else
		fi
#endif
	od
}

active proctype leak_checker() {
	finished == 2;
	assert(!ring_allocated[0] && !ring_allocated[1] && !log_allocated && page_refs == 0 && session_refs == 0)
}
