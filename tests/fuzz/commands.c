/*
 * Writes arbitrary bytes to a /prof file. A rejected write must set an error, and nothing may leak.
 */
#include "../unit/fake_port.h"
#include "../unit/helpers.h"

static char defaults[KPROF_WRITE_MAX];

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const files[] = {"kpctl",	   "kpctl",   "kpctl",	 "kpdata",
					    "kptrace_ctl", "kptrace", "kprintx", "mpstat"};

	if (!*defaults) {
		assert_or_abort(kprof_init(NULL) == KPROF_OK);
		kprof_heap_ready();
		kprof_read_settings(defaults, sizeof defaults - 1, 0);
	}
	if (!size)
		return 0;
	if (data[0] & 8)
		run_kpctl_commands("start");

	struct kprof_file *file = open_file(files[data[0] & 7], KPROF_WRITE);
	struct kprof_error error = {{0}};

	if (kprof_file_write(file, data + 1, size - 1, &error) < 0)
		assert_or_abort(error.text[0] && !strchr(error.text, '\n'));
	record_serial_sample(size);

	struct dump dump = read_dump("kpdata");

	assert_or_abort(dump.sample_count == dump.kept);
	free_dump(&dump);
	kprof_file_close(file);
	run_kpctl_commands("stop; clear");
	run_kpctl_commands(defaults);
	fake.console.length = 0;
	assert_or_abort(fake.pages_out == 0);
	return 0;
}
