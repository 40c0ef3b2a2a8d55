#include "reader.h"

#include "unit.h"

#define MAX_INDICES 264

struct cursor {
	const uint8_t *at, *end;
};

struct block_state {
	uint64_t time, period, literal, pc[2], dictionary[KPROF_SLOTS];
	uint32_t pid, tid;
	uint8_t indices[2][MAX_INDICES];
	size_t index_count[2];

	unsigned version, has_link;
	uint64_t sp[2];
	struct bytes memory[2]; /* of struct stack_word, in order of address */
};

void append_bytes(struct bytes *bytes, const void *data, size_t count)
{
	if (bytes->length + count >= bytes->capacity) {
		bytes->capacity = 2 * (bytes->length + count) + 1;
		/* NOLINTNEXTLINE(bugprone-suspicious-realloc-usage): a failure aborts */
		bytes->data = realloc(bytes->data, bytes->capacity);
	}
	assert_or_abort(bytes->data);
	memcpy(bytes->data + bytes->length, data, count);
	bytes->length += count;
	bytes->data[bytes->length] = 0;
}

uint32_t compute_reference_crc32c(const void *bytes, size_t length)
{
	uint32_t crc = ~0u;

	for (const uint8_t *at = bytes; length--; at++) {
		crc ^= *at;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (-(crc & 1) & 0x82f63b78);
	}
	return ~crc;
}

static uint64_t read_little_endian(const uint8_t *at, int size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | at[size];
	return value;
}

static unsigned read_byte(struct cursor *in)
{
	assert_or_abort(in->at < in->end);
	return *in->at++;
}

static uint64_t read_varint(struct cursor *in)
{
	uint64_t value = 0;

	for (int shift = 0;; shift += 7) {
		unsigned byte = read_byte(in);

		assert_or_abort(shift < 64);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
}

static uint64_t read_delta(struct cursor *in)
{
	uint64_t folded = read_varint(in);

	return folded >> 1 ^ -(folded & 1);
}

static uint64_t read_address(struct cursor *in, struct block_state *state)
{
	unsigned index = read_byte(in);

	if (index & KPROF_CODE_NEW)
		state->dictionary[index & 0x7f] = state->literal += read_delta(in);
	return state->dictionary[index & 0x7f];
}

/* Removes the words in [low, high), and inserts `word` if it is not NULL. */
static void replace_words(struct bytes *memory, uint64_t low, uint64_t high,
			  const struct stack_word *word)
{
	size_t first = 0, end, size = sizeof *word;

	append_bytes(memory, &(struct stack_word){UINT64_MAX, 0}, size);

	struct stack_word *words = (struct stack_word *)memory->data;
	size_t count = memory->length / size - 1, added = word != NULL;

	while (first < count && words[first].address < low)
		first++;
	for (end = first; end < count && words[end].address < high;)
		end++;
	memmove(words + first + added, words + end, (count - end) * size);
	if (word)
		words[first] = *word;
	memory->length = (first + added + count - end) * size;
}

static void read_sparse_stack(struct cursor *in, struct block_state *state, struct segment *segment)
{
	int mode = segment->flags & KPROF_PART_USER;
	struct bytes *memory = &state->memory[mode], kept = {0};
	uint64_t word = sizeof(uintptr_t), chunk_size = KPROF_LINE_WORDS * word;

	assert_or_abort(state->version == KPROF_SPARSE_VERSION);
	segment->frames = malloc(sizeof *segment->frames);
	assert_or_abort(segment->frames);
	segment->frames[segment->depth++] = state->pc[mode] += read_delta(in);
	segment->end = segment->sp = state->sp[mode] += read_delta(in);
	segment->fp = read_varint(in);
	segment->fp = segment->fp ? segment->sp + (segment->fp - 1) * word : 0;
	segment->lr = state->has_link ? read_address(in, state) : 0;
	for (uint64_t step = KPROF_STEP_FORGET; step != KPROF_STEP_END;) {
		step = read_varint(in);
		segment->end += (step >> KPROF_STEP_BITS) * word;
		step &= (1 << KPROF_STEP_BITS) - 1;
		assert_or_abort(step <= KPROF_STEP_POINTER);

		struct stack_word found = {segment->end, 0};

		if (step == KPROF_STEP_FORGET)
			replace_words(memory, segment->end & -chunk_size,
				      (segment->end & -chunk_size) + chunk_size, NULL);
		if (step <= KPROF_STEP_FORGET)
			continue;
		if (step == KPROF_STEP_CODE)
			found.value = read_address(in, state);
		if (step == KPROF_STEP_POINTER)
			found.value = segment->end + read_varint(in) * word;
		segment->end += word;
		replace_words(memory, found.address, segment->end,
			      step == KPROF_STEP_ERASE ? NULL : &found);
	}
	for (size_t at = 0; at < memory->length; at += sizeof(struct stack_word)) {
		const struct stack_word *found = (const void *)(memory->data + at);

		if (found->address >= segment->sp && found->address < segment->end)
			append_bytes(&kept, found, sizeof *found);
	}
	segment->words = (struct stack_word *)kept.data;
	segment->word_count = kept.length / sizeof *segment->words;
}

static void read_segment(struct cursor *in, struct block_state *state, struct segment *segment)
{
	uint8_t indices[MAX_INDICES];

	segment->flags = read_byte(in);
	if (is_sparse_stack(segment)) {
		read_sparse_stack(in, state, segment);
		return;
	}
	segment->gap = segment->flags & KPROF_PART_LINK ? read_byte(in) : 0;
	segment->window = segment->flags & KPROF_PART_WINDOW ? read_byte(in) : 0;
	segment->copies = segment->flags & KPROF_PART_FP_COPY ? read_byte(in) : 0;

	int mode = segment->flags & KPROF_PART_USER;
	size_t hints = !!(segment->flags & KPROF_PART_LINK) + __builtin_popcount(segment->window);

	state->pc[mode] += read_delta(in);

	size_t new_count = read_varint(in), shared = read_varint(in), count = new_count + shared;

	assert_or_abort(new_count <= MAX_INDICES && shared <= state->index_count[mode]);
	assert_or_abort(count <= MAX_INDICES && count >= hints);
	for (size_t i = 0; i < new_count; i++)
		indices[i] = read_byte(in);
	memcpy(indices + new_count, state->indices[mode] + state->index_count[mode] - shared,
	       shared);
	segment->frames = malloc((count + 1) * sizeof *segment->frames);
	assert_or_abort(segment->frames);
	segment->frames[segment->depth++] = state->pc[mode];
	for (size_t i = 0; i < count; i++) {
		if (indices[i] & KPROF_CODE_NEW)
			state->dictionary[indices[i] & 0x7f] = state->literal += read_delta(in);
		state->indices[mode][i] = indices[i] & 0x7f;
		*(i < hints ? &segment->hints[i] : &segment->frames[segment->depth++]) =
			state->dictionary[indices[i] & 0x7f];
	}
	state->index_count[mode] = count;
}

static void read_sample(struct cursor *in, struct block_state *state, struct sample *sample)
{
	struct segment parts[KPROF_MAX_PARTS] = {0};
	unsigned tag = read_byte(in);

	assert_or_abort(tag < 0x80);
	sample->event = tag & KPROF_TAG_EVENT;
	sample->time = state->time += read_varint(in);
	if (tag & KPROF_TAG_PERIOD)
		state->period = read_varint(in);
	if (tag & KPROF_TAG_TASK) {
		state->pid = read_varint(in);
		state->tid = read_varint(in);
	}
	sample->period = state->period;
	sample->pid = state->pid;
	sample->tid = state->tid;
	do {
		assert_or_abort(sample->segment_count < KPROF_MAX_PARTS);
		read_segment(in, state, &parts[sample->segment_count]);
	} while (parts[sample->segment_count++].flags & KPROF_PART_MORE);
	sample->segments = malloc(sample->segment_count * sizeof *parts);
	assert_or_abort(sample->segments);
	memcpy(sample->segments, parts, sample->segment_count * sizeof *parts);
}

static void free_sample(struct sample *sample)
{
	for (size_t i = 0; i < sample->segment_count; i++) {
		free(sample->segments[i].frames);
		free(sample->segments[i].words);
	}
	free(sample->segments);
}

static void read_record(struct cursor *in, struct record *record);

static void read_samples(struct cursor *in, const uint8_t *header, struct bytes *samples,
			 struct bytes *records)
{
	struct block_state state = {
		.time = read_little_endian(header + KPROF_AT_TIME, 8),
		.version = header[KPROF_AT_VERSION],
		.has_link = header[KPROF_AT_ARCH] != KPROF_ARCH_X86_64,
	};

	for (uint64_t i = 0; i < read_little_endian(header + KPROF_AT_SAMPLES, 2); i++) {
		struct sample sample = {
			.session = read_little_endian(header + KPROF_AT_SESSION, 4),
			.cpu = read_little_endian(header + KPROF_AT_CORE, 2),
			.index = read_little_endian(header + KPROF_AT_FIRST, 8) + i,
		};

		if (in->at < in->end &&
		    (*in->at == KPROF_RECORD_TAG || *in->at == KPROF_RECORD_WAIT ||
		     *in->at == KPROF_RECORD_MISSED)) {
			struct record auxiliary_record = {
				.session = sample.session,
				.samples_before = samples->length / sizeof sample,
			};

			read_record(in, &auxiliary_record);
			if (i >= read_little_endian(header + KPROF_AT_SKIP, 2))
				append_bytes(records, &auxiliary_record, sizeof auxiliary_record);
		}
		read_sample(in, &state, &sample);
		if (i < read_little_endian(header + KPROF_AT_SKIP, 2))
			free_sample(&sample);
		else
			append_bytes(samples, &sample, sizeof sample);
	}
	free(state.memory[0].data);
	free(state.memory[1].data);
}

static void read_record(struct cursor *in, struct record *record)
{
	static const uint8_t number_counts[] = {
		12, 7, 5, 6, 4, 11, 3, 1, 4, 3, 0, 6, 0, 1, 1, 2, 6, KPROF_CHECK_FIELDS, 1, 3};
	static const uint8_t string_counts[] = {2, 1, 1, 2, 0, 0, 0, 0, 1, 0,
						1, 0, 1, 0, 0, 1, 0, 0, 0, 0};

	record->type = read_byte(in);
	assert_or_abort(record->type - KPROF_RECORD_SESSION < ARRAY_SIZE(number_counts));

	size_t size = read_varint(in);

	assert_or_abort(size <= (size_t)(in->end - in->at));

	struct cursor fields = {in->at, in->at + size};

	for (int i = 0; i < number_counts[record->type - KPROF_RECORD_SESSION]; i++)
		if (record->type != KPROF_RECORD_WAIT || fields.at < fields.end)
			record->numbers[i] = read_varint(&fields);
	for (int i = 0; i < string_counts[record->type - KPROF_RECORD_SESSION]; i++) {
		size_t length = read_varint(&fields);

		assert_or_abort(length < sizeof record->text &&
				length <= (size_t)(fields.end - fields.at));
		memcpy(record->text, fields.at, length);
		record->text[length] = 0;
		fields.at += length;
	}
	if (fields.at < fields.end)
		record->last = read_varint(&fields);
	assert_or_abort(fields.at == fields.end);
	in->at = fields.end;
}

static bool is_superseded(const struct dump *dump, const struct record *record)
{
	for (const struct record *other = dump->records; other < dump->records + dump->record_count;
	     other++) {
		if (other->type != record->type || other->session != record->session)
			continue;
		if (record->type == KPROF_RECORD_COUNTS
			    ? other > record && other->numbers[0] == record->numbers[0]
			    : other->numbers[0] + (other > record) > record->numbers[0])
			return true;
	}
	return false;
}

static void sum_counts(struct dump *dump)
{
	for (size_t i = 0; i < dump->record_count; i++) {
		const struct record *record = &dump->records[i];
		const uint64_t *numbers = record->numbers;

		if (record->type == KPROF_RECORD_OMITTED && !is_superseded(dump, record))
			dump->omitted += numbers[0];
		if (record->type != KPROF_RECORD_COUNTS || is_superseded(dump, record))
			continue;
		assert_or_abort(numbers[3] ==
				numbers[4] + numbers[5] + numbers[6] + numbers[7] + numbers[8]);
		dump->taken += numbers[3];
		dump->kept += numbers[4];
		for (int reason = 0; reason < KPROF_LOSS_REASONS; reason++)
			dump->lost[reason] += numbers[5 + reason];
		dump->missed += numbers[9];
	}
}

static void check_order(const struct dump *dump)
{
	const struct sample *last[CONFIG_KPROF_MAX_CPUS] = {0};

	for (size_t i = 0; i < dump->sample_count; i++) {
		const struct sample *sample = &dump->samples[i];

		assert_or_abort(sample->cpu < ARRAY_SIZE(last));

		const struct sample *previous = last[sample->cpu];

		assert_or_abort(!previous || previous->session != sample->session ||
				previous->index < sample->index);
		last[sample->cpu] = sample;
	}
}

struct dump decode_dump(struct bytes bytes)
{
	struct bytes samples = {0}, records = {0};
	bool newest_version = false;
	size_t sample_bytes = 0;

	for (size_t offset = 0, length; offset < bytes.length; offset += length) {
		const uint8_t *header = bytes.data + offset;

		assert_or_abort(bytes.length - offset >= KPROF_HEADER_SIZE);
		length = read_little_endian(header + KPROF_AT_LENGTH, 2);
		assert_or_abort(read_little_endian(header, 4) == KPROF_BLOCK_MAGIC);
		assert_or_abort(header[KPROF_AT_VERSION] == 1 || header[KPROF_AT_VERSION] == 2);
		newest_version |= header[KPROF_AT_VERSION] == 2;
		assert_or_abort(length >= KPROF_HEADER_SIZE && length <= KPROF_BLOCK_MAX);
		assert_or_abort(length <= bytes.length - offset && header[KPROF_AT_FLAGS] == 1);
		assert_or_abort(read_little_endian(header + 4, 4) ==
				compute_reference_crc32c(header + 8, length - 8));

		struct cursor in = {header + KPROF_HEADER_SIZE, header + length};

		sample_bytes += read_little_endian(header + KPROF_AT_SAMPLES, 2) ? length : 0;
		read_samples(&in, header, &samples, &records);
		while (in.at < in.end) {
			struct record record = {
				.session = read_little_endian(header + KPROF_AT_SESSION, 4),
				.samples_before = samples.length / sizeof(struct sample),
			};

			read_record(&in, &record);
			append_bytes(&records, &record, sizeof record);
		}
	}

	struct dump dump = {
		.samples = (struct sample *)samples.data,
		.sample_count = samples.length / sizeof(struct sample),
		.records = (struct record *)records.data,
		.record_count = records.length / sizeof(struct record),
		.size = bytes.length,
		.sample_bytes = sample_bytes,
		.has_version_2 = newest_version,
	};

	free(bytes.data);
	sum_counts(&dump);
	check_order(&dump);
	return dump;
}

void free_dump(struct dump *dump)
{
	for (size_t i = 0; i < dump->sample_count; i++)
		free_sample(&dump->samples[i]);
	free(dump->samples);
	free(dump->records);
}

const struct record *find_record(const struct dump *dump, unsigned type, const char *text)
{
	for (size_t i = dump->record_count; i--;)
		if (dump->records[i].type == type &&
		    (!text || !strcmp(dump->records[i].text, text)))
			return &dump->records[i];
	return NULL;
}

static void add_base64(struct bytes *bytes, const char *text)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (unsigned bits = 0, count = 0; *text != ':' && *text != '='; text++) {
		assert_or_abort(strchr(digits, *text));
		bits = bits << 6 | (unsigned)(strchr(digits, *text) - digits);
		count += 6;
		if (count >= 8) {
			count -= 8;
			append_bytes(bytes, &(uint8_t){(uint8_t)(bits >> count)}, 1);
		}
	}
}

struct bytes decode_console_log(const char *log)
{
	struct bytes bytes = {0};
	size_t expected_size = SIZE_MAX, final_size = 0;

	for (const char *end; (end = strchr(log, '\n')); log = end + 1) {
		assert_or_abort(end - log < 80 && end - log > 20 && !memcmp(log, "kp:", 3));
		assert_or_abort(strtoul(end - 8, NULL, 16) ==
				compute_reference_crc32c(log, end - 9 - log));
		if (!memcmp(log, "kp:begin:", 9)) {
			assert_or_abort(!bytes.length);
			expected_size = strtoul(log + 9, NULL, 16);
		} else if (!memcmp(log, "kp:end:", 7)) {
			final_size = strtoul(log + 7, NULL, 16);
		} else {
			assert_or_abort(strtoul(log + 3, NULL, 16) == bytes.length);
			add_base64(&bytes, log + 12);
		}
	}
	assert_or_abort(expected_size == bytes.length && final_size == bytes.length);
	return bytes;
}
