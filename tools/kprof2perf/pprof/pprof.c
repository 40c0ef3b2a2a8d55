/*
 * Writes pprof's profile.proto, gzipped. A message's fields may be in any order, so each sample,
 * string and function is written at its first occurrence, and only the id tables are kept.
 */
#include "pprof.h"

#include "../write/aggregate.h"
#include "fields.h"
#include "protobuf.h"

#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

constexpr int WITH_GZIP_HEADER = 16 + MAX_WBITS;
constexpr int MEMORY_LEVEL = 8;
constexpr int SHIFT_BITS = 40;

struct pprof {
	struct k2p_aggregator aggregator;
	struct k2p_env *env;
	z_stream stream;
	k2p_bytes profile, message, inner; /* nested in this order */
	struct k2p_table strings, functions, mappings, locations;
	k2p_intervals used_ranges; /* the address ranges of the files that are not relocated */
	u64 comm_key, pid_key, tid_key;
	const char *thread; /* of the last stack */
	u64 thread_string;
};

struct mapping {
	u64 id;
	u64 shift; /* its addresses in the profile minus those in its file */
};

struct location_entry {
	struct k2p_location location;
	u32 id;
};

static void compress_profile(struct pprof *pprof, int flush)
{
	struct k2p_output *output = pprof->aggregator.output;

	pprof->stream.next_in = pprof->profile.items;
	pprof->stream.avail_in = pprof->profile.count;
	do {
		pprof->stream.next_out = output->buffer;
		pprof->stream.avail_out = output->capacity;
		deflate(&pprof->stream, flush);
		output->used = output->capacity - pprof->stream.avail_out;
		k2p_output_flush(output);
	} while (!pprof->stream.avail_out);
	pprof->profile.count = 0;
}

static void finish_message(struct pprof *pprof, unsigned field)
{
	k2p_proto_put_message(pprof->env, &pprof->profile, field, &pprof->message);
	if (pprof->profile.count > K2P_BUFFER_SIZE)
		compress_profile(pprof, Z_NO_FLUSH);
}

/* Returns the index of `text`. Strict readers reject a profile with any invalid UTF-8. */
static u64 intern_string(struct pprof *pprof, const char *text)
{
	u64 *position = k2p_table_get(pprof->env, &pprof->strings, text, strlen(text), sizeof(u64));
	k2p_bytes valid = {0};

	if (*position)
		return *position - 1;
	k2p_sanitize_utf8(pprof->env, text, &valid);
	k2p_proto_put_message(pprof->env, &pprof->profile, STRING, &valid);
	k2p_free_memory(valid.items);
	*position = pprof->strings.entries.count;
	return *position - 1;
}

static u8 *write_label(u8 *out, u64 key, unsigned kind, u64 value)
{
	u8 *label = out = k2p_proto_open_field(out, SAMPLE_LABEL);

	*out++ = LABEL_KEY << 3;
	out = k2p_proto_write_varint(out, key);
	*out++ = kind << 3;
	return k2p_proto_close_field(label, k2p_proto_write_varint(out, value));
}

/* Samples are most of a profile, so they are encoded directly into its buffer. */
static void write_stack(struct k2p_aggregator *aggregator, const struct k2p_stack *stack)
{
	struct pprof *pprof = (struct pprof *)aggregator;
	size_t events = aggregator->profile->selected_events.count;

	if (stack->thread != pprof->thread)
		pprof->thread_string = intern_string(pprof, stack->thread);
	pprof->thread = stack->thread;

	/* Intern these first, because a new string is appended to the same buffer. */
	u64 key = stack->label ? intern_string(pprof, stack->event->is_offcpu ? "wait" : "tag") : 0;
	u64 label = key ? intern_string(pprof,
					k2p_get_label(aggregator->profile, stack->label - 1)->name)
			: 0;
	u8 *start = K2P_ARRAY_EXTEND(pprof->env, pprof->profile,
				     5 * (size_t)stack->depth + 2 * events +
					     (size_t)13 * K2P_PROTO_MAX_VARINT_SIZE);
	u8 *sample = k2p_proto_open_field(start, SAMPLE),
	   *field = k2p_proto_open_field(sample, SAMPLE_LOCATIONS);
	u8 *out = field;

	for (u32 i = 0; i < stack->depth; i++)
		out = k2p_proto_write_varint(out, stack->frames[i]);
	out = field = k2p_proto_open_field(k2p_proto_close_field(field, out), SAMPLE_VALUES);
	for (size_t i = 0; i < events; i++) {
		out = k2p_proto_write_varint(out, i == stack->event->index ? stack->samples : 0);
		out = k2p_proto_write_varint(out, i == stack->event->index ? stack->weight : 0);
	}
	out = write_label(k2p_proto_close_field(field, out), pprof->comm_key, LABEL_TEXT,
			  pprof->thread_string);
	out = write_label(out, pprof->pid_key, LABEL_NUMBER, stack->pid);
	out = write_label(out, pprof->tid_key, LABEL_NUMBER, stack->tid);
	if (key)
		out = write_label(out, key, LABEL_TEXT, label);
	pprof->profile.count = k2p_proto_close_field(sample, out) - pprof->profile.items;
	if (pprof->profile.count > K2P_BUFFER_SIZE)
		compress_profile(pprof, Z_NO_FLUSH);
}

static u32 get_location_id(struct k2p_aggregator *aggregator, struct k2p_location *location)
{
	struct pprof *pprof = (struct pprof *)aggregator;
	u64 key[] = {(uintptr_t)location->object, location->address, location->is_return_address};
	struct location_entry *entry =
		k2p_table_get(pprof->env, &pprof->locations, key, sizeof(key), sizeof(*entry));

	if (!entry->id)
		*entry = (struct location_entry){*location, pprof->locations.entries.count};
	return entry->id;
}

/* A sample counts towards its process's program or, if there is none, the kernel. */
static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	const struct k2p_process_image *image = sample->task->maps.image;

	if (image && image->program)
		image->program->samples++;
	else if (!sample->task->idle)
		sample->session->kernel.dso->samples++;
	k2p_aggregate_sample(sink, sample, chain);
}

static u64 intern_function(struct pprof *pprof, const struct k2p_source_frame *source_frame)
{
	u64 key[] = {intern_string(pprof, source_frame->function),
		     intern_string(pprof, source_frame->linkage),
		     intern_string(pprof, source_frame->file ? source_frame->file : "")};
	u64 *id = k2p_table_get(pprof->env, &pprof->functions, key, sizeof(key), sizeof(*id));

	if (!*id) {
		*id = pprof->functions.entries.count;
		k2p_proto_put_number(pprof->env, &pprof->inner, FUNCTION_ID, *id);
		k2p_proto_put_number(pprof->env, &pprof->inner, FUNCTION_NAME, key[0]);
		k2p_proto_put_number(pprof->env, &pprof->inner, FUNCTION_LINKAGE, key[1]);
		k2p_proto_put_number(pprof->env, &pprof->inner, FUNCTION_FILE, key[2]);
		k2p_proto_put_message(pprof->env, &pprof->profile, FUNCTION, &pprof->inner);
	}
	return *id;
}

/* pprof opens this path to disassemble, so it is the host path if the file was found. */
static const char *get_host_path(struct pprof *pprof, const struct k2p_dso *object)
{
	char path[PATH_MAX];

	return object->elf && realpath(object->elf->path, path)
		       ? k2p_format_string(pprof->env, "%s", path)
		       : object->path;
}

/*
 * To disassemble, pprof treats the samples of all files as those of one, and fails if the first is
 * outside that file's mapping. So each mapping spans all addresses, and a file keeps its link-time
 * addresses only if no other file has them. The mapping's offset encodes the displacement.
 */
static void put_mapping_range(struct pprof *pprof, struct mapping *mapping,
			      const struct k2p_elf *elf)
{
	const struct k2p_segment *text = elf ? elf->segments.items : NULL;
	u64 start = 0, offset = 0;

	if (text && elf->header.e_type != ET_REL && elf->end < 1ULL << SHIFT_BITS &&
	    k2p_intervals_overlap(&pprof->used_ranges, elf->start, elf->end)) {
		mapping->shift = mapping->id << SHIFT_BITS;
		start = 1; /* with 0, pprof would treat a program as a kernel */
		offset = start + text->offset - text->address - mapping->shift;
	} else if (text) {
		k2p_add_interval(pprof->env, &pprof->used_ranges, elf->start, elf->end);
	}
	k2p_proto_put_number(pprof->env, &pprof->inner, MAPPING_START, start);
	k2p_proto_put_number(pprof->env, &pprof->inner, MAPPING_LIMIT, K2P_U64_MAX);
	k2p_proto_put_number(pprof->env, &pprof->inner, MAPPING_OFFSET, offset);
}

/* There is one mapping for each file. */
static const struct mapping *intern_mapping(struct pprof *pprof, const struct k2p_dso *object)
{
	uintptr_t key = (uintptr_t)object;
	struct mapping *mapping =
		k2p_table_get(pprof->env, &pprof->mappings, &key, sizeof(key), sizeof(*mapping));
	const struct k2p_elf *elf = object->elf;
	k2p_bytes *to = &pprof->inner;

	if (mapping->id)
		return mapping;
	mapping->id = pprof->mappings.entries.count;
	k2p_proto_put_number(pprof->env, to, MAPPING_ID, mapping->id);
	put_mapping_range(pprof, mapping, elf);
	k2p_proto_put_number(pprof->env, to, MAPPING_FILE,
			     intern_string(pprof, get_host_path(pprof, object)));
	k2p_proto_put_number(pprof->env, to, MAPPING_BUILD_ID,
			     intern_string(pprof, k2p_format_build_id(pprof->env, &object->id)));
	/* pprof looks up missing symbols, and without a recorded build id may use a host file. */
	for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
		k2p_proto_put_number(pprof->env, to, field, elf || !object->recorded_id.size);
	k2p_proto_put_message(pprof->env, &pprof->profile, MAPPING, to);
	return mapping;
}

static void write_location(struct pprof *pprof, struct k2p_location *location, u32 id)
{
	struct k2p_source_frame source_frames[K2P_MAX_INLINED];
	const struct mapping *mapping =
		location->object ? intern_mapping(pprof, location->object) : NULL;
	bool is_marker = location->name;

	k2p_symbolize_location(location);
	unsigned count = location->symbol || is_marker
				 ? k2p_get_location_frames(location, source_frames)
				 : 0;

	k2p_proto_put_number(pprof->env, &pprof->message, LOCATION_ID, id);
	if (mapping)
		k2p_proto_put_number(pprof->env, &pprof->message, LOCATION_MAPPING, mapping->id);
	k2p_proto_put_number(pprof->env, &pprof->message, LOCATION_ADDRESS,
			     is_marker ? K2P_MARKER_BASE
				       : location->address + (mapping ? mapping->shift : 0));
	for (unsigned i = 0; i < count; i++) {
		k2p_proto_put_number(pprof->env, &pprof->inner, LINE_FUNCTION,
				     intern_function(pprof, &source_frames[i]));
		k2p_proto_put_number(pprof->env, &pprof->inner, LINE_NUMBER, source_frames[i].line);
		k2p_proto_put_message(pprof->env, &pprof->message, LOCATION_LINE, &pprof->inner);
	}
	finish_message(pprof, LOCATION);
}

static void write_type(struct pprof *pprof, unsigned field, const char *name, const char *unit)
{
	k2p_proto_put_number(pprof->env, &pprof->message, TYPE_NAME, intern_string(pprof, name));
	k2p_proto_put_number(pprof->env, &pprof->message, TYPE_UNIT, intern_string(pprof, unit));
	finish_message(pprof, field);
}

/* Each event has two sample types. Profile stores detect a CPU profile by "samples" and "cpu". */
static void write_types(struct pprof *pprof, const struct k2p_profile *profile)
{
	for (size_t i = 0; i < profile->selected_events.count; i++) {
		const struct k2p_event *event = profile->selected_events.items[i];
		static const char *const units[] = {"count", "count", "bytes", "nanoseconds"};
		const char *unit =
			event->is_timer || event->is_offcpu ? "nanoseconds" : units[event->unit];
		const char *name = event->is_timer		     ? "cpu"
				   : !strcmp(event->name, "samples") ? "events"
								     : event->name;

		write_type(pprof, SAMPLE_TYPE,
			   i ? k2p_format_string(pprof->env, "%s-samples", name) : "samples",
			   "count");
		write_type(pprof, SAMPLE_TYPE, name, unit);
		if (i)
			continue;
		write_type(pprof, PERIOD_TYPE, name, unit);
		k2p_proto_put_number(pprof->env, &pprof->profile, PERIOD, event->period);
		k2p_proto_put_number(pprof->env, &pprof->profile, DEFAULT_SAMPLE_TYPE,
				     intern_string(pprof, name));
	}
}

/* pprof's main binary is that of the first mapping. */
static void write_main_binary(struct pprof *pprof, const struct k2p_profile *profile)
{
	const struct k2p_table *objects = &profile->dso_table.dsos;
	const struct k2p_dso *main_object = profile->dso_table.kernel;

	for (size_t i = 0; i < objects->entries.count; i++) {
		const struct k2p_dso *object = (const void *)objects->entries.items[i]->value;

		main_object = object->samples > main_object->samples ? object : main_object;
	}
	intern_mapping(pprof, main_object);
}

static void finish_output(struct k2p_sink *sink)
{
	struct pprof *pprof = (struct pprof *)sink;
	const struct k2p_profile *profile = pprof->aggregator.profile;

	k2p_flush_aggregator(sink);
	write_main_binary(pprof, profile);
	for (size_t i = 0; i < pprof->locations.entries.count; i++) {
		struct location_entry *entry = (void *)pprof->locations.entries.items[i]->value;

		write_location(pprof, &entry->location, entry->id);
	}
	if (profile->first->command.count)
		k2p_proto_put_number(pprof->env, &pprof->profile, COMMENT,
				     intern_string(pprof, k2p_format_command_line(profile)));
	k2p_proto_put_number(pprof->env, &pprof->profile, DURATION, profile->duration);
	compress_profile(pprof, Z_FINISH);
}

struct k2p_sink *k2p_create_pprof_sink(struct k2p_files *files, struct k2p_output_file *output_file)
{
	const struct k2p_profile *profile = files->profile;
	struct pprof *pprof = k2p_alloc_memory(profile->env, sizeof(*pprof));

	pprof->aggregator.sink =
		(struct k2p_sink){.process_sample = add_sample, .finish_output = finish_output};
	pprof->aggregator.profile = profile;
	pprof->aggregator.output = &output_file->output;
	pprof->aggregator.get_frame_id = get_location_id;
	pprof->aggregator.write_stack = write_stack;
	pprof->env = profile->env;
	pprof->stream = (z_stream){
		.zalloc = k2p_zlib_alloc, .zfree = k2p_zlib_free, .opaque = profile->env};
	deflateInit2(&pprof->stream, Z_BEST_SPEED, Z_DEFLATED, WITH_GZIP_HEADER, MEMORY_LEVEL,
		     Z_DEFAULT_STRATEGY);
	intern_string(pprof, "");
	pprof->comm_key = intern_string(pprof, "comm");
	pprof->pid_key = intern_string(pprof, "pid");
	pprof->tid_key = intern_string(pprof, "tid");
	write_types(pprof, profile);
	return &pprof->aggregator.sink;
}
