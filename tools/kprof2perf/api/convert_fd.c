/* The conversion that runs in the guest: it uses no ELF files, and small buffers. */
#include "../perf/perf.h"
#include "pipeline.h"

enum {
	BUFFER_SIZE = 32 << 10,
	CACHED_TASKS = 32
};

struct job {
	struct k2p_env env;
	int dump_fd, perf_fd;
	struct kprof2perf_result result;
};

static void run_conversion(void *argument)
{
	struct job *job = argument;
	struct k2p_dump dump = {.env = &job->env};
	struct k2p_output output;

	k2p_input_open(&dump.input, &job->env, job->dump_fd, "the dump", BUFFER_SIZE);
	k2p_reject_other_formats(&dump);
	struct k2p_profile *profile = k2p_create_profile(&dump);

	if (!k2p_index_blocks(profile) && !k2p_index_akaros(profile, false))
		k2p_reject_unknown_format(&dump);
	if (dump.has_sparse_stacks)
		k2p_raise_error(
			&job->env,
			"the dump has sparse stacks, which need the ELF files to unwind; convert "
			"it on the host with kprof2perf, or record with --call-graph fp");
	k2p_select_sessions(profile, 0, NULL);
	k2p_require_valid_samples(profile);
	k2p_output_open(&output, &job->env, job->perf_fd, "perf.data", BUFFER_SIZE);
	const struct k2p_pipeline pipeline = {
		.replay = k2p_create_sample_iterator(profile, CACHED_TASKS),
		.unwinder = &(struct k2p_unwinder){k2p_copy_recorded_callchain},
		.sinks = {k2p_create_perf_sink(profile, &output, true, NULL, 0)},
		.sink_count = 1,
	};

	k2p_run_pipeline(&job->env, &pipeline);
	k2p_report_profile(profile);
	job->result = (struct kprof2perf_result){profile->samples, profile->lost,
						 k2p_output_get_size(&output)};
}

enum kprof2perf_status kprof2perf_convert_fd(int dump_fd, int perf_fd, kprof2perf_log_fn *log,
					     void *context, struct kprof2perf_result *result)
{
	struct job job = {{.log = log, .context = context}, dump_fd, perf_fd, {0}};
	enum kprof2perf_status status = k2p_try_job(&job.env, run_conversion, &job);

	k2p_free_all(&job.env);
	if (result)
		*result = job.result;
	return status;
}
