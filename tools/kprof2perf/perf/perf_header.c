/* perf.data's metadata: the file header, the event attributes and the feature sections. */
#include "perf_writer.h"

#include <kprof/kprof.h>

#define PERF_MAGIC 0x32454c4946524550ULL

/* IP, TID, TIME, CALLCHAIN, CPU, PERIOD and IDENTIFIER. */
#define SAMPLE_TYPE 0x101a7

enum {
	UPDATE_NAME = 2,
	MAX_WORDS = 512 /* more would not fit in a record of the pipe format */
};

struct attribute {
	u32 type, size;
	u64 config, period, sample_type, read_format;
	/* Bit-fields, as the compiler lays out perf_event_attr's. */
	u64 : 4, exclude_user : 1, exclude_kernel : 1, : 2, mmap : 1, comm : 1, frequency : 1, : 2,
		task : 1, : 4, sample_id_all : 1, : 1, exclude_guest : 1, : 2, mmap2 : 1, : 40;
	u64 unused[8];
};

struct section {
	u64 offset, size;
};

struct file_header {
	u64 magic, size, attribute_size;
	struct section attributes, data, event_types;
	u64 features[4];
};

void k2p_perf_put_bytes(struct k2p_perf *perf, const void *data, size_t size)
{
	k2p_append_bytes(perf->env, &perf->record, data, size);
}

void k2p_perf_put_u32(struct k2p_perf *perf, u32 value)
{
	k2p_perf_put_bytes(perf, &value, sizeof(value));
}

void k2p_perf_put_u64(struct k2p_perf *perf, u64 value)
{
	k2p_perf_put_bytes(perf, &value, sizeof(value));
}

static void put_zeros(struct k2p_perf *perf, size_t count)
{
	(void)K2P_ARRAY_EXTEND(perf->env, perf->record, count);
}

/* Appends `text` with its NUL, and pads the record to a multiple of eight bytes. */
void k2p_perf_put_text(struct k2p_perf *perf, const char *text)
{
	k2p_perf_put_bytes(perf, text, strlen(text));
	put_zeros(perf, 8 - perf->record.count % 8);
}

static void put_string(struct k2p_perf *perf, const char *text)
{
	size_t length = strlen(text), size = (length + 64) / 64 * 64;

	k2p_perf_put_u32(perf, size);
	k2p_perf_put_bytes(perf, text, length);
	put_zeros(perf, size - length);
}

static void flush_record(struct k2p_perf *perf)
{
	k2p_output_write(perf->output, perf->record.items, perf->record.count);
	perf->record.count = 0;
}

void k2p_perf_open_record(struct k2p_perf *perf, u32 type, u32 misc)
{
	struct perf_header header = {.type = type, .misc = misc};

	k2p_perf_put_bytes(perf, &header, sizeof(header));
}

void k2p_perf_close_record(struct k2p_perf *perf)
{
	put_zeros(perf, -perf->record.count % 8);
	((struct perf_header *)perf->record.items)->size = perf->record.count;
	flush_record(perf);
}

static void put_attribute(struct k2p_perf *perf, const struct k2p_event *event)
{
	struct attribute attribute;

	memset(&attribute, 0, sizeof(attribute));
	attribute.type = event->type;
	attribute.size = sizeof(attribute);
	attribute.config = event->config;
	attribute.frequency = event->frequency != 0;
	attribute.period = event->frequency ? event->frequency : k2p_max(event->period, 1);
	attribute.sample_type = SAMPLE_TYPE;
	attribute.exclude_user = !!(event->flags & KPROF_EVENT_NO_USER);
	attribute.exclude_kernel = !!(event->flags & KPROF_EVENT_NO_KERNEL);
	attribute.mmap = attribute.mmap2 = attribute.comm = attribute.task = !event->index;
	attribute.sample_id_all = attribute.exclude_guest = 1;
	k2p_perf_put_bytes(perf, &attribute, sizeof(attribute));
}

void k2p_perf_write_build_id(struct k2p_perf *perf, const struct k2p_dso *object)
{
	const u8 size[4] = {object->id.size};

	if (!object->id.size)
		return;
	k2p_perf_open_record(perf, PERF_RECORD_HEADER_BUILD_ID,
			     PERF_MISC_BUILD_ID_SIZE |
				     (object->in_kernel ? PERF_MISC_KERNEL : PERF_MISC_USER));
	k2p_perf_put_u32(perf, KPROF_KERNEL_PID); /* the host machine, not a KVM guest */
	k2p_perf_put_bytes(perf, object->id.bytes, sizeof(object->id.bytes));
	k2p_perf_put_bytes(perf, size, sizeof(size));
	k2p_perf_put_text(perf, object->perf_path);
	k2p_perf_close_record(perf);
}

static void put_build_ids(struct k2p_perf *perf)
{
	const struct k2p_table *objects = &perf->profile->dso_table.dsos;

	for (size_t i = 0; i < objects->entries.count; i++) {
		const struct k2p_dso *object = (void *)objects->entries.items[i]->value;

		if (object->perf_path)
			k2p_perf_write_build_id(perf, object);
	}
}

static void put_kernel_name(struct k2p_perf *perf)
{
	const char *name = perf->profile->first->kernel_name;

	put_string(perf, *name					   ? name
			 : perf->profile->dump->kind == K2P_AKAROS ? "akaros"
								   : "kernel");
}

static void put_version(struct k2p_perf *perf)
{
	put_string(perf, "kprof2perf " KPROF_VERSION);
}

static void put_machine(struct k2p_perf *perf)
{
	put_string(perf, perf->profile->machine);
}

static void put_cpu_counts(struct k2p_perf *perf)
{
	k2p_perf_put_u32(perf, k2p_max(perf->profile->cpu_count, 1)); /* present */
	k2p_perf_put_u32(perf, k2p_max(perf->profile->cpu_count, 1)); /* online */
}

static void put_command(struct k2p_perf *perf)
{
	const k2p_bytes *command = &perf->profile->first->command;
	const char *word = command->count ? (const char *)command->items : "kprof2perf";
	u32 words = !command->count;

	for (size_t i = 0; i < command->count && words < MAX_WORDS; i++)
		words += !command->items[i];
	k2p_perf_put_u32(perf, words);
	for (; words--; word += strlen(word) + 1)
		put_string(perf, word);
}

static void put_events(struct k2p_perf *perf)
{
	k2p_perf_put_u32(perf, perf->profile->selected_events.count);
	k2p_perf_put_u32(perf, sizeof(struct attribute));
	for (size_t i = 0; i < perf->profile->selected_events.count; i++) {
		const struct k2p_event *event = perf->profile->selected_events.items[i];

		put_attribute(perf, event);
		k2p_perf_put_u32(perf, 1);
		put_string(perf, event->name);
		k2p_perf_put_u64(perf, k2p_perf_get_event_id(event));
	}
}

static void put_sample_times(struct k2p_perf *perf)
{
	k2p_perf_put_u64(perf, perf->profile->earliest);
	k2p_perf_put_u64(perf, perf->profile->latest);
}

static const struct feature {
	unsigned bit;
	bool in_pipe; /* the others have dedicated records in pipe mode */
	void (*put_section)(struct k2p_perf *perf);
} features[] = {
	{2, false, put_build_ids},    /* BUILD_ID */
	{3, true, put_kernel_name},   /* HOSTNAME */
	{4, true, put_kernel_name},   /* OSRELEASE */
	{5, true, put_version},	      /* VERSION */
	{6, true, put_machine},	      /* ARCH */
	{7, true, put_cpu_counts},    /* NRCPUS */
	{8, true, put_machine},	      /* CPUDESC */
	{11, true, put_command},      /* CMDLINE */
	{12, false, put_events},      /* EVENT_DESC */
	{21, true, put_sample_times}, /* SAMPLE_TIME */
};

static void write_pipe_header(struct k2p_perf *perf)
{
	k2p_perf_put_u64(perf, PERF_MAGIC);
	k2p_perf_put_u64(perf, 2 * sizeof(u64));
	flush_record(perf);
	for (size_t i = 0; i < perf->profile->selected_events.count; i++) {
		const struct k2p_event *event = perf->profile->selected_events.items[i];

		k2p_perf_open_record(perf, PERF_RECORD_HEADER_ATTR, 0);
		put_attribute(perf, event);
		k2p_perf_put_u64(perf, k2p_perf_get_event_id(event));
		k2p_perf_close_record(perf);
		k2p_perf_open_record(perf, PERF_RECORD_EVENT_UPDATE, 0);
		k2p_perf_put_u64(perf, UPDATE_NAME);
		k2p_perf_put_u64(perf, k2p_perf_get_event_id(event));
		k2p_perf_put_text(perf, event->name);
		k2p_perf_close_record(perf);
	}
	for (size_t i = 0; i < K2P_ARRAY_SIZE(features); i++) {
		if (!features[i].in_pipe)
			continue;
		k2p_perf_open_record(perf, PERF_RECORD_HEADER_FEATURE, 0);
		k2p_perf_put_u64(perf, features[i].bit);
		features[i].put_section(perf);
		k2p_perf_close_record(perf);
	}
}

/* The header stays zero until the end, so that readers reject an unfinished file. */
static void write_file_header(struct k2p_perf *perf)
{
	size_t count = perf->profile->selected_events.count;

	put_zeros(perf, sizeof(struct file_header));
	for (size_t i = 0; i < count; i++)
		k2p_perf_put_u64(perf,
				 k2p_perf_get_event_id(perf->profile->selected_events.items[i]));
	for (size_t i = 0; i < count; i++) {
		put_attribute(perf, perf->profile->selected_events.items[i]);
		k2p_perf_put_u64(perf, sizeof(struct file_header) + i * sizeof(u64));
		k2p_perf_put_u64(perf, sizeof(u64));
	}
	flush_record(perf);
	perf->data_start = k2p_output_get_size(perf->output);
}

void k2p_perf_write_start(struct k2p_perf *perf)
{
	if (perf->seekable)
		write_file_header(perf);
	else
		write_pipe_header(perf);
}

void k2p_perf_write_end(struct k2p_perf *perf)
{
	struct k2p_output *output = perf->output;

	if (!perf->seekable) {
		k2p_output_flush(output);
		return;
	}
	u64 data_end = k2p_output_get_size(output);
	u64 attribute_size = sizeof(struct attribute) + sizeof(struct section);
	u64 attributes_size = perf->profile->selected_events.count * attribute_size;
	struct section sections[K2P_ARRAY_SIZE(features)] = {0};
	struct file_header header = {
		.magic = PERF_MAGIC,
		.size = sizeof(header),
		.attribute_size = attribute_size,
		.attributes = {perf->data_start - attributes_size, attributes_size},
		.data = {perf->data_start, data_end - perf->data_start},
	};

	k2p_output_write(output, sections, sizeof(sections));
	for (size_t i = 0; i < K2P_ARRAY_SIZE(features); i++) {
		sections[i].offset = k2p_output_get_size(output);
		features[i].put_section(perf);
		flush_record(perf);
		sections[i].size = k2p_output_get_size(output) - sections[i].offset;
		header.features[0] |= 1ULL << features[i].bit;
	}
	k2p_output_overwrite(output, data_end, sections, sizeof(sections));
	k2p_output_overwrite(output, 0, &header, sizeof(header));
}
