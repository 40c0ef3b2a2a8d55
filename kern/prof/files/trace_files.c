/* kptrace, kptrace_ctl and kprintx. Called under the lock. */
#include "file.h"

_Static_assert(sizeof(struct kprof_trace_cursor) <= KPROF_FILE_STATE_SIZE,
	       "struct kprof_trace_cursor must fit in KPROF_FILE_STATE_SIZE");

static long read_kptrace(struct kprof_file *file, void *buffer, size_t size,
			 struct kprof_error *error)
{
	(void)error;
	return (long)kprof_trace_read((void *)file->state, buffer, size);
}

static int write_kptrace(struct kprof_file *file, const char *text, size_t length,
			 struct kprof_error *error)
{
	(void)file;
	(void)error;
	kprof_trace_text(text, length);
	return KPROF_OK;
}

const struct kprof_file_ops kprof_kptrace_ops = {.read = read_kptrace, .write = write_kptrace};

static int run_kptrace_ctl_command(struct kprof_token command, bool apply,
				   struct kprof_error *error)
{
	if (kprof_parse_choice(kprof_read_token(&command), "kptrace_ctl", "clear", error) < 0 ||
	    kprof_parse_end(command, error) < 0)
		return KPROF_INVALID;
	if (apply)
		kprof_trace_clear();
	return KPROF_OK;
}

const struct kprof_file_ops kprof_kptrace_ctl_ops = {.run_command = run_kptrace_ctl_command};

static void show_kprintx(struct kprof_file *file, struct kprof_text *out)
{
	(void)file;
	kprof_text_format(out, "%s\n", kprof_printx_is_on() ? "on" : "off");
}

static int run_kprintx_command(struct kprof_token command, bool apply, struct kprof_error *error)
{
	int choice =
		kprof_parse_choice(kprof_read_token(&command), "kprintx", "off|on|toggle", error);

	if (choice < 0 || kprof_parse_end(command, error) < 0)
		return KPROF_INVALID;
	if (apply)
		kprof_set_printx(choice == 2 ? !kprof_printx_is_on() : choice);
	return KPROF_OK;
}

const struct kprof_file_ops kprof_kprintx_ops = {.show_text = show_kprintx,
						 .run_command = run_kprintx_command};
