/* The table of output formats. */
#include "formats.h"

#include "../folded/folded.h"
#include "../perf/buildid_cache.h"
#include "../pprof/pprof.h"

constexpr int MIN_SAMPLES_FOR_WRITER_THREAD = 10000;

static struct k2p_sink *create_perf_sink(struct k2p_files *files,
					 struct k2p_output_file *output_file)
{
	if (files->profile->samples >= MIN_SAMPLES_FOR_WRITER_THREAD)
		k2p_start_writer(&output_file->output);
	return k2p_create_perf_sink(files->profile, &output_file->output, output_file->seekable,
				    k2p_open_buildid_cache(files), files->options->max_stack);
}

const struct k2p_output_format k2p_output_formats[K2P_FORMAT_COUNT] = {
	[KPROF2PERF_PERF] = {"perf", "perf.data", .is_binary = true,
			     .create_sink = create_perf_sink},
	[KPROF2PERF_FOLDED] = {"folded", .has_one_event = true,
			       .create_sink = k2p_create_folded_sink},
	[KPROF2PERF_PPROF] = {"pprof", "profile.pb.gz", .is_binary = true,
			      .create_sink = k2p_create_pprof_sink},
	[KPROF2PERF_NO_OUTPUT] = {},
	[K2P_FORMAT_TIMELINE] = {.name = "chrome", .default_path = "timeline.json"},
};
