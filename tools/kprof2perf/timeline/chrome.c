/* The Trace Event format, through yajl's streaming generator: see chrome.h. */
#include "chrome.h"

#include <yajl/yajl_gen.h>

constexpr int NS_PER_US = 1000;
constexpr int STEPS_PER_US = 1024;
constexpr int MAX_NUMBER_LENGTH = 32;

struct k2p_chrome {
	struct k2p_output *output;
	yajl_gen json;
	bool in_event, in_arguments;
	k2p_bytes valid;
};

static void print_json(void *output, const char *bytes, size_t size)
{
	k2p_output_write(output, bytes, size);
}

static void free_json(void *json)
{
	yajl_gen_free(json);
}

static void put_string(struct k2p_chrome *chrome, const char *text)
{
	yajl_gen_string(chrome->json, (const u8 *)text, strlen(text));
}

static void put_text(struct k2p_chrome *chrome, const char *key, const char *text)
{
	k2p_sanitize_utf8(chrome->output->env, text, &chrome->valid);
	put_string(chrome, key);
	yajl_gen_string(chrome->json, chrome->valid.items, chrome->valid.count);
}

static void put_number(struct k2p_chrome *chrome, const char *key, u64 number)
{
	char text[MAX_NUMBER_LENGTH];

	put_string(chrome, key);
	yajl_gen_number(chrome->json, text, snprintf(text, sizeof(text), "%llu", number));
}

/*
 * The format's times are microseconds, and a viewer adds `ts` and `dur` as doubles. With decimal
 * fractions, rounding would misnest spans that end together. So times are rounded to units of
 * 1/1024 us, whose sums are exact.
 */
static u64 convert_to_steps(u64 time)
{
	return time / NS_PER_US * STEPS_PER_US +
	       (time % NS_PER_US * STEPS_PER_US + NS_PER_US / 2) / NS_PER_US;
}

static void put_time(struct k2p_chrome *chrome, const char *key, u64 steps)
{
	char text[MAX_NUMBER_LENGTH];

	put_string(chrome, key);
	yajl_gen_number(chrome->json, text,
			snprintf(text, sizeof(text), "%llu.%010llu", steps / STEPS_PER_US,
				 steps % STEPS_PER_US * (10000000000 / STEPS_PER_US)));
}

static void end_event(struct k2p_chrome *chrome)
{
	if (chrome->in_arguments)
		yajl_gen_map_close(chrome->json);
	if (chrome->in_event)
		yajl_gen_map_close(chrome->json);
	chrome->in_event = chrome->in_arguments = false;
}

static void begin_event(struct k2p_chrome *chrome, struct k2p_track track, const char *phase,
			const char *name)
{
	end_event(chrome);
	chrome->in_event = true;
	yajl_gen_map_open(chrome->json);
	put_text(chrome, "ph", phase);
	put_text(chrome, "name", name);
	put_number(chrome, "pid", track.pid);
	put_number(chrome, "tid", track.tid);
}

static void begin_arguments(struct k2p_chrome *chrome)
{
	if (chrome->in_arguments)
		return;
	put_string(chrome, "args");
	yajl_gen_map_open(chrome->json);
	chrome->in_arguments = true;
}

void k2p_chrome_add_text(struct k2p_chrome *chrome, const char *key, const char *text)
{
	begin_arguments(chrome);
	put_text(chrome, key, text);
}

void k2p_chrome_add_number(struct k2p_chrome *chrome, const char *key, u64 number)
{
	begin_arguments(chrome);
	put_number(chrome, key, number);
}

void k2p_chrome_set_track_name(struct k2p_chrome *chrome, struct k2p_track track,
			       const char *track_kind, const char *name)
{
	char key[sizeof("process_name")];

	snprintf(key, sizeof(key), "%s_name", track_kind);
	begin_event(chrome, track, "M", key);
	k2p_chrome_add_text(chrome, "name", name);
}

void k2p_chrome_add_span(struct k2p_chrome *chrome, struct k2p_track track, const char *category,
			 const char *name, struct k2p_interval span)
{
	begin_event(chrome, track, "X", name);
	put_text(chrome, "cat", category);
	put_time(chrome, "ts", convert_to_steps(span.start));
	put_time(chrome, "dur", convert_to_steps(span.end) - convert_to_steps(span.start));
}

void k2p_chrome_add_instant(struct k2p_chrome *chrome, struct k2p_track track, const char *category,
			    const char *name, u64 time)
{
	begin_event(chrome, track, "i", name);
	put_text(chrome, "cat", category);
	put_text(chrome, "s", "t"); /* the scope is its thread */
	put_time(chrome, "ts", convert_to_steps(time));
}

struct k2p_chrome *k2p_open_chrome(struct k2p_output *output)
{
	struct k2p_chrome *chrome = k2p_alloc_memory(output->env, sizeof(*chrome));

	chrome->output = output;
	chrome->json = yajl_gen_alloc(NULL);
	if (!chrome->json)
		k2p_raise_error(output->env, "out of memory");
	k2p_defer_cleanup(output->env, free_json, chrome->json);
	yajl_gen_config(chrome->json, yajl_gen_print_callback, print_json, output);
	yajl_gen_map_open(chrome->json);
	put_text(chrome, "displayTimeUnit", "ns");
	put_string(chrome, "traceEvents");
	yajl_gen_array_open(chrome->json);
	return chrome;
}

void k2p_close_chrome(struct k2p_chrome *chrome)
{
	end_event(chrome);
	yajl_gen_array_close(chrome->json);
	yajl_gen_map_close(chrome->json);
	k2p_output_write(chrome->output, "\n", 1);
}
