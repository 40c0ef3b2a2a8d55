/* The timeline has its own entry point, so that only the programs that call it link with yajl. */
#include "../timeline/timeline.h"
#include "formats.h"

enum kprof2perf_status kprof2perf_timeline(const struct kprof2perf_options *options,
					   struct kprof2perf_result *result)
{
	struct k2p_output_format format = k2p_output_formats[K2P_FORMAT_TIMELINE];

	format.create_sink = k2p_create_timeline_sink;
	return k2p_convert_to_format(options, &format, result);
}
