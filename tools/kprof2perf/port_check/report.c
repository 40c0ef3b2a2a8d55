/*
 * Prints the port check's report, with the cause and the fix of each failed check. A failure that
 * would explain later ones suppresses them, so that the root cause is fixed first.
 */
#include "results.h"

#include "../../lib/base/checked.h"

#include <stdarg.h>

#include "../../lib/unwind/code.h"

/* A few stacks fail in any port, during a context switch or a trap entry. */
constexpr int MIN_SPURIOUS_SAMPLES = 4;
constexpr int TOLERANCE_DIVISOR = 10;

struct report {
	const struct k2p_check_results *results;
	const struct k2p_session *session;
	const u64 *check_record;
	struct k2p_elf *kernel;
	FILE *out;
	unsigned failure_count;
};

static const char *const source_names[K2P_CHECK_SOURCES] = {"timer", "NMI", "waits", "events",
							    "counter"};

[[gnu::format(printf, 4, 5)]] static void report_failure(struct report *report, const char *title,
							 const char *fix, const char *cause, ...)
{
	va_list list;

	va_start(list, cause);
	fprintf(report->out, "\nfailed check: %s\n  cause: ", title);
	vfprintf(report->out, cause, list);
	fprintf(report->out, "\n  fix:   %s\n", fix);
	va_end(list);
	report->failure_count++;
}

static u64 get_leaf_file_address(const struct report *report)
{
	u64 leaf = report->check_record[KPROF_CHECK_LEAF] - report->session->kernel.bias;

	return report->session->arch == KPROF_ARCH_ARM ? leaf & ~1ULL : leaf;
}

/* Returns the file's copy of the code that the kernel checksummed, or NULL if not comparable. */
static const u8 *find_checksummed_code(const struct report *report)
{
	const struct k2p_session_record *info = &report->session->info;
	const struct k2p_elf *elf = report->kernel;

	if (!info->kernel_size || report->session->kernel.bias || elf->header.e_type != ET_EXEC)
		return NULL;
	for (size_t i = 0; i < elf->segments.count; i++) {
		const struct k2p_segment *segment = &elf->segments.items[i];
		u64 offset = info->kernel_start - segment->address;

		if (offset < segment->size &&
		    k2p_is_in_bounds(offset, info->kernel_size, segment->size) &&
		    k2p_is_in_bounds(segment->offset, offset + info->kernel_size, elf->size))
			return elf->bytes + segment->offset + offset;
	}
	return NULL;
}

static void validate_elf_file(struct report *report)
{
	static const char title[] = "wrong ELF file";
	const struct k2p_session_record *info = &report->session->info;
	struct k2p_elf *elf = report->kernel;
	const struct k2p_symbol *leaf = k2p_find_symbol(elf, get_leaf_file_address(report));
	const u8 *code = find_checksummed_code(report);

	if (!elf->symbols.count)
		report_failure(report, title, "pass the unstripped ELF file to -k",
			       "'%s' has no symbols", elf->path);
	else if (!leaf || leaf->start != get_leaf_file_address(report) ||
		 !strstr(leaf->name, "known_leaf"))
		report_failure(report, title, "pass the ELF file of the profiled kernel to -k",
			       "kprof_known_leaf ran at 0x%llx, where '%s' has %s",
			       report->check_record[KPROF_CHECK_LEAF], elf->path,
			       leaf ? leaf->name : "no function");
	else if (info->build_id.size)
		return;
	else if (!code || !report->check_record[KPROF_CHECK_CODE_SUM])
		fprintf(report->out,
			"\nnote: the ELF file was validated by only two addresses. To validate all "
			"of it, set build_id\n  in kprof_port_describe()%s\n",
			info->kernel_size ? ": the kernel's text was relocated, or is not "
					    "contiguous in the file"
					  : ", or kernel_start and kernel_size");
	else if (k2p_compute_crc32c(elf->env, &elf->files->crc, code, info->kernel_size) !=
		 report->check_record[KPROF_CHECK_CODE_SUM])
		report_failure(
			report, title,
			"pass the ELF file of the profiled kernel to -k; if the kernel patches its "
			"code, or has data in its text, set build_id in kprof_port_describe()",
			"the checksum of the running kernel's text differs from that of %s",
			elf->path);
}

static void validate_clock(struct report *report)
{
	static const char title[] = "the clock wraps";
	const struct k2p_session *session = report->session;
	const u64 before = report->check_record[KPROF_CHECK_CLOCK_DROP];
	const char *fix = "set clock_bits in kprof_port_describe() to the counter's width. If it "
			  "does not wrap, make it count up, and be synchronized between CPUs";

	if (before)
		report_failure(
			report, title, fix,
			"kprof_port_clock() decreased after 0x%llx, as a counter of %d bits would",
			before, 64 - __builtin_clzll(before));
	else if (report->results->time_decreased)
		report_failure(report, title, fix, "a session's end time is before its start time");
	else if (!report->check_record[KPROF_CHECK_CLOCK_BITS] &&
		 !(session->info.start_time >> 32) && session->info.rate)
		fprintf(report->out,
			"\nnote: the clock has not yet passed 2^32. If its counter has only 32 "
			"bits, it wraps every\n  %.0f s, and needs clock_bits\n",
			4294967296.0 / (double)session->info.rate);
}

static void validate_cfi(struct report *report)
{
	struct k2p_code *code = k2p_get_unwind_code(report->kernel, report->session, false);

	if (!code || k2p_find_fde(code, get_leaf_file_address(report)))
		return;
	report_failure(
		report,
		code->cfi_status == K2P_CFI_NOT_GENERATED ? "no unwind tables"
							  : "discarded unwind tables",
		"compile all code with -g -fno-asynchronous-unwind-tables -fno-unwind-tables, "
		"which puts the tables in .debug_frame, and do not discard or strip that section",
		"%s has no FDE for kprof_known_leaf in .eh_frame or .debug_frame%s, so unwinding "
		"relies on instruction analysis only",
		report->kernel->path,
		code->cfi_status == K2P_CFI_DISCARDED ? ", though it has other debug information"
						      : "");
}

static void validate_stack_bounds(struct report *report)
{
	static const char title[] = "stack bounds too short";
	static const char fix[] = "set stack_low and stack_high to the bounds of the entire stack "
				  "that contains the context's sp, in bytes";
	const u64 flags = report->check_record[KPROF_CHECK_FLAGS];
	const u64 missed_by = report->check_record[KPROF_CHECK_MISSED_BY];

	if (flags & (KPROF_CHECK_OTHER_STACK | KPROF_CHECK_OTHER_STACK_LATER))
		report_failure(report, "stack bounds of another stack", fix,
			       "%s, the stack bounds of the timer samples contained none of the "
			       "thread's frames",
			       flags & KPROF_CHECK_OTHER_STACK ? "from the start"
							       : "after a switch");
	else if (flags & KPROF_CHECK_BOTTOM_TOO_HIGH)
		report_failure(report, title, fix, "stack_low is at least %llu bytes too high",
			       missed_by);
	else if (flags & KPROF_CHECK_TOP_TOO_LOW)
		report_failure(report, title, fix,
			       "the thread's frames extend at least %llu bytes above stack_high",
			       missed_by);
	else if (report->results->above_top_count)
		report_failure(report, title, fix, "the frame of %s extends above stack_high",
			       report->results->last_function_at_top);
}

/* One bug affects every thread or program, so only the function with most samples is reported. */
static void validate_thread_entries(struct report *report, bool user)
{
	const struct k2p_table *starts = &report->results->spurious_callers;
	const struct k2p_spurious_caller *worst = NULL;

	for (size_t i = 0; i < starts->entries.count; i++) {
		const struct k2p_spurious_caller *start =
			(const void *)starts->entries.items[i]->value;

		if (start->user == user && (!worst || start->samples > worst->samples))
			worst = start;
	}
	if (!worst || worst->samples < MIN_SPURIOUS_SAMPLES)
		return;
	report_failure(report,
		       user ? "link register left set at an exec"
			    : "link register left set at a thread's start",
		       user ? "zero the user's link register (on x86, the word at sp) and frame "
			      "pointer in exec, and in each new user thread"
			    : "zero the link register (on x86, the word at sp) and the frame "
			      "pointer in each new thread, and on entry from user mode",
		       "no instruction calls %s, but %llu samples have a spurious caller for it",
		       worst->name, worst->samples);
}

static bool exceeds_tolerance(u64 count, u64 total)
{
	return count > 1 && count * TOLERANCE_DIVISOR > total;
}

static void validate_source(struct report *report, enum k2p_check_source source)
{
	static const char interrupt_fix[] =
		"pass the pc, fp, sp and lr of the code that was interrupted, not the handler's; "
		"and run the check with interrupts enabled";
	static const char switch_fix[] =
		"call a switch hook at every switch, with the registers of the outgoing thread; "
		"and pass kprof_check_run() a yield function that switches threads";
	static const char event_fix[] =
		"set the caller's stack bounds and ids in kprof_port_this_context()";
	const char *fix = source == K2P_BY_WAIT	   ? switch_fix
			  : source == K2P_BY_EVENT ? event_fix
						   : interrupt_fix;
	const struct k2p_check_counts *counts = &report->results->source_counts[source];
	const char *name = source_names[source];

	if (!(fix == interrupt_fix ? counts->in_leaf : counts->samples))
		report_failure(report, "no samples from a source", fix, "%s: no sample %s", name,
			       counts->samples ? "is in kprof_known_leaf, where the workload "
						 "spends nearly all its time"
					       : "is in the self-test workload");
	else if (!counts->correct ||
		 exceeds_tolerance(counts->samples - counts->correct, counts->samples))
		report_failure(report, "incorrect stacks",
			       k2p_format_string(report->kernel->env,
						 "%s; see also docs/porting.md on frame pointers",
						 fix),
			       "%s: the workload's callchain differs from the expected one: %s",
			       name, counts->incorrect_stack);
	else if (!counts->complete ||
		 exceeds_tolerance(counts->correct - counts->complete, counts->correct))
		report_failure(report, "incomplete stacks",
			       "run kprof2perf --summary, which reports why unwinding fails",
			       "%s: unwinding fails outside the workload, for example: %s", name,
			       counts->incomplete_stack);
	else if ((report->check_record[KPROF_CHECK_FLAGS] & KPROF_CHECK_ID_CHANGED) ||
		 exceeds_tolerance(counts->other_task, counts->samples))
		report_failure(report, "wrong thread",
			       "set pid and tid from the thread whose stack contains sp",
			       "%s: the samples of one thread have different thread ids", name);
}

static void print_source_counts(const struct report *report)
{
	fprintf(report->out, "%-8s %8s %8s %8s\n", "source", "samples", "right", "whole");
	for (unsigned source = 0; source < K2P_CHECK_SOURCES; source++) {
		const struct k2p_check_counts *counts = &report->results->source_counts[source];

		if (counts->expected)
			fprintf(report->out, "%-8s %8llu %8llu %8llu\n", source_names[source],
				counts->samples, counts->correct, counts->complete);
	}
	if (!(report->check_record[KPROF_CHECK_FLAGS] & KPROF_CHECK_HAS_YIELD))
		fputs("\nnote: kprof_check_run() has no yield function, so context switches were "
		      "not checked\n",
		      report->out);
}

static void validate_stacks(struct report *report)
{
	validate_stack_bounds(report);
	validate_thread_entries(report, false);
	validate_thread_entries(report, true);
	for (unsigned source = 0; source < K2P_CHECK_SOURCES && !report->failure_count; source++)
		if (report->results->source_counts[source].expected)
			validate_source(report, source);
}

unsigned k2p_print_check_report(const struct k2p_check_results *results, FILE *out)
{
	struct report report = {results,
				results->session,
				results->session->check,
				results->profile->dso_table.kernel->elf,
				out,
				0};

	print_source_counts(&report);
	validate_elf_file(&report);
	bool is_file_valid = !report.failure_count;

	validate_clock(&report);
	/* A wrapped clock stops the timer, which would also look like missing user-mode ticks. */
	bool are_samples_usable = !report.failure_count;

	if (are_samples_usable)
		validate_stacks(&report);
	if (is_file_valid)
		validate_cfi(&report);
	if (are_samples_usable && (report.check_record[KPROF_CHECK_FLAGS] & KPROF_CHECK_HAS_USER) &&
	    !results->user_ticks)
		report_failure(&report, "no tick from user mode",
			       "sample in the trap handler for user mode too, with KPROF_USER in "
			       "the context's flags. If no program ran, record a CPU-bound one, "
			       "after the check and before the dump",
			       "the port has CONFIG_KPROF_USER, but no timer sample interrupted a "
			       "program");
	if (!report.failure_count && report.check_record[KPROF_CHECK_PORT_FAULTS])
		report_failure(&report, "invalid timer ticks",
			       "read the lines that begin with \"kprof:\" on the kernel's console",
			       "the error count of kprof_port_check() is %llu",
			       report.check_record[KPROF_CHECK_PORT_FAULTS]);
	if (report.failure_count)
		fprintf(out, "\nthe port failed %u check%s\n", report.failure_count,
			&"s"[report.failure_count == 1]);
	else
		fputs("\nthe port check passed\n", out);
	return report.failure_count;
}
