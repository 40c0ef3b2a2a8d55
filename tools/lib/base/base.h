/*
 * The portable interface of the base layer: logging, memory, containers and buffered files. It
 * builds as C11 on newlib; posix.h is the host interface.
 *
 * k2p_raise_error() jumps back to the public entry point, which frees all memory from
 * k2p_alloc_memory() and runs the cleanups registered with k2p_defer_cleanup(). Functions therefore
 * return no error codes, and every other resource must be released by a cleanup.
 */
#ifndef K2P_BASE_H
#define K2P_BASE_H

#include "checked.h"

#include <kprof2perf.h>
#include <setjmp.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef unsigned long long u64; /* matches %llu on every platform */
typedef u64 unaligned_u64 __attribute__((aligned(1), may_alias));

#define K2P_U64_MAX (~0ULL)
#define K2P_NS_PER_SECOND 1000000000ULL
#define K2P_PROFILE_MODE 0600 /* a profile has kernel addresses and the names of processes */
#define K2P_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define K2P_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define K2P_INLINE static inline __attribute__((always_inline))

#define K2P_ARRAY(type)                                                                            \
	struct {                                                                                   \
		type *items; /* NOLINT(bugprone-macro-parentheses) */                              \
		size_t count, capacity;                                                            \
	}

struct k2p_cleanup {
	void (*release)(void *argument);
	void *argument;
};

/* The context of one library call. */
struct k2p_env {
	jmp_buf error_handler;
	struct k2p_allocation *allocations;
	K2P_ARRAY(struct k2p_cleanup) cleanups;
	kprof2perf_log_fn *log;
	void *context;
	bool is_corrupt;
};

void k2p_log_message(struct k2p_env *env, enum kprof2perf_level level, const char *format, ...)
	K2P_PRINTF(3);
_Noreturn void k2p_raise_error(struct k2p_env *env, const char *format, ...) K2P_PRINTF(2);
/* Calls `job(argument)`, catches k2p_raise_error(), and returns the status. */
enum kprof2perf_status k2p_try_job(struct k2p_env *env, void (*job)(void *), void *argument);

K2P_NODISCARD void *k2p_alloc_memory(struct k2p_env *env, size_t size); /* zeroed */
/* Allocates `count` zeroed elements of `size` bytes. Fails if the product overflows. */
K2P_NODISCARD void *k2p_alloc_array(struct k2p_env *env, u64 count, size_t size);
K2P_NODISCARD void *k2p_resize_memory(struct k2p_env *env, void *memory, size_t size);
void k2p_free_memory(void *memory);
/* Registers `release(argument)` to run when the call ends or fails, newest cleanup first. */
void k2p_defer_cleanup(struct k2p_env *env, void (*release)(void *argument), void *argument);
/* Runs and unregisters a matching cleanup, if there is one. */
void k2p_run_cleanup(struct k2p_env *env, void (*release)(void *argument), void *argument);
/* Ends the call: runs the cleanups, and frees all memory. */
void k2p_free_all(struct k2p_env *env);
char *k2p_format_string(struct k2p_env *env, const char *format, ...) K2P_PRINTF(2);

/* Appends `n` zeroed elements and returns the first. Existing elements may move. */
#define K2P_ARRAY_EXTEND(env, array, n)                                                            \
	((array).items = k2p_extend_array(env, (array).items, &(array).count, &(array).capacity,   \
					  n, sizeof(__typeof__((array).items[0]))),                \
	 (array).items + (array).count - (n))
#define K2P_ARRAY_PUSH(env, array)                                                                 \
	((array).count < (array).capacity                                                          \
		 ? (__typeof__((array).items))memset((array).items + (array).count++, 0,           \
						     sizeof(__typeof__((array).items[0])))         \
		 : K2P_ARRAY_EXTEND(env, array, 1))
K2P_NODISCARD void *k2p_extend_array(struct k2p_env *env, void *items, size_t *count,
				     size_t *capacity, size_t added_count, size_t size);

typedef K2P_ARRAY(u8) k2p_bytes;
void k2p_append_bytes(struct k2p_env *env, k2p_bytes *bytes, const void *data, size_t size);

/* A hash table from byte strings to values of a fixed size. Values never move. */
struct k2p_table {
	K2P_ARRAY(struct k2p_entry *) entries; /* in insertion order */
	struct k2p_entry **buckets;
	size_t mask, bytes;
};

struct k2p_entry {
	struct k2p_entry *next;
	void *key; /* NUL-terminated */
	u32 key_size, hash;
	u64 value[];
};

/* Returns the value of `key`, after inserting a zeroed value if `key` is absent. */
void *k2p_table_get(struct k2p_env *env, struct k2p_table *table, const void *key, size_t key_size,
		    size_t value_size);
/* Returns NULL if `key` is absent. */
void *k2p_table_find(const struct k2p_table *table, const void *key, size_t key_size);
void k2p_table_clear(struct k2p_table *table);

static inline struct k2p_entry *k2p_get_table_entry(void *value)
{
	return (struct k2p_entry *)((char *)value - offsetof(struct k2p_entry, value));
}

/* CRC-32C state. `table` is allocated only if the CPU has no CRC instruction. */
struct k2p_crc {
	bool is_initialized;
	u32 (*table)[256];
};

u32 k2p_compute_crc32c(struct k2p_env *env, struct k2p_crc *crc, const void *data, size_t size);
void k2p_crc_use_table(struct k2p_env *env, struct k2p_crc *crc);

/* A decoder may read this many bytes past the end of its input before it checks the bounds. */
enum {
	K2P_READ_PADDING = 256
};

/* A seekable input file, read through a sliding window. */
struct k2p_input {
	struct k2p_env *env;
	const char *name;
	int fd;
	u64 size, start; /* `start` is the file offset of `window` */
	u8 *window;
	size_t buffered_size, capacity;
};

void k2p_input_open(struct k2p_input *input, struct k2p_env *env, int fd, const char *name,
		    size_t capacity);
void k2p_input_refill(struct k2p_input *input, u64 offset);

/*
 * Returns the bytes at `offset`, and their count in `*available`, which is less than `requested`
 * only at the end of the file.
 */
static inline const u8 *k2p_input_peek(struct k2p_input *input, u64 offset, size_t requested,
				       size_t *available)
{
	u64 end = input->start + input->buffered_size;

	if (offset < input->start || offset > end ||
	    (offset + requested > end && end < input->size))
		k2p_input_refill(input, offset);
	*available = input->start + input->buffered_size - offset;
	return input->window + (offset - input->start);
}

struct k2p_output {
	struct k2p_env *env;
	const char *name;
	int fd;
	u64 flushed;
	u8 *buffer;
	size_t used, capacity;
	/*
	 * If set, writes `buffer`, and returns 0 or an errno value. Unless `wait` is set, it may
	 * swap in another buffer, and return before the write completes.
	 */
	int (*submit_buffer)(struct k2p_output *output, bool wait);
	struct k2p_writer *writer; /* the state of `submit_buffer` */
};

void k2p_output_open(struct k2p_output *output, struct k2p_env *env, int fd, const char *name,
		     size_t capacity);
void k2p_output_write(struct k2p_output *output, const void *data, size_t size);
/* Returns 0 or an errno value. */
int k2p_write_all(int fd, const u8 *bytes, size_t size);
void k2p_output_flush(struct k2p_output *output);
void k2p_output_overwrite(struct k2p_output *output, u64 offset, const void *data, size_t size);

static inline u64 k2p_output_get_size(const struct k2p_output *output)
{
	return output->flushed + output->used;
}

struct k2p_interval {
	u64 start, end;
};

/* intervals.c */
typedef K2P_ARRAY(struct k2p_interval) k2p_intervals;
bool k2p_intervals_overlap(const k2p_intervals *set, u64 start, u64 end);
void k2p_add_interval(struct k2p_env *env, k2p_intervals *set, u64 start, u64 end);

/* text.c */

/* Returns the length of the UTF-8 sequence at `bytes`, or 0 if it is invalid. */
unsigned k2p_get_utf8_length(const u8 *bytes);
/* Copies `text` to `valid`, without its NUL, and replaces each invalid UTF-8 byte with '?'. */
void k2p_sanitize_utf8(struct k2p_env *env, const char *text, k2p_bytes *valid);
/* Returns the first control character, with its length in `*size`, or NULL. */
const char *k2p_find_control(const char *text, unsigned *size);
/* Replace each control character with '?': in place, or in a copy if `text` has any. */
void k2p_replace_controls(char *text);
const char *k2p_replace_unprintable(struct k2p_env *env, const char *text);
/* Returns `text` as one word of a POSIX shell, in quotes only if it needs them. */
const char *k2p_quote_shell_word(struct k2p_env *env, const char *text);

/*
 * Returns the number of elements whose key is at most `address`. The key is the u64 at the start of
 * each element, and `elements` is sorted by it.
 */
static inline size_t k2p_find_upper_bound(const void *elements, size_t count, size_t size,
					  u64 address)
{
	size_t low = 0;

	/* Branchless, because half of the comparisons would be mispredicted. */
	for (; count; count /= 2) {
		u64 start = *(const u64 *)((const char *)elements + (low + count / 2) * size);

		low += (count - count / 2) & -(size_t)(start <= address);
	}
	return low;
}

#define K2P_FIND_UPPER_BOUND(array, address)                                                       \
	k2p_find_upper_bound((array).items, (array).count, sizeof(*(array).items), address)

static inline u64 k2p_min(u64 a, u64 b)
{
	return a < b ? a : b;
}

static inline u64 k2p_max(u64 a, u64 b)
{
	return a > b ? a : b;
}

/* `bits` must be less than 65,536. */
static inline u32 k2p_count_bits(u32 bits)
{
	bits -= bits >> 1 & 0x5555;
	bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
	bits = (bits + (bits >> 4)) & 0x0f0f;
	return (bits + (bits >> 8)) & 31;
}

static inline int k2p_compare_u64(u64 a, u64 b)
{
	return (a > b) - (a < b);
}

static inline const char *k2p_get_plural_suffix(u64 count)
{
	return count == 1 ? "" : "s";
}

static inline const char *k2p_get_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

K2P_INLINE u32 k2p_read_le16(const u8 *bytes)
{
	return bytes[0] | (u32)bytes[1] << 8;
}

K2P_INLINE u32 k2p_read_le32(const u8 *bytes)
{
	return k2p_read_le16(bytes) | k2p_read_le16(bytes + 2) << 16;
}

K2P_INLINE u64 k2p_read_le64(const u8 *bytes)
{
	return k2p_read_le32(bytes) | (u64)k2p_read_le32(bytes + 4) << 32;
}

/* Read and write a little-endian integer of `size` bytes, at most 8. */
static inline u64 k2p_read_le(const u8 *bytes, size_t size)
{
	u64 value = 0;

	while (size--)
		value = value << 8 | bytes[size];
	return value;
}

static inline void k2p_write_le(u8 *bytes, u64 value, size_t size)
{
	for (; size--; value >>= 8)
		*bytes++ = (u8)value;
}

/* A reader of untrusted bytes. A read past the end returns 0 and sets the error flag. */
struct k2p_cursor {
	const u8 *position, *end;
	bool has_error;
};

K2P_INLINE u32 k2p_read_byte(struct k2p_cursor *cursor)
{
	if (cursor->position < cursor->end)
		return *cursor->position++;
	cursor->has_error = true;
	return 0;
}

K2P_INLINE u64 k2p_read_varint(struct k2p_cursor *cursor)
{
	u64 value = 0;

	for (unsigned shift = 0; shift < 70; shift += 7) {
		u64 byte = k2p_read_byte(cursor);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor->has_error = true;
	return 0;
}

/* Reads a varint size, and returns a cursor over that many bytes, which `cursor` skips. */
static inline struct k2p_cursor k2p_read_payload(struct k2p_cursor *cursor)
{
	u64 size = k2p_read_varint(cursor);

	if (!k2p_is_in_bounds(0, size, cursor->end - cursor->position)) {
		cursor->has_error = true;
		size = 0;
	}
	cursor->position += size;
	return (struct k2p_cursor){cursor->position - size, cursor->position, false};
}

K2P_INLINE u64 k2p_decode_zigzag(u64 zigzag)
{
	return (zigzag >> 1) ^ -(zigzag & 1);
}

#endif
