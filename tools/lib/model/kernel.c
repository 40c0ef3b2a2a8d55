/* Verifies that the kernel ELF file is the profiled one, and computes its load offset. */
#include "files.h"

constexpr int PAGE_SIZE = 4096;
constexpr int MIN_PROBES = 8;

struct k2p_elf *k2p_open_kernel(struct k2p_files *files)
{
	const char *path = files->options->kernel, *reason;
	struct k2p_elf *elf = path ? k2p_elf_open(files, path, &reason) : nullptr;

	if (path && !elf)
		k2p_raise_error(files->env,
				"cannot use %s as the kernel: %s; -k expects its ELF file", path,
				reason);
	return elf;
}

[[noreturn]] static void reject_kernel(struct k2p_files *files, const char *reason)
{
	k2p_raise_error(
		files->env,
		"%s is not the kernel that was profiled: %s; pass the profiled kernel to -k%s",
		files->options->kernel ? files->options->kernel : "the copy in perf's cache",
		reason,
		files->profile->dump->kind == K2P_DUMP && files->profile->sessions.entries.count > 1
			? ", or choose a session with --session"
			: "");
}

/* Multiboot loaders accept only ELF32, so a 64-bit kernel may be one, with truncated addresses. */
static void fix_multiboot_machine(struct k2p_elf *elf, const struct k2p_session *session)
{
	if (elf->header.e_machine == EM_386 && session->arch == KPROF_ARCH_X86_64)
		elf->header.e_machine = EM_X86_64;
}

/* Returns the upper 32 address bits that such a file lacks, if there is no relocation symbol. */
static u64 get_upper_address_bits(const struct k2p_profile *profile, const struct k2p_elf *elf)
{
	return elf->header.e_ident[EI_CLASS] == ELFCLASS32 && profile->kernel_probes.count
		       ? profile->kernel_probes.addresses[0] >> 32 << 32
		       : 0;
}

static void verify_kernel(struct k2p_files *files, const struct k2p_elf *elf,
			  const struct k2p_session *session)
{
	struct k2p_env *env = files->env;
	const struct k2p_profile *profile = files->profile;
	unsigned inside = 0;

	if (profile->dump->kind != K2P_AKAROS && !k2p_elf_matches_arch(elf, session->arch, true))
		reject_kernel(files, "it is for another architecture");
	if (session->info.build_id.size && !k2p_is_same_build_id(&session->info.build_id, &elf->id))
		reject_kernel(files,
			      k2p_format_string(env, "its build id is %s, and the dump's is %s",
						elf->id.size ? k2p_format_build_id(env, &elf->id)
							     : "absent",
						k2p_format_build_id(env, &session->info.build_id)));
	for (unsigned i = 0; i < profile->kernel_probes.count; i++)
		inside += profile->kernel_probes.addresses[i] -
				  get_upper_address_bits(profile, elf) - elf->start <
			  elf->end - elf->start;
	if (profile->kernel_probes.count >= MIN_PROBES && !inside)
		reject_kernel(files, k2p_format_string(
					     env, "it has no code at 0x%llx, where the samples are",
					     profile->kernel_probes.addresses[0]));
}

/*
 * Returns false if `elf` has no relocation symbol. A kernel may have a static function of the same
 * name. The profiler's is the renamed one, or else the global one, or else the one whose distance
 * from `anchor` is page-aligned.
 */
bool k2p_find_load_offset(struct k2p_elf *elf, u64 anchor, u64 *offset)
{
	int best = -1;

	*offset = 0;
	anchor &= elf->header.e_machine == EM_ARM ? ~1ULL : ~0ULL;
	for (size_t i = 0; i < elf->relocation_symbols.count; i++) {
		const struct k2p_symbol *symbol = &elf->relocation_symbols.items[i];
		int score = 4 * !strcmp(symbol->name, KPROF_ANCHOR_SYMBOL KPROF_RENAMED_SUFFIX) +
			    2 * (symbol->binding != STB_LOCAL) +
			    !((anchor - symbol->start) % PAGE_SIZE);

		if (score > best) {
			best = score;
			elf->relocation_symbol = symbol;
			*offset = anchor - symbol->start;
		}
	}
	return best >= 0;
}

static u64 find_load_offset(struct k2p_files *files, struct k2p_elf *elf,
			    const struct k2p_session *session)
{
	u64 offset = 0;

	if (session->info.flags & KPROF_SESSION_OUTSIDE) {
		if (!session->info.build_id.size &&
		    session->info.kernel_size != elf->end - elf->start)
			reject_kernel(files,
				      k2p_format_string(
					      files->env,
					      "its text size is %llu bytes, and the dump's is "
					      "%llu, so it has been rebuilt",
					      elf->end - elf->start, session->info.kernel_size));
		return session->info.kernel_start - elf->start;
	}
	if (!session->info.relocation_address)
		return get_upper_address_bits(files->profile, elf);
	bool has_symbol = k2p_find_load_offset(elf, session->info.relocation_address, &offset);

	if (session->info.build_id.size)
		return offset;
	if (!has_symbol && (elf->has_symtab || elf->debug))
		reject_kernel(files, "it has no symbol " KPROF_ANCHOR_SYMBOL);
	/* A load offset is page-aligned; a rebuild moves a function by any distance. */
	if (offset % PAGE_SIZE)
		reject_kernel(files,
			      k2p_format_string(
				      files->env,
				      "it has " KPROF_ANCHOR_SYMBOL
				      " at 0x%llx, and the dump at 0x%llx, so it has been rebuilt",
				      session->info.relocation_address - offset,
				      session->info.relocation_address));
	return offset;
}

/* perf relocates the kernel by the first symbol of a given name, whose addresses must not be 0. */
static bool try_reference_symbol(const struct k2p_elf *elf, const struct k2p_symbol *symbol,
				 struct k2p_dso *kernel, u64 offset)
{
	u64 value;

	if (!k2p_get_symbol_value(elf, symbol->name, &value) ||
	    value != (symbol->start | symbol->thumb) || !value || !(value + offset))
		return false;
	kernel->reference = symbol->name;
	kernel->reference_value = value;
	kernel->reference_address = value + offset;
	return true;
}

static void select_reference_symbol(const struct k2p_elf *elf, struct k2p_dso *kernel, u64 offset)
{
	kernel->reference_address = 0;
	if (elf->relocation_symbol &&
	    try_reference_symbol(elf, elf->relocation_symbol, kernel, offset))
		return;
	for (size_t i = 0; i < elf->symbols.count; i++)
		if (elf->symbols.items[i].binding == STB_GLOBAL &&
		    try_reference_symbol(elf, &elf->symbols.items[i], kernel, offset))
			return;
}

static void set_machine_name(struct k2p_profile *profile, const struct k2p_elf *elf)
{
	static const struct {
		u16 number;
		const char *name;
	} machines[] = {
		{EM_X86_64, "x86_64"},	 {EM_AARCH64, "aarch64"}, {EM_386, "i686"},
		{EM_ARM, "armv7l"},	 {EM_RISCV, "riscv64"},	  {EM_PPC, "ppc"},
		{EM_PPC64, "ppc64"},	 {EM_MIPS, "mips"},	  {EM_S390, "s390x"},
		{EM_SPARCV9, "sparc64"},
	};

	for (size_t i = 0; i < K2P_ARRAY_SIZE(machines); i++)
		if (machines[i].number == elf->header.e_machine)
			profile->machine = machines[i].name;
}

static void relocate_kernel(struct k2p_files *files, struct k2p_elf *elf,
			    struct k2p_session *session)
{
	struct k2p_sideband *mapping = &session->kernel;

	if (elf) {
		mapping->bias = find_load_offset(files, elf, session);
		mapping->start = elf->start + mapping->bias;
		mapping->size = elf->end - elf->start;
	} else if (files->options->kernel_size) {
		mapping->size = files->options->kernel_size;
	}
	mapping->size = k2p_min(mapping->size, K2P_U64_MAX - mapping->start);
}

static bool has_whole_text_checksum(const struct k2p_profile *profile)
{
	for (size_t i = 0; i < profile->sessions.entries.count; i++)
		if (k2p_get_nth_session(profile, i)->check[KPROF_CHECK_CODE_SUM])
			return true;
	return false;
}

/* Returns true if the checksums of `session` confirm `elf`, and rejects `elf` if one differs. */
static bool verify_text(struct k2p_files *files, const struct k2p_elf *elf,
			const struct k2p_session *session)
{
	u64 address;

	if (files->options->patched_code)
		return false;
	enum k2p_text_match match = k2p_compare_kernel_text(elf, session, &address);

	/* A port check with a checksum of all the text reports a difference as a failure. */
	if (match == K2P_TEXT_DIFFERENT &&
	    !(files->is_port_check && has_whole_text_checksum(files->profile)))
		reject_kernel(
			files,
			k2p_format_string(files->env,
					  "its code near 0x%llx differs from the code that ran, so "
					  "it has been rebuilt (if the kernel patches or relocates "
					  "its code, use --patched-code, or give it a build id)",
					  address));
	return match == K2P_TEXT_EQUAL;
}

/* If --kernel is absent or was rebuilt, perf's build-id cache may have the profiled kernel. */
static struct k2p_elf *select_cached_kernel(struct k2p_files *files, struct k2p_elf *elf)
{
	const struct k2p_profile *profile = files->profile;
	const struct k2p_build_id *id = &profile->first->info.build_id;

	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		const struct k2p_session *session = k2p_get_nth_session(profile, i);

		if (session->is_selected && !k2p_is_same_build_id(id, &session->info.build_id))
			return elf;
	}
	struct k2p_elf *cached = elf && k2p_is_same_build_id(id, &elf->id)
					 ? nullptr
					 : k2p_find_cached_file(files, id);

	if (cached && elf)
		k2p_log_message(
			files->env, KPROF2PERF_NOTE,
			"%s is not the kernel that was profiled; using the copy in perf's cache",
			elf->path);
	return cached ? cached : elf;
}

void k2p_bind_kernel(struct k2p_files *files, struct k2p_profile *profile, struct k2p_elf *elf)
{
	bool is_verified = true;

	files->profile = profile;
	profile->dso_table.resolver = &files->resolver;
	elf = select_cached_kernel(files, elf);
	if (elf)
		fix_multiboot_machine(elf, profile->first);
	for (size_t i = 0; elf && i < profile->sessions.entries.count; i++)
		if (k2p_get_nth_session(profile, i)->is_selected)
			verify_kernel(files, elf, k2p_get_nth_session(profile, i));
	if (elf)
		k2p_elf_prepare(files, elf);
	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		struct k2p_session *session = k2p_get_nth_session(profile, i);

		if (!session->is_selected)
			continue;
		relocate_kernel(files, elf, session);
		is_verified &=
			session->info.build_id.size || (elf && verify_text(files, elf, session));
	}
	if (!elf)
		return;
	set_machine_name(profile, elf);
	select_reference_symbol(elf, profile->dso_table.kernel, profile->first->kernel.bias);
	k2p_elf_attach(files, elf, profile->dso_table.kernel);
	if (!is_verified) {
		files->unchecked = elf->path;
		files->unchecked_count++;
	}
}
