/*
 * The libFuzzer target for GDB server replies. The tool's side of a complete session runs over a
 * socket that already contains the input.
 *
 * The first input byte selects the kernel's architecture, and whether the rest is raw bytes or
 * lines to frame as packets: otherwise checksums would reject nearly every mutation.
 */
#include "remote/target.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

constexpr int FRAMED = 1;
constexpr int THUMB = 2;
constexpr int ARCH_SHIFT = 2;
constexpr int MAX_INPUT_SIZE = 16384; /* which, framed, fits in the socket's buffer */

static struct gdb_target target;
static unsigned error_count;

static void count_error(void *, enum kprof2perf_level level, const char *)
{
	error_count += level == KPROF2PERF_ERROR;
}

/* A line with only '+' stays an acknowledgement. */
static void frame_lines(struct k2p_env *env, k2p_bytes *out, const u8 *data, size_t size)
{
	char *text = memcpy(k2p_alloc_memory(env, size + 1), data, size);

	for (const char *line; (line = strsep(&text, "\n"));)
		if (strcmp(line, "+") != 0)
			packet_append_framed(env, out, line);
		else
			k2p_append_bytes(env, out, "+", 1);
}

static void poll_target(void)
{
	struct k2p_registers registers;
	u8 bytes[64];

	gdb_resume_target(&target);
	gdb_request_stop(&target);
	gdb_receive_stop(&target);
	for (size_t cpu = 0; cpu < target.cpus.count; cpu++) {
		gdb_request_registers(&target, cpu);
		gdb_receive_registers(&target, &registers);
		k2p_detect_long_mode(&target.base, &registers);
		if (gdb_read_memory(&target.base, cpu, registers.sp, bytes, sizeof(bytes)) >
			    sizeof(bytes) ||
		    gdb_read_physical_memory(&target.base, 0, bytes, sizeof(bytes)) > sizeof(bytes))
			abort();
	}
}

/* Ends only with an error, at the latest at the end of the input. */
static void run_session(void *argument)
{
	const u8 configuration = *(const u8 *)argument;

	gdb_negotiate_features(&target);
	if (!gdb_select_registers(&target, configuration >> ARCH_SHIFT & 7, configuration & THUMB))
		k2p_raise_error(target.connection.env, "architecture mismatch");
	for (;;)
		poll_target();
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct k2p_env env = {.log = count_error};
	k2p_bytes replies = {0};
	int ends[2];

	if (size < 2 || size > MAX_INPUT_SIZE)
		return -1;
	if (*data & FRAMED)
		frame_lines(&env, &replies, data + 1, size - 1);
	else
		k2p_append_bytes(&env, &replies, data + 1, size - 1);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ||
	    write(ends[1], replies.items, replies.count) != (ssize_t)replies.count)
		abort();
	close(ends[1]);
	memset(&target, 0, sizeof(target));
	gdb_init_target(&target, &env);
	target.connection.name = "the fuzzer";
	target.connection.fd = ends[0];
	error_count = 0;
	if (k2p_try_job(&env, run_session, (void *)data) != KPROF2PERF_FAILED || error_count != 1)
		abort();
	close(ends[0]);
	k2p_free_all(&env);
	return 0;
}
