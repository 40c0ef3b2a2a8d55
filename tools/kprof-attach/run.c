/*
 * The polling loop, and the shutdown sequence that follows any end of it. Nothing that can block,
 * such as a write to the dump or the terminal, is done while the target is halted.
 */
#include "run.h"

#include "source.h"
#include "top.h"
#include "unwind/unwinder.h"

#include <stdlib.h>
#include <sys/prctl.h>

constexpr u64 SAVE_INTERVAL_NS = 500 * NS_PER_MS;
constexpr u64 KEY_INTERVAL_NS = 100 * NS_PER_MS;
/* The mean minimum time for which the target runs between two polls, at any frequency. */
constexpr u64 MIN_RUN_NS = 100000;

constexpr int MAX_HALTED_PERCENT = 25;
constexpr int MIN_RATE_PERCENT = 80;

volatile sig_atomic_t is_stop_requested;

struct run {
	struct k2p_env env;
	const struct request *request;
	struct kprof2perf_options options;
	struct setup setup;
	struct source *source;
	struct k2p_dump_file file;
	struct k2p_block_buffer trailer;
	struct top *top;
	u64 start_time, end_time;
	bool has_saved, is_save_blocked;

	/* Messages are buffered until the target is released and the terminal is restored. */
	K2P_ARRAY(const char *) messages;
	char error[2048];
};

static void buffer_message(void *context, enum kprof2perf_level level, const char *line)
{
	static const char *const labels[] = {"", "damage: ", "warning: ", "note: "};
	struct run *run = context;

	/* The first error is the cause; later ones are its consequences. */
	if (level == KPROF2PERF_ERROR && !*run->error)
		snprintf(run->error, sizeof(run->error), "%s", line);
	if (level != KPROF2PERF_ERROR &&
	    level <= (run->request->quiet ? KPROF2PERF_WARNING : KPROF2PERF_NOTE))
		*K2P_ARRAY_PUSH(&run->env, run->messages) =
			k2p_format_string(&run->env, "%s%s", labels[level], line);
}

static bool is_mostly_thumb(const struct k2p_elf *elf)
{
	size_t thumb = 0, functions = 0;

	for (size_t i = 0; i < elf->symbols.count; i++) {
		thumb += elf->symbols.items[i].thumb;
		functions += elf->symbols.items[i].function;
	}
	return 2 * thumb > functions;
}

/* Does everything that can fail or be slow without the target, before the target is halted. */
static void open_files(struct run *run)
{
	const struct request *request = run->request;
	struct setup *setup = &run->setup;
	struct k2p_files *files = k2p_create_files(&run->env, &run->options);
	struct k2p_elf *elf = setup->kernel.elf = k2p_open_kernel(files);

	if (!k2p_elf_get_arch(elf) || elf->header.e_ident[EI_DATA] != ELFDATA2LSB)
		k2p_raise_error(
			&run->env,
			"%s has an unsupported architecture: expected little-endian x86, AArch64, "
			"Arm or RISC-V",
			elf->path);
	if (!elf->sections.count || !elf->segments.count || elf->header.e_type == ET_REL)
		k2p_raise_error(&run->env,
				"%s has no linked code; -k expects the kernel's ELF executable",
				elf->path);
	k2p_check_paths(files);
	k2p_elf_prepare(files, elf);
	k2p_get_code(elf); /* loads the unwind information */
	setup->files = files;
	setup->profile = k2p_create_incremental_profile(files, elf);
	run->source = request->pull ? create_pull_source(setup) : create_halt_source(setup);
	if (request->top)
		run->top = top_create(&run->env, setup->profile, elf->path);
	k2p_open_dump_file(&run->file, &run->env, run->options.output);
}

static void attach_target(struct run *run)
{
	struct gdb_target *target = &run->setup.target;
	const struct k2p_elf *elf = run->setup.kernel.elf;

	gdb_connect(target, run->request->target);
	if (!gdb_select_registers(target, k2p_elf_get_arch(elf), is_mostly_thumb(elf)))
		k2p_raise_error(&run->env, "%s is for another architecture than the target%s%s",
				elf->path, *target->description.architecture ? ", which is " : "",
				target->description.architecture);
	if (target->base.word_size > sizeof(uintptr_t))
		k2p_raise_error(&run->env, "a 64-bit target needs a 64-bit kprof-attach");
	k2p_locate_kernel(&run->setup.kernel);
}

static const char *format_progress(const struct run *run, char *text, size_t size)
{
	const struct gdb_target *target = &run->setup.target;
	const double elapsed = (double)(run->end_time - run->start_time), seconds = elapsed / 1e9;
	int length = snprintf(text, size, "%llu sample%s", run->file.samples,
			      k2p_get_plural_suffix(run->file.samples));

	if (run->request->pull)
		length += snprintf(text + length, size - length, ", %llu gone unseen",
				   run->source->missed_count);
	else
		length += snprintf(text + length, size - length, " of %zu CPU%s, %.0f per second",
				   target->cpus.count, k2p_get_plural_suffix(target->cpus.count),
				   (double)run->source->poll_count / seconds);
	if (run->setup.is_continuous)
		snprintf(text + length, size - length,
			 "; the target was halted for %.1f%% of %.1f s",
			 100 * (double)k2p_min(target->halted_ns, run->end_time - run->start_time) /
				 elapsed,
			 seconds);
	else
		snprintf(text + length, size - length, "; the target was halted for %.0f ms",
			 (double)(run->end_time - run->start_time) / NS_PER_MS);
	return text;
}

static void save_samples(struct run *run, bool is_last)
{
	struct k2p_block_buffer *body = &run->setup.body;
	char status[200];

	k2p_clear_blocks(&run->trailer);
	run->is_save_blocked = true;
	if (run->source->flush_blocks(run->source, &run->trailer)) {
		/* This also verifies a pulled profile against the kernel's ELF file. */
		if (run->request->pull)
			k2p_index_new_blocks(run->setup.profile, body);
		k2p_save_dump_file(&run->file, body, &run->trailer);
		run->has_saved = true;
	}
	if (run->top)
		top_add_samples(run->top, body,
				is_last ? nullptr : format_progress(run, status, sizeof(status)));
	k2p_clear_blocks(body);
	run->is_save_blocked = false;
}

/* Returns 0.5 to 1.5 times `mean`, so that polls do not synchronize with periodic work. */
static u64 add_jitter(u64 mean)
{
	return mean / 2 + (u64)((double)mean * arc4random() / UINT32_MAX);
}

static void poll_source(struct run *run)
{
	run->source->poll_target(run->source);
	run->source->poll_count++;
}

static void poll_until_stopped(struct run *run)
{
	struct gdb_target *target = &run->setup.target;
	const u64 period = run->setup.period;

	gdb_resume_target(target);
	target->halted_ns = 0;
	run->start_time = run->end_time = get_monotonic_ns();

	const u64 end =
		run->request->duration ? run->start_time + run->request->duration : K2P_U64_MAX;
	u64 next_poll = run->start_time + (run->request->pull ? 0 : add_jitter(period));
	u64 next_save = run->start_time + KEY_INTERVAL_NS, next_keys = next_save;

	while (!is_stop_requested && run->end_time < end) {
		gdb_wait_until(target,
			       k2p_min(k2p_min(next_poll, end), k2p_min(next_save, next_keys)));
		if (get_monotonic_ns() >= next_poll) {
			poll_source(run);
			gdb_resume_target(target);
			/* Overdue polls are skipped: a burst would sample one location. */
			next_poll = k2p_max(next_poll + add_jitter(period),
					    target->resumed_at + add_jitter(MIN_RUN_NS));
		}
		run->end_time = get_monotonic_ns();
		if (run->end_time >= next_save) {
			save_samples(run, false);
			next_save = run->end_time + SAVE_INTERVAL_NS;
		}
		if (run->end_time >= next_keys) {
			is_stop_requested |= run->top && !top_read_keys(run->top);
			next_keys = run->end_time + KEY_INTERVAL_NS;
		}
	}
	if (run->request->pull)
		poll_source(run);
}

static void run_profile(void *argument)
{
	struct run *run = argument;

	open_files(run);
	attach_target(run);
	run->start_time = run->end_time = run->setup.target.stopped_at;
	if (run->setup.is_continuous)
		poll_until_stopped(run);
	else
		poll_source(run);
	run->end_time = get_monotonic_ns();
}

static void restore_target(void *argument)
{
	gdb_restore_target(&((struct run *)argument)->setup.target);
}

static void save_remaining_samples(void *argument)
{
	struct run *run = argument;

	if (run->source && !run->is_save_blocked)
		save_samples(run, true);
}

static void close_dump(void *argument)
{
	k2p_close_dump_file(&((struct run *)argument)->file);
}

static void print_option(struct k2p_env *env, const char *flag, const char *value)
{
	fprintf(stderr, " %s %s", flag,
		k2p_replace_unprintable(env, k2p_quote_shell_word(env, value)));
}

static void print_next_command(struct k2p_env *env, const struct kprof2perf_options *options)
{
	fputs("kprof-attach: to view the profile: kprof2perf", stderr);
	print_option(env, "-i", options->output);
	print_option(env, "-k", options->kernel);
	for (size_t i = 0; i < options->root_count; i++)
		print_option(env, "--root", options->roots[i]);
	for (size_t i = 0; i < options->map_count; i++)
		print_option(env, "--map", options->maps[i]);
	fputs(strcmp(options->output, "perf.data")
		      ? " -o perf.data && perf report\n"
		      : " -o converted.data && perf report -i converted.data\n",
	      stderr);
}

static void report_results(void *argument)
{
	struct run *run = argument;
	const struct gdb_target *target = &run->setup.target;
	const u64 elapsed = run->end_time - run->start_time, poll_count = run->source->poll_count;

	run->source->report_results(run->source);
	if (!run->request->pull && run->request->frequency && elapsed > 10 * run->setup.period &&
	    100 * poll_count < MIN_RATE_PERCENT * (elapsed / run->setup.period))
		k2p_log_message(&run->env, KPROF2PERF_NOTE,
				"the target could not be stopped %llu times per second",
				run->request->frequency);
	if (run->setup.is_continuous && 100 * target->halted_ns > MAX_HALTED_PERCENT * elapsed)
		k2p_log_message(
			&run->env, KPROF2PERF_NOTE,
			"the target was halted for so long that its disks and networks appear "
			"faster than they are; lower -F");
	if (target->leave_halted && run->setup.is_continuous)
		k2p_log_message(&run->env, KPROF2PERF_NOTE,
				"the target is left halted, its state before the connection");
	if (run->top)
		top_print_totals(run->top);
}

/* An error is reported in one line, which also gives the number of saved samples. */
static int print_report(struct run *run, bool has_exited)
{
	const char *output = run->options.output;
	bool failed = *run->error && !has_exited;
	char progress[200];

	for (size_t i = 0; !failed && i < run->messages.count; i++)
		fprintf(stderr, "kprof-attach: %s\n", run->messages.items[i]);
	if (*run->error && output && run->has_saved)
		fprintf(stderr, "kprof-attach: %s; the dump has the %llu sample%s so far\n",
			run->error, run->file.samples, k2p_get_plural_suffix(run->file.samples));
	else if (*run->error)
		fprintf(stderr, "kprof-attach: %s\n", run->error);
	if (failed)
		return KPROF2PERF_FAILED;
	if (!run->request->quiet)
		fprintf(stderr, "kprof-attach: %s\n",
			format_progress(run, progress, sizeof(progress)));
	if (!run->request->quiet && run->file.seekable)
		print_next_command(&run->env, &run->options);
	return run->env.is_corrupt ? KPROF2PERF_DAMAGED : KPROF2PERF_CLEAN;
}

static int run_then_shut_down_kernel(struct run *run)
{
	struct gdb_target *target = &run->setup.target;
	bool has_succeeded = k2p_try_job(&run->env, run_profile, run) != KPROF2PERF_FAILED;
	/* The target's exit is a normal end of the profile. */
	bool is_normal_end = has_succeeded || target->connection.is_closed;

	k2p_try_job(&run->env, restore_target, run);
	gdb_release_target(target);
	is_normal_end &= k2p_try_job(&run->env, save_remaining_samples, run) != KPROF2PERF_FAILED;
	is_normal_end &= k2p_try_job(&run->env, close_dump, run) != KPROF2PERF_FAILED;
	if (run->top)
		top_close_screen(run->top);
	if (is_normal_end && (has_succeeded || run->has_saved))
		is_normal_end = k2p_try_job(&run->env, report_results, run) != KPROF2PERF_FAILED;
	return print_report(run, is_normal_end && run->has_saved && target->connection.is_closed);
}

int run_request(const struct request *request)
{
	static struct run run;
	struct setup *setup = &run.setup;

	run.env = (struct k2p_env){.log = buffer_message, .context = &run};
	run.request = request;
	run.options = request->files;
	/* Verify the file that -k names, not a copy in perf's cache. */
	run.options.no_cache = true;
	if (!run.options.output)
		run.options.format = KPROF2PERF_NO_OUTPUT;
	setup->env = setup->body.env = run.trailer.env = &run.env;
	gdb_init_target(&setup->target, &run.env);
	setup->kernel.target = &setup->target.base;
	setup->period = request->frequency ? K2P_NS_PER_SECOND / request->frequency : MIN_RUN_NS;
	setup->is_continuous = !request->pull || request->duration || request->top;
	prctl(PR_SET_TIMERSLACK, 1);

	int status = run_then_shut_down_kernel(&run);

	k2p_free_all(&run.env);
	return status;
}
