/* kpctl, kpdata, kppipe and kpstat as files. Called under the lock. */
#include "../core/events.h"
#include "../core/state.h"
#include "../dump/poll.h"
#include "../dump/snapshot.h"
#include "../dump/stream.h"
#include "../sample/sampler.h"
#include "../session/session.h"
#include "commands.h"
#include "file.h"

/* Each snapshot can keep a full queue of pages allocated. */
#define MAX_SNAPSHOTS 4

_Static_assert(sizeof(struct kprof_controller) <= KPROF_FILE_STATE_SIZE,
	       "CONFIG_KPROF_STATIC_KB is too small for CONFIG_KPROF_MAX_CPUS");
_Static_assert(sizeof(struct kprof_snapshot) <= KPROF_FILE_STATE_SIZE,
	       "struct kprof_snapshot must fit in KPROF_FILE_STATE_SIZE");

static unsigned open_snapshots;

static void show_kpctl(struct kprof_file *file, struct kprof_text *out)
{
	(void)file;
	kprof_show_settings(out);
}

static int write_kpctl(struct kprof_file *file, const char *text, size_t length,
		       struct kprof_error *error)
{
	return kprof_write_kpctl((void *)file->state, text, length, error);
}

static void close_kpctl(struct kprof_file *file)
{
	kprof_controller_close((void *)file->state);
}

const struct kprof_file_ops kprof_kpctl_ops = {
	.show_text = show_kpctl,
	.write = write_kpctl,
	.close = close_kpctl,
};

static int open_kpdata(struct kprof_file *file, struct kprof_error *error)
{
	if (!(file->access & KPROF_READ))
		return KPROF_OK;
	if (open_snapshots == MAX_SNAPSHOTS)
		return kprof_set_error(error, KPROF_BUSY,
				       "too many readers of kpdata: the limit is %d",
				       MAX_SNAPSHOTS);

	int status = kprof_snapshot_open((void *)file->state, error);

	open_snapshots += status == KPROF_OK;
	return status;
}

static long read_kpdata(struct kprof_file *file, void *buffer, size_t size,
			struct kprof_error *error)
{
	(void)error;
	return (long)kprof_snapshot_read((void *)file->state, buffer, size);
}

static int run_kpdata_command(struct kprof_token command, bool apply, struct kprof_error *error)
{
	uint64_t address;

	if (kprof_parse_hex(kprof_read_token(&command), "sample address", UINTPTR_MAX, &address,
			    error) < 0 ||
	    kprof_parse_end(command, error) < 0)
		return KPROF_INVALID;
	if (!kprof_session.running)
		return kprof_set_error(error, KPROF_INVALID,
				       "cannot add a sample: no session is running");
	if (apply) {
		kprof_add_builtin_event(KPROF_EVENT_MANUAL);
		kprof_add_manual_sample((uintptr_t)address);
		kprof_update_queue(false);
	}
	return KPROF_OK;
}

static void close_kpdata(struct kprof_file *file)
{
	if (file->access & KPROF_READ) {
		kprof_snapshot_close((void *)file->state);
		open_snapshots--;
	}
}

const struct kprof_file_ops kprof_kpdata_ops = {
	.open = open_kpdata,
	.read = read_kpdata,
	.run_command = run_kpdata_command,
	.close = close_kpdata,
};

static int open_kppipe(struct kprof_file *file, struct kprof_error *error)
{
	return file->access & KPROF_READ ? kprof_stream_open(error) : KPROF_OK;
}

static long read_kppipe(struct kprof_file *file, void *buffer, size_t size,
			struct kprof_error *error)
{
	(void)file;
	(void)error;
	return kprof_stream_read(buffer, size);
}

static void close_kppipe(struct kprof_file *file)
{
	if (file->access & KPROF_READ) {
		kprof_stream_close();
		kprof_session_release_reader();
	}
}

const struct kprof_file_ops kprof_kppipe_ops = {
	.open = open_kppipe,
	.read = read_kppipe,
	.close = close_kppipe,
};

static void show_kpstat(struct kprof_file *file, struct kprof_text *out)
{
	(void)file;
	kprof_show_stats(out);
}

const struct kprof_file_ops kprof_kpstat_ops = {.show_text = show_kpstat};
