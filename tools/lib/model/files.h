/*
 * The host interface of the model layer: it resolves each mapping to an ELF file on the host, and
 * reads that file. Addresses here are link-time addresses. A file stays open until the call ends.
 */
#ifndef K2P_FILES_H
#define K2P_FILES_H

#include "../base/posix.h"
#include "incremental_profile.h"
#include "model.h"

#include <elfutils/libdwfl.h>

struct k2p_symbol {
	u64 start, end;
	const char *name, *readable;
	u32 index;
	u8 binding;
	bool sized, thumb, function;
	bool label; /* it has neither a type nor a size */
};

typedef K2P_ARRAY(struct k2p_symbol) k2p_symbols;

struct k2p_elf {
	struct k2p_env *env;
	struct k2p_files *files;
	const char *path;      /* for messages; the bytes are those of `fd` */
	const char *name;      /* the basename on the target */
	struct k2p_elf *debug; /* a separate file, with the symbols and DWARF */
	bool is_debug_opened, prepared;
	bool has_symtab, stripped; /* `stripped` is false if a debug file has its symbols */
	bool has_local_symbols;	   /* false after `strip -x` too, which keeps the symbol table */
	int fd;
	Dwfl *session;
	Dwfl_Module *module;
	Elf *elf;
	GElf_Ehdr header;
	const u8 *bytes;
	size_t size;
	struct k2p_build_id id;
	u64 text_address, start, end; /* `start` and `end` bound all its code */
	K2P_ARRAY(struct k2p_segment) segments, sections;
	k2p_intervals
		overlays;    /* where code sections overlap; no section or symbol is kept there */
	k2p_symbols symbols; /* sorted by address */
	k2p_symbols relocation_symbols; /* every function named KPROF_ANCHOR_SYMBOL */
	const struct k2p_symbol
		*relocation_symbol; /* the one that is the profiler's, in a kernel */
	K2P_ARRAY(const char *) names_at_zero;

	/* Caches of the higher layers; NULL until first use. */
	struct k2p_code *code;
	struct k2p_symbol_table *table;
	struct k2p_debug *source;
};

/* The state of the file search, and its pending warnings. */
struct k2p_files {
	struct k2p_dso_resolver resolver;
	struct k2p_env *env;
	const struct kprof2perf_options *options;
	struct k2p_profile *profile; /* NULL until k2p_bind_kernel() */
	struct k2p_crc crc;
	struct k2p_table root_files;
	struct k2p_table in_use; /* the file for each build id */
	const char *cache;
	bool roots_listed, is_port_check;
	struct k2p_elf **mapped; /* one for each --map; NULL for a pattern */
	K2P_ARRAY(struct k2p_dso *) missing;
	const char *unchecked; /* the first few files that no build id verifies */
	u64 unchecked_count;
};

/* locate.c */
struct k2p_files *k2p_create_files(struct k2p_env *env, const struct kprof2perf_options *options);
/* Validates --root and --map. Call it before reading the input, so that an error is immediate. */
void k2p_check_paths(struct k2p_files *files);
void k2p_report_files(struct k2p_files *files);

/* sysroot.c */
struct k2p_path {
	const char *root, *path;
};

typedef K2P_ARRAY(struct k2p_path) k2p_paths;
const char *k2p_resolve_path(struct k2p_files *files, const char *root, const char *path);
const k2p_paths *k2p_find_files_by_name(struct k2p_files *files, const char *name);
void k2p_find_debug_file(struct k2p_files *files, struct k2p_elf *elf);
/* Finds a file with this `name` and `id` in any sysroot. */
struct k2p_elf *k2p_find_file_in_roots(struct k2p_files *files, const char *name,
				       const struct k2p_build_id *id);

/*
 * buildid_cache_read.c. A cached file to which the converter appended symbols ends with a trailer.
 */
#define K2P_TRAILER_MAGIC "kprof2perf copy\n"
#define K2P_CACHED_CODE "code" /* a stripped kernel, whose debug file is cached as "elf" */
#define K2P_HEADER_BYTES sizeof(Elf64_Ehdr)

struct k2p_cache_trailer {
	u8 header[K2P_HEADER_BYTES]; /* the original header; no other byte is changed */
	u64 size;		     /* of the original */
	u64 checksum;		     /* the checksum of the appended data */
	char magic[sizeof(K2P_TRAILER_MAGIC) - 1];
};

const char *k2p_get_cache_directory(struct k2p_files *files);
const char *k2p_format_cache_path(struct k2p_files *files, const struct k2p_build_id *id);
[[nodiscard]] bool k2p_read_cache_trailer(int fd, struct k2p_cache_trailer *trailer);
/* Writes `header`, and then the rest of the first `size` bytes of `fd`. */
void k2p_copy_with_header(struct k2p_output *output, const u8 header[K2P_HEADER_BYTES], int fd,
			  u64 size, const char *name);
/*
 * If `fd` has a trailer, closes it and returns a descriptor of the original. Otherwise returns
 * `fd`.
 */
[[nodiscard]] int k2p_restore_original_elf(struct k2p_env *env, int fd, const char *path);
/* These return NULL if the cache has no such file or is disabled. */
struct k2p_elf *k2p_open_cached_file(struct k2p_files *files, const struct k2p_build_id *id,
				     const char *name);
struct k2p_elf *k2p_find_cached_file(struct k2p_files *files, const struct k2p_build_id *id);

/* kernel.c */
struct k2p_elf *k2p_open_kernel(struct k2p_files *files);
bool k2p_find_load_offset(struct k2p_elf *elf, u64 anchor, u64 *offset);
/* Makes `files` the DSO resolver of `profile`, and `elf`, which may be NULL, its kernel. */
void k2p_bind_kernel(struct k2p_files *files, struct k2p_profile *profile, struct k2p_elf *elf);

/* text_checksums.c. A later value takes precedence. */
enum k2p_text_match {
	K2P_TEXT_NOT_COMPARED,
	K2P_TEXT_EQUAL,
	K2P_TEXT_DIFFERENT,
};

/* Needs the session's load offset. Sets `*address` to that of a chunk that differs, if any does. */
enum k2p_text_match k2p_compare_kernel_text(const struct k2p_elf *elf,
					    const struct k2p_session *session, u64 *address);

/* elf_file.c. k2p_elf_open() returns NULL and sets `*reason` if `path` is missing or not ELF. */
[[nodiscard]] struct k2p_elf *k2p_elf_open(struct k2p_files *files, const char *path,
					   const char **reason);
void k2p_elf_close(struct k2p_elf *elf);
void k2p_elf_prepare(struct k2p_files *files, struct k2p_elf *elf);
void k2p_elf_attach(struct k2p_files *files, struct k2p_elf *elf, struct k2p_dso *dso);
enum kprof_arch k2p_elf_get_arch(const struct k2p_elf *elf);
bool k2p_elf_matches_arch(const struct k2p_elf *elf, unsigned arch, bool exactly);
/* Returns the executable section that contains `address`, or NULL. */
const struct k2p_segment *k2p_find_code_section(const struct k2p_elf *elf, u64 address);
/* Returns the `size` bytes of code at `address`, or NULL if the file lacks them. */
const u8 *k2p_elf_get_bytes(const struct k2p_elf *elf, u64 address, size_t size);
Elf_Scn *k2p_find_section(Elf *elf, const char *name, GElf_Shdr *header);
const char *k2p_format_build_id(struct k2p_env *env, const struct k2p_build_id *id);

static inline bool k2p_is_in_overlay(const struct k2p_elf *elf, u64 address)
{
	return k2p_intervals_overlap(&elf->overlays, address, address + 1);
}

static inline bool k2p_is_same_build_id(const struct k2p_build_id *a, const struct k2p_build_id *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* elf_symbols.c */
void k2p_read_symbols(struct k2p_elf *elf);
struct k2p_symbol *k2p_find_symbol(const struct k2p_elf *elf, u64 address);
/* Sets `*value` to that of the first symbol called `name`, which is odd for a Thumb function. */
bool k2p_get_symbol_value(const struct k2p_elf *elf, const char *name, u64 *value);

/*
 * A label is a sample's tag, or the phase of an off-CPU interval. Outputs show it as the innermost
 * frame, or as an attribute.
 */

/*
 * labels.c. Creates a label for each tag that the index pass found. Call it after
 * k2p_bind_kernel().
 */
void k2p_make_labels(struct k2p_profile *profile, bool split_waits);
/* Returns NULL if `sample` has no tag and is not a sum of short off-CPU intervals. */
const struct k2p_label *k2p_find_sample_label(const struct k2p_profile *profile,
					      const struct k2p_sample *sample);

/* filter.c: labels the samples, and keeps those that `options` selects. */
struct k2p_sample_filter *k2p_create_sample_filter(struct k2p_profile *profile,
						   const struct kprof2perf_options *options);
void k2p_report_selection(const struct k2p_sample_filter *filter);
/* Returns true if `options` selects by time, task or CPU. */
bool k2p_has_sample_filters(const struct kprof2perf_options *options);
/* Return true if `options` selects this task, or this CPU. */
bool k2p_is_task_selected(const struct kprof2perf_options *options, u32 pid, u32 tid);
bool k2p_is_cpu_selected(const struct kprof2perf_options *options, u32 cpu);
/* Returns the intersection, possibly empty, of `span` and the time range of `options`. */
struct k2p_interval k2p_clip_time_range(const struct kprof2perf_options *options,
					struct k2p_interval span);

#endif
