/* Open files and descriptors. User data is copied through the thread's bounce buffer. */
#include "file.h"

enum {
	SEEK_SET,
	SEEK_CURRENT,
	SEEK_END
};

struct file *file_create(int flags)
{
	struct file *file = kmalloc(sizeof(*file));

	if (file) {
		file->flags = flags;
		file->references = 1;
	}
	return file;
}

struct file *file_share(struct file *file)
{
	if (file)
		ATOMIC_ADD(file->references, 1);
	return file;
}

void file_release(struct file *file)
{
	if (!file || ATOMIC_ADD(file->references, -1))
		return;
	if (file->operations && file->operations->close)
		file->operations->close(file);
	kfree(file);
}

long file_get_size(struct file *file)
{
	return file->operations->get_size ? file->operations->get_size(file) : 0;
}

long file_read_at(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	return (long)offset < 0 ? -EINVAL : file->operations->read(file, buffer, size, offset);
}

/* Validates `buffer` first, since a read may consume the data that it returns. */
static long read_chunk(struct file *file, char *page, uintptr_t buffer, size_t size)
{
	int error = user_populate(buffer, size, MAPPING_WRITE);
	long length = error ? error : file->operations->read(file, page, size, file->offset);

	error = length > 0 ? copy_out(buffer, page, length) : 0;
	return error ? error : length;
}

static long write_chunk(struct file *file, char *page, uintptr_t buffer, size_t size)
{
	int error = size <= PAGE_SIZE ? copy_in(page, buffer, size) : 0;

	if (!error && (file->flags & OPEN_APPEND) && file_has_type(file, FILE_REGULAR)) {
		long end = file_get_size(file);

		if (end < 0)
			return end;
		file->offset = end;
	}
	return error ? error : file->operations->write(file, page, size, file->offset);
}

static long transfer_chunks_locked(struct file *file, char *page, uintptr_t buffer, size_t size,
				   bool writing)
{
	size_t max_chunk_size = writing && file->operations->atomic_writes ? size : PAGE_SIZE,
	       done = 0;

	while (done < size) {
		size_t requested = MIN(size - done, max_chunk_size);
		long length =
			(writing ? write_chunk : read_chunk)(file, page, buffer + done, requested);

		if (length < 0)
			return done ? (long)done : length;
		file->offset += length;
		done += length;
		/* Another read of a stream might block although data was already transferred. */
		if ((size_t)length < requested ||
		    (!writing && !file_has_type(file, FILE_REGULAR)) ||
		    LOAD_ACQUIRE(get_current_thread()->killed))
			break;
	}
	return done;
}

static long transfer_user_data(struct file *file, uintptr_t buffer, size_t size, bool writing)
{
	long result = -EINTR;

	if (file_has_type(file, FILE_DIRECTORY))
		return -EISDIR;
	if ((file->flags & OPEN_INSPECT) ||
	    (writing ? !file_is_writable(file) || !file->operations->write
		     : !file_is_readable(file) || !file->operations->read))
		return -EBADF;
	if (mutex_lock_killable(&file->lock)) {
		result = transfer_chunks_locked(file, get_current_thread()->buffer, buffer, size,
						writing);
		mutex_unlock(&file->lock);
	}
	if (result == -EFAULT)
		return set_error(EFAULT, "bad address: 0x%lx is not %s memory of this program",
				 buffer, writing ? "readable" : "writable");
	return result;
}

long file_read_user(struct file *file, uintptr_t buffer, size_t size)
{
	return transfer_user_data(file, buffer, size, false);
}

long file_write_user(struct file *file, uintptr_t buffer, size_t size)
{
	return transfer_user_data(file, buffer, size, true);
}

long file_seek(struct file *file, long offset, int whence)
{
	long base = 0;

	if (!file_has_type(file, FILE_REGULAR))
		return -ESPIPE;
	mutex_lock(&file->lock);
	if (whence == SEEK_CURRENT)
		base = file->offset;
	else if (whence != SEEK_SET)
		base = whence == SEEK_END ? file_get_size(file) : -EINVAL;
	if (base < 0 || __builtin_add_overflow(base, offset, &offset) || offset < 0)
		offset = -EINVAL;
	else
		file->offset = offset;
	mutex_unlock(&file->lock);
	return offset;
}

struct file *descriptor_get(unsigned long number)
{
	struct process *process = get_current_thread()->process;
	struct file *file;

	mutex_lock(&process->lock);
	file = number < MAX_FILES ? file_share(process->files[number]) : NULL;
	mutex_unlock(&process->lock);
	return file;
}

int descriptor_install(struct file *file, unsigned long lowest, bool close_on_exec)
{
	struct process *process = get_current_thread()->process;
	unsigned long number = lowest;

	mutex_lock(&process->lock);
	while (number < MAX_FILES && process->files[number])
		number++;
	if (number < MAX_FILES) {
		process->files[number] = file;
		process->close_on_exec |= (uint64_t)close_on_exec << number;
	}
	mutex_unlock(&process->lock);
	if (number < MAX_FILES)
		return number;
	file_release(file);
	return set_error(EMFILE, "too many open files: the limit is %d", MAX_FILES);
}

/* Closing may acquire the profiler's lock, which must be acquired before process->lock. */
static bool replace_file_slot(struct process *process, unsigned number, struct file *file)
{
	struct file *old;

	mutex_lock(&process->lock);
	old = process->files[number];
	process->files[number] = file;
	process->close_on_exec &= ~(1UL << number);
	mutex_unlock(&process->lock);
	file_release(old);
	return old;
}

int descriptor_replace(unsigned long number, struct file *file)
{
	if (number >= MAX_FILES) {
		file_release(file);
		return -EBADF;
	}
	return replace_file_slot(get_current_thread()->process, number, file) || file ? 0 : -EBADF;
}

void descriptors_close(struct process *process, uint64_t mask)
{
	for (unsigned number = 0; number < MAX_FILES; number++)
		if ((mask >> number & 1) && process->files[number])
			replace_file_slot(process, number, NULL);
}
