/* Definitions common to all unit tests. */
#ifndef UNIT_H
#define UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define assert_contains(text, substring)                                                           \
	do {                                                                                       \
		const char *text_ = (text);                                                        \
                                                                                                   \
		if (!strstr(text_, substring))                                                     \
			fail_msg("'%s' is not in '%s'", substring, text_);                         \
	} while (0)

/* An assertion that aborts. The static analyser does not know that cmocka's never return. */
#define assert_or_abort(condition)                                                                 \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);    \
			abort();                                                                   \
		}                                                                                  \
	} while (0)

/* splitmix64. */
static inline uint64_t generate_random_word(uint64_t *seed)
{
	uint64_t word = *seed += 0x9e3779b97f4a7c15u;

	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9u;
	word = (word ^ word >> 27) * 0x94d049bb133111ebu;
	return word ^ word >> 31;
}

static inline size_t generate_random_below(uint64_t *seed, size_t bound)
{
	return generate_random_word(seed) % bound;
}

#endif
