/* libpfm4: model-specific events, and their raw codes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <perfmon/pfmlib.h>

#include "prof.h"

const struct generic_event generic_events[] = {
	{"cycles", "Processor cycles"},
	{"instructions", "Instructions retired"},
	{"cache-references", "Cache accesses"},
	{"cache-misses", "Cache misses"},
	{"branches", "Branch instructions"},
	{"branch-misses", "Mispredicted branches"},
	{"bus-cycles", "Bus cycles"},
	{"stalled-cycles-frontend", "Cycles in which no instruction was ready to issue"},
	{"stalled-cycles-backend", "Cycles in which no instruction could be accepted"},
	{"ref-cycles", "Cycles at the reference frequency"},
	{"cpu-clock", "The sampling timer, in record; CPU time, in stat"},
	{"task-clock", "The same as cpu-clock"},
	{NULL, NULL},
};

#ifdef __aarch64__

/* libpfm4's two filter bits are swapped relative to the hardware's. */
static uint64_t split_code(uint64_t code, unsigned *modes)
{
	*modes = (code >> 31 & 1 ? 0 : MODE_USER) | (code >> 30 & 1 ? 0 : MODE_KERNEL);
	return code & 0xffff;
}

/* libpfm4's tables reference these uncore functions, which only its Linux build defines. */
int pfm_tx2_unc_get_event_encoding(void *pmu, void *event)
{
	(void)pmu, (void)event;
	return PFM_ERR_NOTSUPP;
}

int pfm_kunpeng_unc_get_event_encoding(void *pmu, void *event)
{
	return pfm_tx2_unc_get_event_encoding(pmu, event);
}

#else

/* The kernel sets the mode, interrupt and enable bits itself. */
static uint64_t split_code(uint64_t code, unsigned *modes)
{
	*modes = (code >> 16 & 1 ? MODE_USER : 0) | (code >> 17 & 1 ? MODE_KERNEL : 0);
	return code & ~UINT64_C(0x530000);
}

#endif

/*
 * Events for which libpfm4 4.13 returns another event's code, with the event and unit mask from
 * Intel's lists. A model name also matches its variants, such as hsw_ep.
 */
static const struct {
	const char *models, *name;
	uint16_t code;
} corrections[] = {
	{"icl icx spr", "TOPDOWN:BACKEND_BOUND_SLOTS", 0x02a4},
	{"spr", "TOPDOWN:BAD_SPEC_SLOTS", 0x04a4},
	{"icl icx spr", "TOPDOWN:BR_MISPREDICT_SLOTS", 0x08a4},
	{"spr", "TOPDOWN:MEMORY_BOUND_SLOTS", 0x10a4},
	{"glm", "CPU_CLK_UNHALTED:CORE_P", 0x003c},
	{"glm", "CPU_CLK_UNHALTED:REF", 0x013c},
	{"icl icx", "MEM_LOAD_MISC_RETIRED:UC", 0x04d4},
	{"spr", "INST_RETIRED:ANY", 0x0100},
	{"spr", "INT_MISC:UNKNOWN_BRANCH_CYCLES", 0x40ad},
	{"spr", "MEM_TRANS_RETIRED:STORE_SAMPLE", 0x02cd},
	{"spr", "UOPS_RETIRED:MS", 0x04c2},
	{"nhm", "MACRO_INSTS:FUSIONS_DECODED", 0x01a6},
	{"ivb", "MOVE_ELIMINATION:INT_ELIMINATED", 0x0158},
	{"ivb", "MOVE_ELIMINATION:INT_NOT_ELIMINATED", 0x0458},
};

/* `full_name` is in libpfm4's canonical form: MODEL::EVENT:MASK:MODIFIER=VALUE... */
static uint64_t correct_code(const char *full_name, uint64_t code)
{
	const char *name = strstr(full_name, "::") + 2;
	char model[4];

	snprintf(model, sizeof(model), "%s", full_name);
	for (size_t i = 0; i < ARRAY_SIZE(corrections); i++) {
		size_t length = strlen(corrections[i].name);

		if (!strstr(corrections[i].models, model) ||
		    strncmp(name, corrections[i].name, length) != 0 || name[length] != ':')
			continue;
		/* With a second unit mask, the user's unit mask bits are kept. */
		if (name[length + 1 + strcspn(name + length + 1, ":=")] != '=')
			return (code & ~UINT64_C(0xff)) | (corrections[i].code & 0xff);
		return (code & ~UINT64_C(0xffff)) | corrections[i].code;
	}
	return code;
}

static bool get_core_pmu_info(int pmu, pfm_pmu_info_t *info)
{
	*info = (pfm_pmu_info_t){.size = sizeof(*info)};
	return pfm_get_pmu_info((pfm_pmu_t)pmu, info) == PFM_SUCCESS && info->is_present &&
	       info->type == PFM_PMU_TYPE_CORE;
}

const char *init_libpfm(const char *forced_model)
{
	const char *model = NULL;
	pfm_pmu_info_t info;

	if (forced_model)
		setenv("LIBPFM_FORCE_PMU", forced_model, 1);
	if (pfm_initialize() != PFM_SUCCESS)
		return NULL;
	for (int pmu = 0; pmu < PFM_PMU_MAX; pmu++)
		if (get_core_pmu_info(pmu, &info) && (!model || info.is_dfl))
			model = info.name;
	return model;
}

static int get_event_pmu(int index)
{
	pfm_event_info_t event = {.size = sizeof(event)};

	return pfm_get_event_info(index, PFM_OS_NONE, &event) == PFM_SUCCESS ? (int)event.pmu
									     : PFM_PMU_MAX;
}

int get_next_libpfm_event(int index)
{
	int next = index < 0 ? -1 : pfm_get_event_next(index);
	pfm_pmu_info_t info;

	for (int pmu = index < 0 ? 0 : get_event_pmu(index) + 1; next < 0 && pmu < PFM_PMU_MAX;
	     pmu++)
		if (get_core_pmu_info(pmu, &info))
			next = info.first_event;
	return next;
}

int encode_event(const char *name, struct encoding *encoding)
{
	uint64_t codes[8];
	char *full_name = NULL;
	pfm_pmu_encode_arg_t argument = {.codes = codes,
					 .fstr = &full_name,
					 .count = ARRAY_SIZE(codes),
					 .size = sizeof(argument)};
	int status = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &argument);
	pfm_pmu_info_t info;

	if (status != PFM_SUCCESS)
		return status;
	snprintf(encoding->raw, sizeof(encoding->raw), "r%" PRIx64,
		 correct_code(full_name, split_code(codes[0], &encoding->modes)));
	free(full_name);
	encoding->unsupported_reason = NULL;
	if (argument.count > 1)
		encoding->unsupported_reason =
			"it needs a second register, which the kernel does not program";
	if (!get_core_pmu_info(get_event_pmu(argument.idx), &info)) {
		encoding->unsupported_reason = "it belongs to an uncore PMU";
		encoding->modes = MODE_BOTH;
	}
	return PFM_SUCCESS;
}
