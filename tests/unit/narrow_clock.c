/* usage: narrow_clock BITS. The clock is a counter of BITS bits, which wraps many times. */
#include "fake_port.h"
#include "helpers.h"

#define SAMPLES 5000

int main(int argc, char **argv)
{
	struct kprof_error error;

	assert_or_abort(argc == 2);
	fake.host.clock_bits = strtoul(argv[1], NULL, 10);

	uint64_t wrap = (uint64_t)1 << fake.host.clock_bits, now = wrap - 9, first = 0;

	/* A wrap in each 100 ms. */
	fake.host.clock_hz = 10 * wrap;
	if (kprof_init(&error) < 0) {
		puts(error.text);
		return 3;
	}
	assert_or_abort(kprof_command("timer period 40000", 18, &error) == KPROF_INVALID);
	assert_or_abort(strstr(error.text, "to 33333"));
	fake.clock = now;
	run_kpctl_commands("timer period 30000; start");
	for (int i = 0; i <= SAMPLES; i++) {
		fake.clock = now % wrap;
		/* Like a hardware timer, compare only the counter's bits. */
		now += (kprof_timer_interrupt(&(struct kprof_context){.pc = 1}) - now) % wrap;
		first = first ? first : now;
		if (i == SAMPLES - 1)
			printf("%llu\n", (unsigned long long)(now - first));
	}

	struct dump dump = read_dump("kpdata");

	assert_or_abort(dump.sample_count == SAMPLES && !dump.missed);
	printf("%llu\n",
	       (unsigned long long)(dump.samples[SAMPLES - 1].time - dump.samples[0].time));
	free_dump(&dump);
	return 0;
}
