/* A conversion on the host, from detecting the input format to committing the output file. */
#include "../../lib/dump/unpack.h"
#include "../../lib/model/files.h"
#include "../port_check/port_check.h"
#include "../summary/summary.h"
#include "../warnings/warnings.h"
#include "formats.h"
#include "pipeline.h"

#include <errno.h>

constexpr int CACHED_TASKS = 1024;

struct job {
	struct k2p_env env;
	const struct kprof2perf_options *options;
	struct kprof2perf_result result;
	const struct k2p_output_format *format;
};

/*
 * Detects the input format, and runs the index pass. The search for Akaros records in the middle of
 * a file comes last, because they have no checksum.
 */
static struct k2p_profile *index_input(struct k2p_unpacked *input)
{
	struct k2p_dump *dump = &input->dump;
	struct k2p_profile *profile = k2p_create_profile(dump);

	k2p_reject_other_formats(dump);
	if (k2p_index_akaros(profile, true) || k2p_index_blocks(profile))
		return profile;
	if (dump->kind != K2P_IMAGE && k2p_extract_console(input)) {
		if (!dump->input.size && !dump->corruption.range_count)
			k2p_raise_error(dump->env,
					"the dump in '%s' is empty: start a session before dumping",
					dump->input.name);
		if (!k2p_index_blocks(profile))
			k2p_raise_error(
				dump->env,
				"the dump in console log '%s' has no complete block; capture it "
				"again",
				dump->input.name);
	} else if (!k2p_index_akaros(profile, false)) {
		k2p_reject_unknown_format(dump);
	}
	return profile;
}

static void write_outputs(struct job *job, struct k2p_files *files)
{
	struct k2p_profile *profile = files->profile;
	const struct kprof2perf_options *options = job->options;
	struct k2p_env *env = &job->env;
	struct k2p_output_file *output_file =
		job->format->create_sink ? k2p_open_output_file(env, options) : NULL;
	struct k2p_elf_unwinder *unwinder = k2p_create_unwinder(env);
	struct k2p_pipeline pipeline = {
		.replay = k2p_create_sample_iterator(profile, CACHED_TASKS),
		.unwinder = &unwinder->unwinder,
		.unselected_unwinder = &k2p_create_unwinder(env)->unwinder,
		.filter = k2p_create_sample_filter(profile, options),
	};

	if (output_file)
		pipeline.sinks[pipeline.sink_count++] =
			job->format->create_sink(files, output_file);
	if (options->summary) {
		pipeline.sinks[pipeline.sink_count++] =
			k2p_create_summary_sink(profile, unwinder, options);
		pipeline.sinks[pipeline.sink_count++] =
			k2p_create_event_summary_sink(profile, options->summary);
		pipeline.sinks[pipeline.sink_count++] =
			k2p_create_last_stacks_sink(profile, options->summary);
	}
	pipeline.sinks[pipeline.sink_count++] = k2p_create_missing_symbols_sink(profile);
	pipeline.sinks[pipeline.sink_count++] = k2p_create_skid_warning_sink(profile);
	k2p_run_pipeline(env, &pipeline);
	if (options->summary && fflush(options->summary))
		k2p_raise_error(env, "cannot write the summary: %s", strerror(errno));
	k2p_report_selection(pipeline.filter);
	k2p_warn_unwind_failures(unwinder);
	if (output_file) {
		k2p_commit_output_file(output_file);
		job->result.bytes = k2p_output_get_size(&output_file->output);
	}
}

/* Reads the input, and binds the kernel's ELF file to it. Sets `files->profile`. */
static struct k2p_unpacked *open_profile(struct k2p_files *files, const char *event)
{
	struct k2p_elf *kernel = k2p_open_kernel(files);

	k2p_check_paths(files);
	struct k2p_unpacked *input = k2p_open_input(files->env, files->options);
	struct k2p_profile *profile = index_input(input);

	k2p_select_sessions(profile, files->options->session, event);
	k2p_require_valid_samples(profile);
	k2p_bind_kernel(files, profile, kernel);
	return input;
}

static void run_conversion(void *argument)
{
	struct job *job = argument;
	const struct kprof2perf_options *options = job->options;

	if (!job->format)
		k2p_raise_error(&job->env,
				"invalid options->format %u: expected an enum kprof2perf_format",
				options->format);
	struct k2p_files *files = k2p_create_files(&job->env, options);
	struct k2p_unpacked *input = open_profile(files, options->event);
	struct k2p_profile *profile = files->profile;

	k2p_make_labels(profile, options->split_waits);
	write_outputs(job, files);
	job->result.samples = job->format->has_one_event
				      ? profile->selected_events.items[0]->samples
				      : profile->samples;
	job->result.lost = profile->lost;
	if (options->losses_unknown)
		*options->losses_unknown = profile->is_lost_lower_bound;
	k2p_report_files(files);
	k2p_report_input(input);
	k2p_report_profile(profile);
}

enum kprof2perf_status k2p_convert_to_format(const struct kprof2perf_options *options,
					     const struct k2p_output_format *format,
					     struct kprof2perf_result *result)
{
	struct job job = {{.log = options->log, .context = options->context}, options, {0}, format};
	enum kprof2perf_status status = k2p_try_job(&job.env, run_conversion, &job);

	k2p_free_all(&job.env);
	if (result)
		*result = job.result;
	return status;
}

enum kprof2perf_status kprof2perf_convert(const struct kprof2perf_options *options,
					  struct kprof2perf_result *result)
{
	bool is_valid = options->format <= KPROF2PERF_NO_OUTPUT;

	return k2p_convert_to_format(
		options, is_valid ? &k2p_output_formats[options->format] : NULL, result);
}

struct check_job {
	struct k2p_env env;
	const struct kprof2perf_options *options;
	FILE *report;
	unsigned failure_count;
};

static void run_port_check(void *argument)
{
	struct check_job *job = argument;
	struct k2p_files *files = k2p_create_files(&job->env, job->options);

	files->is_port_check = true;
	struct k2p_unpacked *input = open_profile(files, NULL);
	struct k2p_elf_unwinder *unwinder = k2p_create_unwinder(&job->env);
	const struct k2p_pipeline pipeline = {
		.replay = k2p_create_sample_iterator(files->profile, CACHED_TASKS),
		.unwinder = &unwinder->unwinder,
		.sinks = {k2p_create_port_check_sink(files->profile, unwinder, job->report,
						     &job->failure_count)},
		.sink_count = 1,
	};

	k2p_run_pipeline(&job->env, &pipeline);
	if (fflush(job->report))
		k2p_raise_error(&job->env, "cannot write the report: %s", strerror(errno));
	k2p_report_files(files);
	k2p_report_input(input);
	k2p_report_profile(files->profile);
}

enum kprof2perf_status kprof2perf_check(const struct kprof2perf_options *options, FILE *report)
{
	struct check_job job = {
		{.log = options->log, .context = options->context}, options, report, 0};
	enum kprof2perf_status status = k2p_try_job(&job.env, run_port_check, &job);

	k2p_free_all(&job.env);
	return status != KPROF2PERF_FAILED && job.failure_count ? KPROF2PERF_FAULTY : status;
}
