/*
 * The transfer of blocks in kern/prof/buffer/ring.c and sample/sample.c: a sampling CPU, an NMI
 * that can arrive between any two of its steps, and a reader that returns each page to the free
 * list. The CPU's stores reach memory in any order, unless a release barrier separates them.
 *
 * OVERWRITE selects the mode. Each FAULT_ macro removes one safeguard.
 */
#define PAGES 2
#define BLOCK_CAPACITY 2 /* samples in a block */
#define SAMPLES 6
#define NONE 255
#define NO_PAGE PAGES

/* The words that the CPU stores and the reader loads. */
#define NEXT(page) ((page) * (3 + BLOCK_CAPACITY))
#define FIRST(page) (NEXT(page) + 1)
#define COMMIT(page) (NEXT(page) + 2)
#define SAMPLE(page, i) (NEXT(page) + 3 + (i))
#define WORDS (PAGES * (3 + BLOCK_CAPACITY))

byte memory[WORDS];
byte pending[WORDS] = NONE;
byte pending_count;
byte oldest; /* protected by `locked` */
bool locked, ready;
bool in_freelist[PAGES];

/* Private to the CPU. */
byte newest, count, written;
bool busy, in_nmi;
byte taken, lost, finished;

/* Private to the reader. */
byte next_sample, kept, overwritten;

inline store_word(word, value) {
	atomic {
		pending_count = pending_count + (pending[word] == NONE);
		pending[word] = value
	}
}

inline wait_for_stores() {
	pending_count == 0
}

active proctype store_buffer() {
end:	do
	:: atomic {
		pending_count > 0;
		byte word;
		select (word : 0 .. WORDS - 1);
		if
		:: pending[word] != NONE -> memory[word] = pending[word]; pending[word] = NONE; pending_count--
		:: else
		fi;
		word = 0
	}
	od
}

inline open_block(page) {
	written = written + count;
	count = 0;
	store_word(FIRST(page), written);
	store_word(COMMIT(page), 0);
	if
	:: page != newest ->
#ifndef FAULT_LINK_RELEASE
		wait_for_stores();
#endif
		store_word(NEXT(newest), page);
		newest = page
	:: else
	fi
}

inline advance_ring(opened, page) {
	atomic { page = 1 - newest; opened = in_freelist[page]; in_freelist[page] = false };
	if
	:: opened -> store_word(NEXT(page), NO_PAGE); open_block(page)
#ifdef OVERWRITE
	:: else ->
#ifdef FAULT_RING_LOCK
		opened = true;
#else
		atomic { opened = !locked; locked = true };
#endif
		if
		:: opened ->
			page = oldest;
			if
			:: page != newest -> oldest = newest; store_word(NEXT(page), NO_PAGE)
			:: else
			fi;
			open_block(page);
#ifndef FAULT_RING_LOCK_RELEASE
			wait_for_stores();
#endif
			locked = false
		:: else
		fi
#else
	:: else
#endif
	fi
}

inline record_sample(has_space, index) {
	taken++;
	if
#ifndef FAULT_BUSY
	:: busy -> lost++
#endif
	:: else ->
		busy = true;
		has_space = count < BLOCK_CAPACITY;
		if
		:: !has_space -> advance_ring(has_space, index)
		:: else
		fi;
		if
		:: has_space ->
			index = count;
			assert(index < BLOCK_CAPACITY);
			store_word(SAMPLE(newest, index), written + index + 1);
#ifndef FAULT_COMMIT_RELEASE
			wait_for_stores();
#endif
			count = index + 1;
			store_word(COMMIT(newest), count)
		:: else -> lost++
		fi;
		busy = false
	fi
}

active proctype cpu() provided (!in_nmi) {
	bool has_space;
	byte index, iterations;

	atomic { memory[NEXT(0)] = NO_PAGE; in_freelist[1] = true; ready = true };
	do
	:: iterations < SAMPLES -> record_sample(has_space, index); iterations++
	:: else -> break
	od;
	finished++
}

active proctype nmi() {
	bool has_space;
	byte index;

	atomic { ready -> in_nmi = true };
	record_sample(has_space, index);
	in_nmi = false;
	finished++
}

/* Reads the committed samples of the oldest block. Each sample's value is its index plus 1. */
inline read_samples(block, first, commit) {
	commit = memory[COMMIT(block)];
	first = memory[FIRST(block)];
	if
	:: next_sample < first -> overwritten = overwritten + first - next_sample; next_sample = first
	:: else
	fi;
	do
	:: next_sample < first + commit ->
		atomic {
			assert(memory[SAMPLE(block, next_sample - first)] == next_sample + 1);
			next_sample++;
			kept++
		}
	:: else -> break
	od
}

/* A full block is removed from the ring before it is read. An open one is read under the lock. */
inline drain_block(complete, block, first, commit) {
	atomic { !locked -> locked = true; block = oldest };
	first = memory[NEXT(block)];
	complete = first != NO_PAGE;
	if
	:: complete ->
		atomic { oldest = first; locked = false };
		read_samples(block, first, commit);
		in_freelist[block] = true
	:: else ->
		read_samples(block, first, commit);
		locked = false
	fi;
	atomic { block = 0; first = 0; commit = 0 }
}

active proctype reader() {
	bool complete;
	byte block, first, commit;

	ready;
	do
	:: drain_block(complete, block, first, commit)
	:: finished == 2 && pending_count == 0 -> break
	od;
	do
	:: drain_block(complete, block, first, commit);
		if
		:: !complete -> break
		:: else
		fi
	od;
	assert(taken == kept + lost + overwritten);
#ifndef OVERWRITE
	assert(overwritten == 0)
#endif
}
