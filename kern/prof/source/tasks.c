/* Initializes each thread's kprof_task, and applies the task filter. */
#include "tasks.h"

#include "../../event/inherit.h"
#include "../../lib/page.h"
#include "../../lib/printf.h"
#include "../../pmu/hooks.h"
#include "../core/port_info.h"
#include "../sample/sample.h"

#define PROCESS_TREE_MAX (KPROF_PAGE_SPAN / sizeof(uint32_t))
/* A selection with this bit is of tids, and new threads do not inherit it. */
#define SELECTS_THREADS 1u

void kprof_task_init(struct kprof_task *task, const struct kprof_task *parent, uint32_t pid,
		     uint32_t tid)
{
	uint32_t selection = parent ? kprof_load_relaxed(&parent->selection) : 0;

	task->pid = pid;
	task->tid = tid;
	task->selection = selection & SELECTS_THREADS ? 0 : selection;
	/* Acquire: pairs with kprof_init(), after which the clock is usable. */
	task->off_since = kprof_load_acquire(&kprof_initialised) ? kprof_read_clock() : 0;
	task->counters = task->counters_stamp = 0;
	kprof_inherit_events(task, parent, KPROF_CLASS_SOFTWARE);
	task->exiting = false;
	task->waits.session = 0;
	if (KPROF_IS_ENABLED(PMU))
		kprof_pmu_task_init(task, parent);
}

void kprof_task_exit(struct kprof_task *task)
{
	task->exiting = true;
}

/* The processes found so far from one id of the filter. A tid has no descendants. */
struct process_tree {
	uint32_t *pids;
	size_t count;
	uint32_t selection; /* 0: only validate */
	bool is_thread, grew, found, overflowed;
};

static bool is_in_process_tree(const struct process_tree *tree, uint32_t pid)
{
	for (size_t i = 0; i < tree->count; i++)
		if (tree->pids[i] == pid)
			return true;
	return false;
}

static void select_task_if_in_tree(struct kprof_task *task, uint32_t parent_pid,
				   struct kprof_context *waiting, void *argument)
{
	struct process_tree *tree = argument;

	(void)waiting;
	if (!is_in_process_tree(tree, tree->is_thread ? task->tid : task->pid)) {
		if (tree->is_thread || !is_in_process_tree(tree, parent_pid))
			return;
		if (tree->count == PROCESS_TREE_MAX) {
			tree->overflowed = true;
			return;
		}
		tree->pids[tree->count++] = task->pid;
		tree->grew = true;
	}
	tree->found = true;
	if (tree->selection)
		kprof_store_relaxed(&task->selection, tree->selection);
}

static int select_process_tree(uint32_t id, bool is_thread, uint32_t selection,
			       struct kprof_error *error)
{
	struct process_tree tree = {
		kprof_page_alloc(), 1, selection, is_thread, true, false, false};

	if (!tree.pids)
		return kprof_set_error(error, KPROF_NO_MEMORY,
				       "cannot allocate a page for the pid or tid filter");
	tree.pids[0] = id;
	while (tree.grew) {
		tree.grew = false;
		kprof_port_each_task(select_task_if_in_tree, &tree);
	}
	kprof_page_free(tree.pids);
	if (!tree.found)
		return kprof_set_error(error, KPROF_NOT_FOUND, "no %s has %s %u",
				       is_thread ? "thread" : "process", is_thread ? "tid" : "pid",
				       (unsigned)id);
	if (tree.overflowed)
		return kprof_set_error(error, KPROF_INVALID, "pid %u has more than %zu descendants",
				       (unsigned)id, PROCESS_TREE_MAX - 1);
	return KPROF_OK;
}

int kprof_apply_task_filter(const struct kprof_task_filter *task_filter, bool apply,
			    struct kprof_error *error)
{
	static uint32_t selections;
	uint32_t selection = 0;
	int status = KPROF_OK;

	if (apply && task_filter->count)
		selection = ++selections << 1 | (task_filter->are_threads ? SELECTS_THREADS : 0);
	if (apply)
		kprof_store_relaxed(&kprof_selection, selection);
	for (unsigned i = 0; i < task_filter->count && status == KPROF_OK; i++)
		status = select_process_tree(task_filter->ids[i], task_filter->are_threads,
					     selection, error);
	return status;
}
