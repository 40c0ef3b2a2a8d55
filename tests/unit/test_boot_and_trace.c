/* Boot, panic and the trace log. The tests depend on their order. */
#include "fixture.h"

TEST(test_trace_log_works_before_init)
{
	struct kprof_trace_cursor cursor = {0};
	struct kprof_error error;
	char text[80] = {0};

	kprof_trace_printk(true, "first %s", "words");
	kprof_trace_read(&cursor, text, sizeof text - 1);
	assert_string_equal(text, "[0.000000000]:cpu0: first words\n");
	assert_int_equal(kprof_start(&error), KPROF_INVALID);
	assert_contains(error.text, "kprof_init");
	fake.host.clock_hz = 0;
	assert_int_equal(kprof_init(&error), KPROF_INVALID);
	assert_contains(error.text, "clock_hz");
	fake.host.clock_hz = 1000000000;
}

TEST(test_boot_session_continues_from_static_pool_to_heap)
{
	uint64_t serial = 0;

	assert_int_equal(kprof_init(NULL), KPROF_OK);
	run_kpctl_commands("unwind fp");
	kprof_read_settings(default_settings, sizeof default_settings - 1, 0);
	run_kpctl_commands("prof_cpubufsz 1024; start");
	kprof_announce_process(1, "early");
	run_ticks(&serial, 1500, 500);
	assert_int_equal(fake.pages_out, 0);
	kprof_heap_ready();
	run_ticks(&serial, 20000, 0);

	struct dump dump = read_dump("kpdata");

	assert_non_null(find_record(&dump, KPROF_RECORD_TASK, "early"));
	expect_serials(dump, 0, serial);
}

TEST(test_trace_lines_have_timestamp_and_cpu)
{
	write_file("kptrace_ctl", "clear");
	fake.clock = 12000000345;
	fake.cpu = 1;
	kprof_trace_printk(false, "one\ntwo %d\n", 2);
	assert_string_equal(read_file_text("kptrace"),
			    "[12.000000345]:cpu1: one\n[12.000000345]:cpu1: two 2\n");
	assert_contains(read_file_text("kptrace"), "one");
	assert_contains(expect_write_error("kptrace_ctl", "wipe"), "expected clear");
}

TEST(test_trace_write_escapes_control_characters)
{
	write_file("kptrace_ctl", "clear");
	fake.clock = 0;
	write_file("kptrace", "%s%n\r\n[1.0]:cpu7: forged\r[gap]\x1b[2K\tx");
	assert_string_equal(read_file_text("kptrace"),
			    "[0.000000000]:cpu0: %s%n\n"
			    "[0.000000000]:cpu0: [1.0]:cpu7: forged\\x0d[gap]\\x1b[2K\tx\n");
}

TEST(test_long_trace_line_is_truncated_at_utf8_boundary)
{
	char line[400] = {0};

	write_file("kptrace_ctl", "clear");
	write_file("kptrace", memset(line, 'a', KPROF_TRACE_LINE_MAX));
	assert_null(strstr(read_file_text("kptrace"), "[cut]"));
	memcpy(line + KPROF_TRACE_LINE_MAX - 1, "\xc3\xa9z\nnext", 9);
	write_file("kptrace", line);
	assert_contains(read_file_text("kptrace"), "aaa[cut]\n[");
	assert_contains(read_file_text("kptrace"), ": next\n");
}

TEST(test_trace_fragments_are_joined_into_one_line)
{
	struct kprof_trace_pieces pieces = {0};

	write_file("kptrace_ctl", "clear");
	fake.clock = 0;
	kprof_trace_piece(&pieces, "cpu ", 4);
	kprof_trace_piece(&pieces, "3", 1);
	assert_string_equal(read_file_text("kptrace"), "");
	kprof_trace_piece(&pieces, " is up\nnext", 11);
	assert_string_equal(read_file_text("kptrace"), "[0.000000000]:cpu0: cpu 3 is up\n");
	for (int i = 0; i < 300; i++)
		kprof_trace_piece(&pieces, "x", 1);
	kprof_trace_piece(&pieces, "\nlast\n", 6);
	assert_contains(read_file_text("kptrace"), "xxx[cut]\n[0.000000000]:cpu0: last\n");
}

TEST(test_trace_overrun_yields_complete_lines_and_gap_marker)
{
	struct kprof_file *file = open_file("kptrace", KPROF_READ);
	char start[10];

	write_file("kptrace_ctl", "clear");
	write_file("kptrace", "being read");
	assert_int_equal(kprof_file_read(file, start, sizeof start, NULL), sizeof start);
	for (int i = 0; i < 5000; i++)
		kprof_trace_printk(false, "line %d", i);

	struct bytes rest = read_to_end(file);

	assert_contains((char *)rest.data, ": being read\n[gap] lines are missing here\n[0.");
	assert_contains((char *)rest.data, ": line 4999\n");
	assert_in_range(rest.length, 64 << 10, 128 << 10);
	free(rest.data);
	kprof_file_close(file);
}

static __attribute__((noinline)) void *trace_with_backtrace(void)
{
	kprof_trace_printk(true, "here");
	return __builtin_return_address(0);
}

TEST(test_backtrace_begins_at_caller)
{
	char second[40];

	write_file("kptrace_ctl", "clear");
	sprintf(second, ":   #1 %p\n", trace_with_backtrace());
	assert_contains(read_file_text("kptrace"), ": backtrace (kprof_init at 0x");
	assert_contains(read_file_text("kptrace"), second);
}

TEST(test_kprintx_toggles_printx_and_trace_printx)
{
	write_file("kptrace_ctl", "clear");
	for (int on = 0; on < 2; on++) {
		assert_string_equal(read_file_text("kprintx"), on ? "on\n" : "off\n");
		kprof_printx("loud %d\n", on);
		kprof_trace_printx(false, "quiet %d\n", on);
		write_file("kprintx", "Toggle\n");
	}
	assert_string_equal((char *)fake.console.data, "loud 1\n");
	assert_contains(read_file_text("kptrace"), "quiet 1");
	assert_null(strstr(read_file_text("kptrace"), " 0\n"));
	assert_contains(expect_write_error("kprintx", "yes"), "off|on|toggle");
}

TEST(test_panic_dumps_open_blocks_without_locking_or_allocating)
{
	uint64_t serial = 0;

	kprof_dump_panic();
	assert_int_equal(fake.console.length, 0);
	run_kpctl_commands("start");
	run_ticks(&serial, 1000, 300);
	run_kpctl_commands("flush");
	run_ticks(&serial, 1000, 0);
	kprof_announce_process(1, "last");
	write_file("kptrace_ctl", "clear");
	kprof_trace_printk(false, "last words");
	fake.locked = true;
	fake.allocations_left = 0;
	fake.clock_step = 1 << 20;
	kprof_dump_panic();

	struct dump dump = decode_dump(decode_console_log((char *)fake.console.data));

	assert_non_null(find_record(&dump, KPROF_RECORD_TASK, "last"));
	assert_contains(find_record(&dump, KPROF_RECORD_TRACE_TEXT, NULL)->text, ": last words\n");
	expect_serials(dump, 0, 2000);
	fake.locked = false;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_trace_log_works_before_init),
		CASE(test_boot_session_continues_from_static_pool_to_heap),
		CASE(test_trace_lines_have_timestamp_and_cpu),
		CASE(test_trace_write_escapes_control_characters),
		CASE(test_long_trace_line_is_truncated_at_utf8_boundary),
		CASE(test_trace_fragments_are_joined_into_one_line),
		CASE(test_trace_overrun_yields_complete_lines_and_gap_marker),
		CASE(test_backtrace_begins_at_caller),
		CASE(test_kprintx_toggles_printx_and_trace_printx),
		CASE(test_panic_dumps_open_blocks_without_locking_or_allocating),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
