/*
 * /prof/msr. A command selects a register and CPUs, and a read returns that register's values. A
 * file with no selection shows the latest selection of any file, so that `cat` can follow `echo`.
 */
#include "../../event/file_commands.h"
#include "../../lib/bytes.h"
#include "../../pmu/state.h"
#include "file.h"

struct msr_selection {
	bool is_set;
	uint32_t number;
	struct kprof_cpuset cpus;
};

struct msr_access {
	struct msr_selection selection;
	struct kprof_token name;
	bool write, apply;
	uint64_t value;
	/* Set by the target CPU. */
	enum {
		MSR_CPU_NOT_STARTED,
		MSR_OK,
		MSR_FAULTED,
		MSR_DENIED
	} result;
	uint32_t affected;
};

static struct msr_selection msr_latest_selection;

static void msr_access_local_register(void *argument)
{
	const struct pmu_driver *driver = kprof_pmu.driver;
	struct msr_access *access = argument;
	uint32_t number = access->selection.number;

	access->result = MSR_OK;
	if (!access->write) {
		if (!driver->read_register(number, &access->value))
			access->result = MSR_FAULTED;
	} else if (!driver->is_write_allowed || !kprof_pmu_is_local_cpu_compatible() ||
		   !driver->is_write_allowed(number, access->value, &access->affected)) {
		access->result = MSR_DENIED;
	} else if (access->apply && !driver->write_register(number, access->value)) {
		access->result = MSR_FAULTED;
	}
}

static int msr_access_register(unsigned cpu, struct msr_access *access, struct kprof_error *error)
{
	access->result = MSR_CPU_NOT_STARTED;
	access->affected = 0;
	kprof_port_pmu_call(cpu, msr_access_local_register, access);
	if (access->result == MSR_FAULTED)
		return kprof_set_error(error, KPROF_INVALID, "%s register %.*s faults on CPU %u",
				       access->write ? "writing" : "reading",
				       KPROF_FORMAT_TOKEN(access->name), cpu);
	if (access->result == MSR_DENIED)
		return kprof_set_error(
			error, KPROF_DENIED,
			"writing 0x%llx to register %.*s is not allowed: only PMU counter and "
			"control registers are writable, without reserved or interrupt bits",
			(unsigned long long)access->value, KPROF_FORMAT_TOKEN(access->name));
	if (!access->write)
		return KPROF_OK;
	if (!access->apply)
		return kprof_pmu_check_counters_free(access->affected, kprof_pmu.user_programmed,
						     error);
	kprof_pmu.user_programmed |= access->affected;
	return KPROF_OK;
}

static int msr_parse_command(struct kprof_token command, struct msr_access *access,
			     struct kprof_error *error)
{
	int status = kprof_parse_choice(kprof_read_token(&command), "msr", "read|write", error);

	if (status < 0)
		return status;
	access->write = status == 1;
	access->name = kprof_read_token(&command);
	status = kprof_pmu.driver->find_register(access->name, &access->selection.number, error);
	if (status == KPROF_OK && access->write)
		status = kprof_parse_hex(kprof_read_token(&command), "register value", UINT64_MAX,
					 &access->value, error);
	if (status < 0)
		return status;

	struct kprof_token cpus = {"all", 3}, option = kprof_read_token(&command);

	if (option.length) {
		if ((status = kprof_parse_choice(option, "register option", "cpu", error)) < 0)
			return status;
		cpus = kprof_read_token(&command);
	}
	status = kprof_parse_cpu_list(cpus, &access->selection.cpus, error);
	return status < 0 ? status : kprof_parse_end(command, error);
}

static int msr_run_command(struct kprof_token command, bool apply, struct kprof_error *error)
{
	struct msr_access access;

	kprof_memset(&access, 0, sizeof(access));
	access.apply = apply;
	access.selection.is_set = true;

	int status = msr_parse_command(command, &access, error);

	if (status == KPROF_OK && access.write)
		status = kprof_pmu_check_compatible_cpus(&access.selection.cpus, error);
	for (unsigned cpu = 0; status == KPROF_OK && cpu < kprof_host.cpus; cpu++)
		if (kprof_cpuset_has_cpu(&access.selection.cpus, cpu))
			status = msr_access_register(cpu, &access, error);
	if (status == KPROF_OK && apply)
		msr_latest_selection = access.selection;
	return status;
}

static int msr_write_file(struct kprof_file *file, const char *text, size_t length,
			  struct kprof_error *error)
{
	kprof_pmu_scan_counters_in_use();
	if (!kprof_pmu.driver->find_register)
		return kprof_set_error(error, KPROF_UNSUPPORTED, "/prof/msr is not supported: %s",
				       kprof_pmu.driver->get_constraint
					       ? "the PMU driver has no register access"
					       : kprof_pmu.probe_error);

	int status = kprof_run_commands(text, length, msr_run_command, error);

	if (status == KPROF_OK)
		kprof_memcpy(file->state, &msr_latest_selection, sizeof(msr_latest_selection));
	return status;
}

static void msr_show_file(struct kprof_file *file, struct kprof_text *out)
{
	struct msr_access access;

	kprof_memset(&access, 0, sizeof(access));
	kprof_memcpy(&access.selection, file->state, sizeof(access.selection));
	if (!access.selection.is_set)
		access.selection = msr_latest_selection;
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		if (!kprof_cpuset_has_cpu(&access.selection.cpus, cpu))
			continue;
		access.result = MSR_CPU_NOT_STARTED;
		kprof_port_pmu_call(cpu, msr_access_local_register, &access);
		if (access.result == MSR_OK)
			kprof_text_format(out, "cpu%u 0x%llx\n", cpu,
					  (unsigned long long)access.value);
		else
			kprof_text_format(out, "cpu%u %s\n", cpu,
					  access.result == MSR_FAULTED ? "faults" : "not started");
	}
}

const struct kprof_file_ops kprof_msr_ops = {
	.show_text = msr_show_file,
	.write = msr_write_file,
};
