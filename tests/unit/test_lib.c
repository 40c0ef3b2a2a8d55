/* kern/lib, against the C library and simple models. */
#include "../../kern/lib/cbuf.h"
#include "../../kern/lib/crc32c.h"
#include "../../kern/lib/math64.h"
#include "../../kern/lib/parse.h"
#include "../../kern/lib/printf.h"
#include "../../kern/lib/qio.h"
#include "../../kern/lib/varint.h"
#include "fake_port.h"
#include "unit.h"

static uint64_t generate_random_magnitude(uint64_t *seed)
{
	return generate_random_word(seed) >> generate_random_below(seed, 64);
}

TEST(test_division_matches_compiler)
{
	for (uint64_t seed = 1, i = 0; i < 20000; i++) {
		uint64_t a = generate_random_magnitude(&seed), b = generate_random_magnitude(&seed),
			 remainder;
		uint64_t divisor = (generate_random_magnitude(&seed) >> 1) + 1;
		unsigned __int128 scaled = (unsigned __int128)a * b / divisor;

		assert_int_equal(kprof_divide_u64(a, divisor, &remainder), a / divisor);
		assert_int_equal(remainder, a % divisor);
		assert_int_equal(kprof_mul_div_u64(a, b, divisor),
				 scaled >> 64 ? UINT64_MAX : scaled);
	}
}

TEST(test_crc32c_matches_reference_at_every_length)
{
	uint8_t bytes[100];

	kprof_crc32c_init();
	assert_int_equal(kprof_compute_crc32c("123456789", 9), 0xe3069283);
	for (size_t length = 0; length < sizeof bytes; length++) {
		bytes[length] = (uint8_t)(length * 37);
		assert_int_equal(kprof_compute_crc32c(bytes, length),
				 compute_reference_crc32c(bytes, length));
	}
}

TEST(test_varint_encoders_round_trip_near_powers_of_two)
{
	for (int i = 0; i < 64 * 3 * 2; i++) {
		uint64_t value = (1ull << i / 6) + i % 3 - 1, read = 0;
		uint8_t bytes[KPROF_VARINT_MAX + 1];
		uint8_t *end = i & 1 ? kprof_put_varint(bytes, value)
				     : kprof_put_varint_fast(bytes, value);

		for (uint8_t *byte = bytes; byte < end; byte++) {
			read |= (uint64_t)(*byte & 0x7f) << 7 * (byte - bytes);
			assert_int_equal(*byte >> 7, byte + 1 < end);
		}
		assert_int_equal(read, value);
	}
}

#define ASSERT_FORMAT_MATCHES_LIBC(...)                                                            \
	do {                                                                                       \
		char actual[200] = {0}, expected[200];                                             \
                                                                                                   \
		kprof_text_format(&(struct kprof_text){.buffer = actual, .size = 199},             \
				  __VA_ARGS__);                                                    \
		snprintf(expected, sizeof expected, __VA_ARGS__);                                  \
		assert_string_equal(actual, expected);                                             \
	} while (0)

TEST(test_formatter_matches_printf)
{
	ASSERT_FORMAT_MATCHES_LIBC("%d %i %u %5d|%-5d|%05d|%+d", INT32_MIN, 7, ~0u, -3, 4, -5, 6);
	ASSERT_FORMAT_MATCHES_LIBC("%lld %llu %zu %jd %hd", (long long)INT64_MIN, ~0ull, SIZE_MAX,
				   INTMAX_MAX, 3);
	ASSERT_FORMAT_MATCHES_LIBC("%x %X %#x %#x %#010lx %o %p %.4u", 255, 255, 0, 9, 77L, 8,
				   (void *)64, 5);
	ASSERT_FORMAT_MATCHES_LIBC("%s|%6s|%-6s|%.2s|%.*s|%*d|%c%%", "a", "b", "c", "def", 1, "gh",
				   3, 1, 'z');
}

TEST(test_unknown_conversion_consumes_no_argument)
{
	char line[40] = {0};

	kprof_text_format(&(struct kprof_text){.buffer = line, .size = 39}, "%d %f %s", 1, 2.0,
			  "x");
	assert_string_equal(line, "1 %f %s");
}

TEST(test_parser_rejects_overflow_and_invalid_digits)
{
	static const char *const bad[] = {"18446744073709551616",
					  "0x10000000000000000",
					  "",
					  "0x",
					  "99999999999999999999",
					  "1:",
					  "1/",
					  "\xff",
					  "+1",
					  "1g"};
	uint64_t value;

	assert_int_equal(kprof_parse_number((struct kprof_token){"18446744073709551615", 20}, "n",
					    0, UINT64_MAX, &value, NULL),
			 KPROF_OK);
	assert_int_equal(value, UINT64_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(kprof_parse_number((struct kprof_token){bad[i], strlen(bad[i])},
						    "n", 0, UINT64_MAX, &value, NULL),
				 KPROF_INVALID);
}

TEST(test_qio_preserves_blocks_in_fifo_order)
{
	struct kprof_qio queue = {0};
	struct bytes written = {0}, read = {0};
	uint8_t block[KPROF_PAGE_BYTES];
	size_t rejected = 0;

	fake.locked = true;
	kprof_pages_use_heap();
	for (uint64_t seed = 2, step = 0; step < 5000 || queue.pages; step++) {
		size_t length = 1 + generate_random_below(&seed, step & 1 ? 200 : sizeof block);
		struct kprof_page *page;

		if (step < 5000 && generate_random_below(&seed, 10) < 7) {
			uint8_t *destination = kprof_qio_reserve(&queue, length, 5);

			rejected += !destination;
			if (destination) {
				append_bytes(&written, memset(destination, (int)step, length),
					     length);
				kprof_qio_commit(&queue, length);
			}
		} else if ((page = kprof_qio_pop_page(&queue)) && length % 4 == 0) {
			kprof_qio_prepend_page(&queue, page);
		} else if (page) {
			append_bytes(&read, page->bytes, page->used);
			kprof_page_put(page);
		}
		assert_in_range(queue.pages, 0, 5);
	}
	assert_true(rejected > 0);
	assert_int_equal(read.length, written.length);
	assert_memory_equal(read.data, written.data, read.length);
	kprof_trim_page_cache(0);
	assert_int_equal(fake.pages_out, 0);
	free(read.data);
	free(written.data);
}

static int format_numbered_entry(char *text, unsigned number)
{
	return sprintf(text, "%u %.*s", number, (int)(number * 7 % 40),
		       "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
}

TEST(test_cbuf_returns_complete_entries_and_reports_gaps)
{
	uint32_t words[128];
	struct kprof_cbuf cbuf;
	struct kprof_cbuf_cursor cursor;
	unsigned written = 0, expected = 0, gaps = 0;
	bool after_gap = false;

	kprof_cbuf_init(&cbuf, words, sizeof words);
	cbuf.head = cbuf.tail = cbuf.clear_position = -50000; /* positions wrap during the test */
	kprof_cbuf_rewind(&cbuf, &cursor);
	for (uint64_t seed = 3, step = 0; step < 40000; step++) {
		char text[80] = {0}, expected_text[80];

		if (generate_random_below(&seed, 100) < (step & 512 ? 65 : 35)) {
			assert_true(kprof_cbuf_write(&cbuf, text,
						     format_numbered_entry(text, written++)));
			continue;
		}

		int length = kprof_cbuf_read(&cbuf, &cursor, text, sizeof text);

		if (length == KPROF_CBUF_END) {
			assert_int_equal(expected, written);
		} else if (length == KPROF_CBUF_GAP) {
			after_gap = true;
			gaps++;
		} else {
			unsigned number = strtoul(text, NULL, 10);

			assert_true(after_gap ? number > expected : number == expected);
			assert_int_equal(length, format_numbered_entry(expected_text, number));
			assert_string_equal(text, expected_text);
			expected = number + 1;
			after_gap = false;
		}
	}
	assert_true(gaps > 10);
}

TEST(test_cbuf_never_overwrites_uncommitted_entry)
{
	uint32_t words[16];
	struct kprof_cbuf cbuf;
	struct kprof_cbuf_cursor cursor;
	char text[20];

	kprof_cbuf_init(&cbuf, words, sizeof words);
	assert_true(kprof_cbuf_write(&cbuf, "slow", 4));

	uint32_t marker = words[0];

	words[0] = 0;
	for (int i = 0; i < 4; i++)
		assert_int_equal(kprof_cbuf_write(&cbuf, "fast", 4), i < 3);
	kprof_cbuf_rewind(&cbuf, &cursor);
	assert_int_equal(kprof_cbuf_read(&cbuf, &cursor, text, sizeof text), KPROF_CBUF_END);
	words[0] = marker;
	for (int i = 0; i < 4; i++)
		assert_int_equal(kprof_cbuf_read(&cbuf, &cursor, text, sizeof text), 4);
	assert_int_equal(kprof_cbuf_read(&cbuf, &cursor, text, sizeof text), KPROF_CBUF_GAP);

	kprof_cbuf_clear(&cbuf);
	kprof_cbuf_rewind(&cbuf, &cursor);
	assert_int_equal(kprof_cbuf_read(&cbuf, &cursor, text, sizeof text), KPROF_CBUF_END);
	kprof_cbuf_destroy(&cbuf);
	assert_false(kprof_cbuf_write(&cbuf, "late", 4));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_division_matches_compiler),
		cmocka_unit_test(test_crc32c_matches_reference_at_every_length),
		cmocka_unit_test(test_varint_encoders_round_trip_near_powers_of_two),
		cmocka_unit_test(test_formatter_matches_printf),
		cmocka_unit_test(test_unknown_conversion_consumes_no_argument),
		cmocka_unit_test(test_parser_rejects_overflow_and_invalid_digits),
		cmocka_unit_test(test_qio_preserves_blocks_in_fifo_order),
		cmocka_unit_test(test_cbuf_returns_complete_entries_and_reports_gaps),
		cmocka_unit_test(test_cbuf_never_overwrites_uncommitted_entry),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
