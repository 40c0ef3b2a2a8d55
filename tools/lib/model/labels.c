/* Resolves tag names, from the dump or from the data symbols of the kernel ELF file. */
#include "files.h"

#include <stdlib.h>

static const char *const fixed_names[K2P_FIXED_LABELS] = {
	[K2P_SHORT_WAITS] = "[short waits]",
	[K2P_BLOCKED] = "[blocked]",
	[K2P_RUNNABLE] = "[waiting for a core]",
	[K2P_OTHER_TAGS] = "[other tags]",
};

static struct k2p_label *add_label(struct k2p_profile *profile, const char *name)
{
	struct k2p_label *label =
		k2p_table_get(profile->env, &profile->labels, name, strlen(name), sizeof(*label));

	if (!label->name)
		*label = (struct k2p_label){k2p_get_table_entry(label)->key,
					    profile->labels.entries.count - 1};
	return label;
}

static int compare_starts(const void *left, const void *right)
{
	const struct k2p_symbol *a = left, *b = right;

	return a->start != b->start ? k2p_compare_u64(a->start, b->start)
				    : strcmp(b->name, a->name);
}

/* Unsized symbols are skipped, because their extent is unknown. */
static void read_sized_symbols(struct k2p_elf *elf, k2p_symbols *symbols)
{
	int count = elf ? dwfl_module_getsymtab(elf->module) : 0;

	for (int i = 1; i < count; i++) {
		GElf_Sym raw;
		GElf_Addr address;
		const char *name = dwfl_module_getsym_info(elf->module, i, &raw, &address, nullptr,
							   nullptr, nullptr);

		if (name && *name && raw.st_size && raw.st_shndx != SHN_UNDEF &&
		    GELF_ST_TYPE(raw.st_info) != STT_TLS)
			*K2P_ARRAY_PUSH(elf->env, *symbols) =
				(struct k2p_symbol){.start = address,
						    .end = k2p_add_saturating(address, raw.st_size),
						    .name = name};
	}
	if (symbols->count)
		qsort(symbols->items, symbols->count, sizeof(*symbols->items), compare_starts);
}

static const char *symbolize_address(struct k2p_env *env, const k2p_symbols *symbols, u64 address,
				     u64 bias)
{
	u64 file_address = address - bias;
	size_t low = K2P_FIND_UPPER_BOUND(*symbols, file_address);
	const struct k2p_symbol *symbol = low ? &symbols->items[low - 1] : nullptr;

	if (!symbol || file_address >= symbol->end)
		return k2p_format_string(env, "0x%llx", address);
	const char *name = k2p_replace_unprintable(env, symbol->name);

	return file_address == symbol->start
		       ? name
		       : k2p_format_string(env, "%s+0x%llx", name, file_address - symbol->start);
}

static void resolve_tag_labels(struct k2p_profile *profile, struct k2p_session *session,
			       const k2p_symbols *symbols)
{
	for (size_t i = 0; i < session->tags.entries.count; i++) {
		struct k2p_tag *tag = (struct k2p_tag *)session->tags.entries.items[i]->value;
		const struct k2p_event_entry *event_entry =
			session->event_entries[tag->event_number];
		const char *name = tag->name;

		if (!tag->used || !event_entry)
			continue;
		if (!name || !*name)
			name = event_entry->declared.tag_kind == KPROF_ADDRESS_TAG
				       ? symbolize_address(profile->env, symbols, tag->value,
							   session->kernel.bias)
				       : k2p_format_string(profile->env, "#%llu", tag->value);
		tag->label = add_label(profile, name);
	}
}

void k2p_make_labels(struct k2p_profile *profile, bool split_waits)
{
	const struct k2p_build_id none = {0};
	k2p_symbols symbols = {0};
	k2p_bytes all_names = {0};

	for (unsigned i = 0; i < K2P_FIXED_LABELS; i++)
		add_label(profile, fixed_names[i]);
	if (!profile->tag_count && !profile->has_short_waits && !split_waits)
		return;
	if (profile->tag_count)
		read_sized_symbols(profile->dso_table.kernel->elf, &symbols);
	for (size_t i = 0; i < profile->sessions.entries.count; i++)
		if (k2p_get_nth_session(profile, i)->is_selected)
			resolve_tag_labels(profile, k2p_get_nth_session(profile, i), &symbols);
	if (profile->tag_count == K2P_MAX_TAGS)
		k2p_log_message(profile->env, KPROF2PERF_WARNING,
				"tags beyond the first %d are shown as %s", K2P_MAX_TAGS,
				fixed_names[K2P_OTHER_TAGS]);
	for (size_t i = 0; i < profile->labels.entries.count; i++) {
		const char *name = k2p_get_label(profile, i)->name;

		k2p_append_bytes(profile->env, &all_names, name, strlen(name) + 1);
	}
	profile->label_dso = k2p_get_dso(&profile->dso_table, "[tags]", &none, false);
	profile->label_dso->id = k2p_synthesize_build_id(all_names.items, all_names.count);
}

const struct k2p_label *k2p_find_sample_label(const struct k2p_profile *profile,
					      const struct k2p_sample *sample)
{
	const struct k2p_sample_record *record = sample->record;

	if (k2p_get_offcpu_flags(sample) & KPROF_WAIT_SUM)
		return k2p_get_label(profile, K2P_SHORT_WAITS);
	if (record->aux_type != KPROF_RECORD_TAG)
		return nullptr;
	const u64 key[] = {record->event_number, record->tag};
	const struct k2p_tag *tag = k2p_table_find(&sample->session->tags, key, sizeof(key));

	return tag && tag->label ? tag->label : k2p_get_label(profile, K2P_OTHER_TAGS);
}
