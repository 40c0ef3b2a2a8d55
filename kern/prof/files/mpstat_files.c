/* mpstat and mpstat-raw. Called under the lock. */
#include "../../lib/math64.h"
#include "../core/port_info.h"
#include "../source/mpstat.h"
#include "file.h"

static const char *const state_names[KPROF_CPU_STATES] = {"irq", "kern", "user", "idle"};

static bool mpstat_omits_current;

static int run_mpstat_command(struct kprof_token command, bool apply, struct kprof_error *error)
{
	enum {
		OFF,
		ON,
		RESET,
		IPI
	};
	int choice =
		kprof_parse_choice(kprof_read_token(&command), "mpstat", "off|on|reset|ipi", error);
	int ipi = choice == IPI
			  ? kprof_parse_choice(kprof_read_token(&command), "ipi", "off|on", error)
			  : ON;

	if (choice < 0 || ipi < 0 || kprof_parse_end(command, error) < 0)
		return KPROF_INVALID;
	if (!apply)
		return KPROF_OK;
	if (choice == IPI) {
		mpstat_omits_current = ipi == OFF;
	} else if (choice == RESET) {
		kprof_mpstat_reset();
	} else {
		kprof_mpstat_set_enabled(choice == ON);
	}
	return KPROF_OK;
}

static void format_cpu_time(struct kprof_text *out, uint64_t ticks, uint64_t total)
{
	uint64_t remainder, seconds = kprof_divide_u64(ticks, kprof_host.clock_hz, &remainder);

	kprof_text_format(out, " %7llu.%06u (%3u%%)", (unsigned long long)seconds,
			  (unsigned)kprof_mul_div_u64(remainder, 1000000, kprof_host.clock_hz),
			  total ? (unsigned)(kprof_mul_div_u64(ticks, 200, total) + 1) >> 1 : 0);
}

static void show_mpstat(struct kprof_file *file, struct kprof_text *out)
{
	(void)file;
	kprof_text_format(out, "  CPU:");
	for (int state = 0; state < KPROF_CPU_STATES; state++)
		kprof_text_format(out, " %21s", state_names[state]);
	for (unsigned cpu = 0; cpu < kprof_count_seen_cpus(); cpu++) {
		uint64_t times[KPROF_CPU_STATES], total = 0;

		kprof_mpstat_read(cpu, !mpstat_omits_current, times);
		for (int state = 0; state < KPROF_CPU_STATES; state++)
			total += times[state];
		kprof_text_format(out, "\n%5u:", cpu);
		for (int state = 0; state < KPROF_CPU_STATES; state++)
			format_cpu_time(out, times[state], total);
	}
	kprof_text_put_char(out, '\n');
}

static void show_mpstat_raw(struct kprof_file *file, struct kprof_text *out)
{
	(void)file;
	kprof_text_format(out, "v001 %u %llu", kprof_count_seen_cpus(),
			  (unsigned long long)kprof_host.clock_hz);
	for (int state = 0; state < KPROF_CPU_STATES; state++)
		kprof_text_format(out, " %s", state_names[state]);
	for (unsigned cpu = 0; cpu < kprof_count_seen_cpus(); cpu++) {
		uint64_t times[KPROF_CPU_STATES];

		kprof_mpstat_read(cpu, !mpstat_omits_current, times);
		kprof_text_format(out, "\n%u:", cpu);
		for (int state = 0; state < KPROF_CPU_STATES; state++)
			kprof_text_format(out, " 0x%016llx", (unsigned long long)times[state]);
	}
	kprof_text_put_char(out, '\n');
}

const struct kprof_file_ops kprof_mpstat_ops = {.show_text = show_mpstat,
						.run_command = run_mpstat_command};
const struct kprof_file_ops kprof_mpstat_raw_ops = {.show_text = show_mpstat_raw,
						    .run_command = run_mpstat_command};
