/*
 * Fuzzes /prof/counters and /prof/msr. The first byte selects the chip, and a form feed ends each
 * write. A rejected write must change nothing, and no write may modify firmware's counter.
 */
#include <string.h>

#include "model.h"

static void write_both_files(const char *text, size_t length)
{
	uint32_t open = kprof_pmu.open, started = kprof_pmu.started;

	if (write_file_bytes(&counters_file, text, length) < 0)
		MODEL_ASSERT(kprof_pmu.open == open && kprof_pmu.started == started);
	write_file_bytes(&msr_file, text, length);
	switch_task(0, model_get_random(3));
	model_run_work(0, MODEL_USER, 100);
	run_tick(0);
	read_file(&counters_file);
	read_file(&msr_file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	const char *text = (const char *)bytes + 1, *end = (const char *)bytes + size;

	if (!size || size > KPROF_WRITE_MAX)
		return 0;
	boot_kernel(&model_chips[bytes[0] % model_chip_count]);
	model.chip.vendor->occupy_counter(&model.cpus[0], 1);
	set_session_running(true);

	uint64_t start_time = model.now;

	while (text < end) {
		const char *stop = memchr(text, '\f', (size_t)(end - text));

		write_both_files(text, (size_t)((stop ? stop : end) - text));
		text = stop ? stop + 1 : end;
	}
	shut_down_kernel();
	MODEL_ASSERT(model.cpus[0].value[1] == model.now - start_time);
	return 0;
}
