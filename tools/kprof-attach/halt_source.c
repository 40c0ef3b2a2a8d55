/* The halt-mode source: the sampler of tools/lib, timed by the host's clock. */
#include "source.h"

struct halt_source {
	struct source source;
	struct k2p_sampler *sampler;
};

static void poll_target(struct source *source)
{
	k2p_sample_cpus(((struct halt_source *)source)->sampler, get_monotonic_ns());
}

static bool flush_blocks(struct source *source, struct k2p_block_buffer *trailer)
{
	return k2p_flush_sampler(((struct halt_source *)source)->sampler, trailer);
}

static void report_results(struct source *source)
{
	k2p_report_sampler(((struct halt_source *)source)->sampler);
}

struct source *create_halt_source(struct setup *setup)
{
	struct halt_source *halt_source = k2p_alloc_memory(setup->env, sizeof(*halt_source));

	halt_source->source = (struct source){poll_target, flush_blocks, report_results, 0, 0};
	halt_source->sampler = k2p_create_sampler(&(struct k2p_sampler_config){
		&setup->kernel, setup->files, setup->profile, &setup->body, setup->period});
	return &halt_source->source;
}
