#include "helpers.h"

#define SERIAL_BASE 0x100000u

static struct kprof_error last_error;

static void check_status(long status, const char *operation)
{
	if (status < 0)
		fprintf(stderr, "%s: %s\n", operation, last_error.text);
	assert_or_abort(status >= 0);
}

struct kprof_context build_chain_context(uintptr_t *stack, const uint64_t *frames, size_t depth)
{
	for (size_t i = 1; i < depth; i++) {
		stack[2 * i - 2] = i + 1 < depth ? (uintptr_t)&stack[2 * i] : 0;
		stack[2 * i - 1] = frames[i];
	}
	return (struct kprof_context){
		.pc = frames[0],
		.fp = depth > 1 ? (uintptr_t)stack : 0,
		.stack_low = (uintptr_t)stack,
		.stack_high = (uintptr_t)&stack[2 * depth - 2],
	};
}

size_t generate_serial_callchain(uint64_t serial, uint64_t *frames)
{
	uint64_t seed = serial;
	size_t depth = 1 + generate_random_below(&seed, 24);

	frames[0] = SERIAL_BASE + serial;
	for (size_t i = 1; i < depth; i++)
		frames[i] = 0x400000 +
			    40 * (depth - i < 6 ? depth - i : generate_random_below(&seed, 300));
	return depth;
}

void record_serial_sample(uint64_t serial)
{
	uint64_t frames[24];
	uintptr_t stack[48];
	struct kprof_context context =
		build_chain_context(stack, frames, generate_serial_callchain(serial, frames));

	/* With a stack pointer, the sampler uses its fast paths. */
	context.sp = serial % 4 ? context.fp : 0;
	context.pid = context.tid = 1 + serial / 64 % 3;
	kprof_tick(&context);
}

uint64_t get_sample_serial(const struct sample *sample)
{
	uint64_t frames[24], serial = sample->segments[0].frames[0] - SERIAL_BASE;
	size_t depth = generate_serial_callchain(serial, frames);

	assert_or_abort(sample->segment_count == 1 && sample->segments[0].depth == depth);
	assert_or_abort(!memcmp(frames, sample->segments[0].frames, depth * sizeof *frames));
	assert_or_abort(sample->pid == 1 + serial / 64 % 3);
	return serial;
}

#ifdef CONFIG_KPROF_FILES
void run_kpctl_commands(const char *commands)
{
	check_status(kprof_command(commands, strlen(commands), &last_error), commands);
}

struct kprof_file *open_file(const char *name, unsigned access)
{
	struct kprof_file *file;

	check_status(kprof_file_open(&file, name, access | KPROF_PRIVILEGED, &last_error), name);
	return file;
}

static long try_write(const char *name, const char *text)
{
	struct kprof_file *file = open_file(name, KPROF_WRITE);
	long status = kprof_file_write(file, text, strlen(text), &last_error);

	kprof_file_close(file);
	return status;
}

void write_file(const char *name, const char *text)
{
	check_status(try_write(name, text), text);
}

const char *expect_write_error(const char *name, const char *text)
{
	last_error.text[0] = 0;
	if (try_write(name, text) >= 0)
		fail_msg("%s accepted '%s'; expected an error", name, text);
	return last_error.text;
}

struct bytes read_to_end(struct kprof_file *file)
{
	struct bytes bytes = {0};
	char buffer[1021];
	long count;

	do {
		count = kprof_file_read(file, buffer, sizeof buffer, NULL);
		assert_or_abort(count >= 0);
		append_bytes(&bytes, buffer, (size_t)count);
	} while (count);
	return bytes;
}

struct bytes read_file(const char *name)
{
	struct kprof_file *file = open_file(name, KPROF_READ);
	struct bytes bytes = read_to_end(file);

	kprof_file_close(file);
	return bytes;
}

const char *read_file_text(const char *name)
{
	static struct bytes text;

	free(text.data);
	text = read_file(name);
	return (const char *)text.data;
}

uint64_t read_kpstat_value(const char *name)
{
	char label[40];

	snprintf(label, sizeof label, "\n%s ", name);

	const char *line = strstr(read_file_text("kpstat"), label);

	assert_or_abort(line);
	return strtoull(line + strlen(label), NULL, 10);
}

struct dump read_dump(const char *name)
{
	return decode_dump(read_file(name));
}
#else
/* The minimal configuration has no commands, and its tests need only `start`. */
void run_kpctl_commands(const char *commands)
{
	check_status(strcmp(commands, "start") ? -1 : kprof_start(&last_error), commands);
}
#endif
