/* Stores the sideband records of a session, and the DSOs that they name: see sideband.h. */
#include "model.h"

const char *k2p_intern_string(struct k2p_dso_table *dso_table, struct k2p_string string)
{
	const u8 *bytes = string.bytes, *end = memchr(bytes, 0, string.size);
	size_t size = k2p_min(end ? (size_t)(end - bytes) : string.size, K2P_MAX_TEXT);
	const char **text =
		k2p_table_get(dso_table->env, &dso_table->strings, bytes, size, sizeof(*text));

	if (!*text)
		*text = k2p_replace_unprintable(dso_table->env, k2p_get_table_entry(text)->key);
	return *text;
}

/*
 * Without a build id, perf uses the host file at the same path, or the host kernel's symbols. An id
 * that no file has prevents that.
 */
struct k2p_build_id k2p_synthesize_build_id(const void *seed, size_t size)
{
	struct k2p_build_id id = {K2P_BUILD_ID_SIZE, "kprof"};
	u64 hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const u8 *)seed)[i]) * 0x100000001b3;
	for (unsigned i = 0; i < 8; i++) {
		id.bytes[5 + i] = hash >> 8 * i;
		id.bytes[12 + i] ^= (u64)size >> 8 * i;
	}
	return id;
}

struct k2p_dso *k2p_get_dso(struct k2p_dso_table *dso_table, const char *path,
			    const struct k2p_build_id *id, bool in_kernel)
{
	u8 key[sizeof(path) + sizeof(*id) + 1] = {in_kernel};

	memcpy(key + 1, &path, sizeof(path));
	memcpy(key + 1 + sizeof(path), id, sizeof(*id));
	struct k2p_dso *dso =
		k2p_table_get(dso_table->env, &dso_table->dsos, key, sizeof(key), sizeof(*dso));

	if (!dso->path) {
		dso->path = path;
		dso->in_kernel = in_kernel;
		dso->recorded_id = *id;
		dso->id = id->size ? *id : k2p_synthesize_build_id(path, strlen(path));
	}
	return dso;
}

void k2p_create_fixed_dsos(struct k2p_dso_table *dso_table, const struct k2p_session *session)
{
	const struct k2p_build_id none = {0};

	dso_table->markers[K2P_TRUNCATED] = k2p_get_dso(dso_table, "[truncated]", &none, false);
	dso_table->markers[K2P_INCOMPLETE] =
		k2p_get_dso(dso_table, K2P_INCOMPLETE_NAME, &none, false);
	dso_table->kernel =
		k2p_get_dso(dso_table, "[kernel.kallsyms]", &session->info.build_id, true);
	dso_table->kernel->is_searched = true;
	dso_table->kernel->reference = KPROF_ANCHOR_SYMBOL;
	dso_table->kernel->reference_address = session->info.relocation_address;
}

/* A kernel with no recorded bounds covers all addresses until its ELF file is known. */
void k2p_map_kernel(const struct k2p_dso_table *dso_table, struct k2p_session *session)
{
	u64 start = session->info.kernel_size ? session->info.kernel_start : 0;

	session->kernel = (struct k2p_sideband){
		.kind = K2P_SIDEBAND_MAPPING,
		.pid = KPROF_KERNEL_PID,
		.start = start,
		.size = k2p_min(session->info.kernel_size ? session->info.kernel_size : K2P_U64_MAX,
				K2P_U64_MAX - start),
		.dso = dso_table->kernel,
	};
	for (size_t i = 0; i < session->relocated_code.count; i++)
		session->relocated_code.items[i].dso = dso_table->kernel;
}

struct k2p_sideband k2p_convert_sideband(struct k2p_dso_table *dso_table,
					 const struct k2p_metadata *metadata)
{
	const struct k2p_sideband_record *record = &metadata->sideband;
	struct k2p_sideband sideband = {
		.kind = K2P_SIDEBAND_EXIT,
		.id = record->id,
		.time = record->time,
		.pid = record->pid,
		.tid = record->tid,
		.parent = record->parent,
		.start = record->start,
		.size = record->size,
		.offset = record->offset,
	};

	if (metadata->type == KPROF_RECORD_TASK) {
		sideband.kind =
			sideband.tid == sideband.pid ? K2P_SIDEBAND_PROCESS : K2P_SIDEBAND_THREAD;
		sideband.kernel_thread = record->flags & KPROF_TASK_KERNEL;
		sideband.text = k2p_intern_string(dso_table, metadata->text);
	} else if (metadata->type == KPROF_RECORD_RENAME) {
		sideband.kind = K2P_SIDEBAND_RENAME;
		sideband.text = k2p_intern_string(dso_table, metadata->text);
	} else if (metadata->type == KPROF_RECORD_MAPPING) {
		const char *path = k2p_intern_string(dso_table, metadata->text);

		sideband.kind = K2P_SIDEBAND_MAPPING;
		if (*path)
			sideband.dso = k2p_get_dso(dso_table, path, &record->build_id,
						   sideband.pid == KPROF_KERNEL_PID);
	}
	return sideband;
}

void k2p_add_sideband(struct k2p_dso_table *dso_table, struct k2p_session *session,
		      const struct k2p_sideband *sideband)
{
	if (++dso_table->sideband_count > K2P_MAX_SIDEBAND_RECORDS)
		k2p_raise_error(
			dso_table->env,
			"%s has more than %d process and mapping records, the limit; profile for "
			"a shorter time",
			dso_table->input_name, K2P_MAX_SIDEBAND_RECORDS);
	struct k2p_sideband *stored = K2P_ARRAY_PUSH(dso_table->env, session->sideband);

	*stored = *sideband;
	stored->size = k2p_min(sideband->size, K2P_U64_MAX - sideband->start);
}
