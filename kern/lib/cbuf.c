/*
 * A writer reserves space by advancing `head`, after advancing `tail` past committed entries. It
 * writes the entry's commit marker last. A reader copies an entry, and then checks that `tail` has
 * not passed it.
 *
 * An entry is three header words and its text. Each header word has a zero byte and a tag, and the
 * marker contains its position, so stale data from before a wrap-around cannot match a marker.
 */
#include "cbuf.h"

#include "atomic.h"
#include "bytes.h"

enum cbuf_layout {
	CBUF_MARKER_OFFSET = 0,
	CBUF_LENGTH_OFFSET = 4,
	CBUF_DROPPED_OFFSET = 8,
	CBUF_TEXT_OFFSET = 12,
	CBUF_VALUE_SHIFT = 10,
	CBUF_LENGTH_TAG = 0x100,
	CBUF_DROPPED_TAG = 0x200,
	CBUF_MARKER_TAG = 0x300,
};

static uint32_t *cbuf_get_word_address(struct kprof_cbuf *cbuf, uint32_t position)
{
	return &cbuf->words[(position & (cbuf->size - 1)) >> 2];
}

/*
 * Acquire: pairs with cbuf_store_word(). A reader that sees an overwritten word also sees `tail`.
 */
static uint32_t cbuf_load_word(struct kprof_cbuf *cbuf, uint32_t position)
{
	return kprof_load_acquire(cbuf_get_word_address(cbuf, position));
}

/* Release: pairs with cbuf_load_word(). Storing the marker publishes the entry. */
static void cbuf_store_word(struct kprof_cbuf *cbuf, uint32_t position, uint32_t value)
{
	kprof_store_release(cbuf_get_word_address(cbuf, position), value);
}

static uint32_t cbuf_make_marker(uint32_t position)
{
	return position >> 2 << CBUF_VALUE_SHIFT | CBUF_MARKER_TAG;
}

static uint32_t cbuf_get_entry_size(uint32_t length)
{
	return CBUF_TEXT_OFFSET + ((length + 3) & ~3u);
}

static bool cbuf_is_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* Returns false if the entry at `tail` is still the oldest, and is not committed. */
static bool cbuf_evict_entry(struct kprof_cbuf *cbuf, uint32_t tail)
{
	if (cbuf_load_word(cbuf, tail + CBUF_MARKER_OFFSET) != cbuf_make_marker(tail))
		return kprof_load_acquire(&cbuf->tail) != tail;

	uint32_t length = cbuf_load_word(cbuf, tail + CBUF_LENGTH_OFFSET) >> CBUF_VALUE_SHIFT;

	kprof_compare_swap(&cbuf->tail, tail, tail + cbuf_get_entry_size(length));
	return true;
}

static bool cbuf_reserve_entry(struct kprof_cbuf *cbuf, uint32_t size, uint32_t *position)
{
	for (;;) {
		/* Acquire: pair with the swaps of `tail` and `head` by other writers. */
		uint32_t tail = kprof_load_acquire(&cbuf->tail);

		*position = kprof_load_acquire(&cbuf->head);
		if (*position + size - tail > cbuf->size) {
			if (!cbuf_evict_entry(cbuf, tail))
				return false;
		} else if (kprof_compare_swap(&cbuf->head, *position, *position + size)) {
			return true;
		}
	}
}

bool kprof_cbuf_write(struct kprof_cbuf *cbuf, const char *text, size_t length)
{
	uint32_t dropped = kprof_load_relaxed(&cbuf->dropped), position;

	if (!length || length > UINT16_MAX || length > cbuf->size >> 2 ||
	    !cbuf_reserve_entry(cbuf, cbuf_get_entry_size((uint32_t)length), &position)) {
		kprof_atomic_add(&cbuf->dropped, 1);
		return false;
	}
	cbuf_store_word(cbuf, position + CBUF_LENGTH_OFFSET,
			(uint32_t)length << CBUF_VALUE_SHIFT | CBUF_LENGTH_TAG);
	cbuf_store_word(cbuf, position + CBUF_DROPPED_OFFSET,
			dropped << CBUF_VALUE_SHIFT | CBUF_DROPPED_TAG);
	for (uint32_t offset = 0; offset < length; offset += 4) {
		uint32_t word = UINT32_MAX;

		kprof_memcpy(&word, text + offset, kprof_min(4, length - offset));
		cbuf_store_word(cbuf, position + CBUF_TEXT_OFFSET + offset, word);
	}
	cbuf_store_word(cbuf, position + CBUF_MARKER_OFFSET, cbuf_make_marker(position));
	return true;
}

/* Returns true if `dropped` exceeds the cursor's count, and updates that. Both are shifted. */
static bool cbuf_update_drop_count(struct kprof_cbuf_cursor *cursor, uint32_t dropped)
{
	if (!cbuf_is_before(cursor->dropped, dropped))
		return false;
	cursor->dropped = dropped;
	return true;
}

int kprof_cbuf_read(struct kprof_cbuf *cbuf, struct kprof_cbuf_cursor *cursor, char *text,
		    size_t size)
{
	uint32_t position = cursor->position, length = 0;
	uint32_t dropped = kprof_load_relaxed(&cbuf->dropped) << CBUF_VALUE_SHIFT;

	if (position != kprof_load_acquire(&cbuf->head) &&
	    cbuf_load_word(cbuf, position + CBUF_MARKER_OFFSET) == cbuf_make_marker(position)) {
		length = cbuf_load_word(cbuf, position + CBUF_LENGTH_OFFSET) >> CBUF_VALUE_SHIFT;
		dropped = cbuf_load_word(cbuf, position + CBUF_DROPPED_OFFSET) &
			  ~(uint32_t)CBUF_MARKER_TAG;
	}
	size = kprof_min(size, length);
	for (uint32_t offset = 0; offset < size; offset += 4) {
		uint32_t word = cbuf_load_word(cbuf, position + CBUF_TEXT_OFFSET + offset);

		kprof_memcpy(text + offset, &word, kprof_min(4, size - offset));
	}

	/* Acquire: pairs with cbuf_evict_entry(), which precedes any overwrite of the entry. */
	uint32_t tail = kprof_load_acquire(&cbuf->tail);

	if (position - tail > cbuf->size) {
		cursor->position = tail;
		return KPROF_CBUF_GAP;
	}
	/*
	 * At an uncommitted entry the drop count is unknown: its writer will store it in the
	 * header.
	 */
	if ((length || position == kprof_load_acquire(&cbuf->head)) &&
	    cbuf_update_drop_count(cursor, dropped))
		return KPROF_CBUF_GAP;
	if (length)
		cursor->position += cbuf_get_entry_size(length);
	return (int)size;
}

void kprof_cbuf_rewind(struct kprof_cbuf *cbuf, struct kprof_cbuf_cursor *cursor)
{
	cursor->position = kprof_load_acquire(&cbuf->clear_position);
	cursor->dropped = kprof_load_relaxed(&cbuf->dropped_at_clear) << CBUF_VALUE_SHIFT;
}

void kprof_cbuf_clear(struct kprof_cbuf *cbuf)
{
	uint32_t head = kprof_load_acquire(&cbuf->head), tail;

	kprof_store_relaxed(&cbuf->dropped_at_clear, kprof_load_relaxed(&cbuf->dropped));
	/* Release: pairs with kprof_cbuf_rewind(), which then reads `dropped_at_clear`. */
	kprof_store_release(&cbuf->clear_position, head);
	do
		tail = kprof_load_acquire(&cbuf->tail);
	while (cbuf_is_before(tail, head) && cbuf_evict_entry(cbuf, tail));
}

void kprof_cbuf_init(struct kprof_cbuf *cbuf, uint32_t *words, uint32_t size)
{
	kprof_memset(cbuf, 0, sizeof *cbuf);
	kprof_memset(words, 0, size);
	cbuf->words = words;
	cbuf->size = size;
}

void kprof_cbuf_destroy(struct kprof_cbuf *cbuf)
{
	kprof_memset(cbuf, 0, sizeof *cbuf);
}
