/* What the cmocka programs share. */
#ifndef CHECK_H
#define CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "model.h"

#define MILLION UINT64_C(1000000)
#define FIRST_SAMPLER (&model.samples[KPROF_EVENT_FIRST_COUNTER])

#define assert_contains(text, substring)                                                           \
	do {                                                                                       \
		const char *text_ = (text);                                                        \
		if (!strstr(text_, substring))                                                     \
			fail_msg("chip %s: expected substring '%s' in: %s", model.chip.name,       \
				 substring, text_);                                                \
	} while (0)

#define assert_accepted(file, ...)                                                                 \
	do {                                                                                       \
		if (write_file(file, __VA_ARGS__) != KPROF_OK)                                     \
			fail_msg("chip %s: write failed: %s", model.chip.name, model.error.text);  \
	} while (0)

#define assert_rejected(file, status, message, ...)                                                \
	do {                                                                                       \
		assert_int_equal(write_file(file, __VA_ARGS__), status);                           \
		assert_contains(model.error.text, message);                                        \
	} while (0)

#define assert_near(value, expected, percent)                                                      \
	assert_in_range(value, (uint64_t)(expected) * (100 - (percent)) / 100,                     \
			(uint64_t)(expected) * (100 + (percent)) / 100)

#define write_counters(...) assert_accepted(&counters_file, __VA_ARGS__)

static inline uint64_t read_event_field(unsigned event, const char *name)
{
	return parse_event_field(read_file(&counters_file), event, name);
}

/* Defines a test that runs on each chip, freshly booted. No register access may fault. */
#define TEST_ON_EVERY_CHIP(name)                                                                   \
	static void name##_once(void);                                                             \
	static void name(void **state)                                                             \
	{                                                                                          \
		(void)state;                                                                       \
		for (size_t chip = 0; chip < model_chip_count; chip++) {                           \
			boot_kernel(&model_chips[chip]);                                           \
			name##_once();                                                             \
			shut_down_kernel();                                                        \
			assert_int_equal(model.faults, 0);                                         \
		}                                                                                  \
	}                                                                                          \
	static void name##_once(void)

/* Defines a test on one chip, which the body may alter before its first command. */
#define TEST_ON_CHIP(chip, name)                                                                   \
	static void name##_once(void);                                                             \
	static void name(void **state)                                                             \
	{                                                                                          \
		(void)state;                                                                       \
		boot_kernel(model_find_chip(chip));                                                \
		name##_once();                                                                     \
		shut_down_kernel();                                                                \
	}                                                                                          \
	static void name##_once(void)

#endif
