/*
 * usage: memory_limits CPUS SEED
 *
 * Built by tests/memory for one static pool size and feature set. Fills the memory without polling,
 * and then with a seeded sequence of polls and reads, and checks at each step that every kept
 * sample is readable. Prints the count and the bytes of the samples that the first fill kept.
 */
#include "fake_port.h"
#include "helpers.h"

static uint64_t seed, serial;
static bool overwrites;

static struct kprof_stats get_checked_stats(void)
{
	struct kprof_stats stats;

	kprof_get_stats(&stats);
	assert_or_abort(stats.taken == stats.kept + stats.lost);
	return stats;
}

static void record_samples(size_t count)
{
	for (; count--; fake.clock += 1000000) {
		fake.cpu = serial % fake.host.cpus;
		record_serial_sample(serial++);
	}
	fake.cpu = 0;
}

static struct dump read_snapshot(void)
{
#ifdef CONFIG_KPROF_FILES
	if (generate_random_below(&seed, 2))
		return read_dump("kpdata");
#endif
	fake.console.length = 0;
	assert_or_abort(kprof_dump_console(SIZE_MAX, NULL) == 0);
	return decode_dump(decode_console_log((char *)fake.console.data));
}

/* Returns the bytes of the blocks that hold samples. */
static size_t check_samples_readable(uint64_t taken)
{
	struct dump dump = read_snapshot();
	size_t bytes = dump.sample_bytes;

	assert_or_abort(dump.taken == taken);
	/* In overwrite mode any poll may drop samples, and reading the statistics polls. */
	assert_or_abort(overwrites ? dump.kept >= get_checked_stats().kept
				   : dump.kept == get_checked_stats().kept);
	assert_or_abort(dump.sample_count == dump.kept - dump.omitted);
	assert_or_abort(find_record(&dump, KPROF_RECORD_END, NULL));
#ifdef CONFIG_KPROF_NAMES
	assert_or_abort(find_record(&dump, KPROF_RECORD_TASK, "first"));
#endif
	for (size_t i = 0; i < dump.sample_count; i++)
		get_sample_serial(&dump.samples[i]);
	free_dump(&dump);
	return bytes;
}

static void restart_session(void)
{
	kprof_stop();
	kprof_clear();
	assert_or_abort(get_checked_stats().memory == 0);
	serial = 0;
	run_kpctl_commands("start");
#ifdef CONFIG_KPROF_NAMES
	kprof_announce_process(1, "first");
#endif
}

static void fill_without_polling(void)
{
	restart_session();
	/* No sample takes fewer than eight bytes. */
	record_samples(CONFIG_KPROF_STATIC_KB * 128);
	check_samples_readable(serial);
	kprof_stop();
	assert_or_abort(get_checked_stats().lost > 0);
	printf("%llu %zu\n", (unsigned long long)get_checked_stats().kept,
	       check_samples_readable(serial));
}

static void run_random_operation(void)
{
	switch (generate_random_below(&seed, 6)) {
	case 0:
		kprof_poll();
		break;
	case 1:
		kprof_flush();
		break;
	case 2:
		check_samples_readable(serial);
		break;
#ifdef CONFIG_KPROF_NAMES
	case 3:
		for (uint32_t pid = 10 + generate_random_below(&seed, 20); pid < 30; pid++) {
			kprof_announce_process(pid, "passing");
			kprof_announce_exit(pid, pid);
		}
		break;
#endif
#ifdef CONFIG_KPROF_STREAM
	case 4: {
		static char buffer[4096];

		kprof_read(buffer, generate_random_below(&seed, sizeof buffer), NULL);
		break;
	}
#endif
	default:
		break;
	}
}

static void run_random_sequence(void)
{
	restart_session();
	for (int step = 0; step < 60; step++) {
		record_samples(
			generate_random_below(&seed, CONFIG_KPROF_STATIC_KB * (step % 8 ? 1 : 16)));
		run_random_operation();
	}
	check_samples_readable(serial);
	kprof_stop();
	check_samples_readable(serial);
}

int main(int argc, char **argv)
{
	struct kprof_error error;

	assert_or_abort(argc == 3);
	fake.host.cpus = strtoul(argv[1], NULL, 10);
	seed = strtoull(argv[2], NULL, 10);
	if (kprof_init(&error) < 0) {
		puts(error.text);
		return 3;
	}
#ifdef CONFIG_KPROF_COMMANDS
	run_kpctl_commands("unwind fp");
#endif
	fill_without_polling();
	run_random_sequence();
#ifdef CONFIG_KPROF_COMMANDS
	run_kpctl_commands("stop; mode overwrite");
	overwrites = true;
	run_random_sequence();
#endif
	return 0;
}
