/*
 * Double buffering: a thread writes one buffer of an output while the caller fills the other. The
 * output's interface is unchanged, and the thread exits when the call ends.
 */
#include "posix.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

struct k2p_writer {
	pthread_t thread;
	sem_t submitted, completed; /* each transfers ownership of the members below */
	int fd, error;
	u8 *buffer;
	size_t size; /* 0 makes the thread exit */
};

static void wait_for_semaphore(sem_t *semaphore)
{
	while (sem_wait(semaphore) && errno == EINTR)
		continue;
}

static void *write_buffers(void *argument)
{
	struct k2p_writer *writer = argument;

	for (wait_for_semaphore(&writer->submitted); writer->size;
	     wait_for_semaphore(&writer->submitted)) {
		writer->error = k2p_write_all(writer->fd, writer->buffer, writer->size);
		sem_post(&writer->completed);
	}
	return nullptr;
}

static int submit_buffer(struct k2p_output *output, bool wait)
{
	struct k2p_writer *writer = output->writer;
	u8 *filled = output->buffer;

	wait_for_semaphore(&writer->completed);
	if (writer->error || wait) {
		sem_post(&writer->completed);
		return writer->error ? writer->error
				     : k2p_write_all(output->fd, filled, output->used);
	}
	output->buffer = writer->buffer;
	writer->buffer = filled;
	writer->size = output->used;
	sem_post(&writer->submitted);
	return 0;
}

static void stop_writer(void *argument)
{
	const struct k2p_output *output = argument;
	struct k2p_writer *writer = output->writer;

	if (!writer)
		return;
	wait_for_semaphore(&writer->completed);
	writer->size = 0;
	sem_post(&writer->submitted);
	pthread_join(writer->thread, nullptr);
}

/* If no thread can be created, the output stays synchronous. */
void k2p_start_writer(struct k2p_output *output)
{
	struct k2p_writer *writer = k2p_alloc_memory(output->env, sizeof(*writer));

	k2p_defer_cleanup(output->env, stop_writer, output);
	writer->fd = output->fd;
	writer->buffer = k2p_alloc_memory(output->env, output->capacity);
	if (sem_init(&writer->submitted, 0, 0) || sem_init(&writer->completed, 0, 1) ||
	    pthread_create(&writer->thread, nullptr, write_buffers, writer))
		return;
	output->writer = writer;
	output->submit_buffer = submit_buffer;
}
