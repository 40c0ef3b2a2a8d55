/* Open files and file systems. Every buffer here is in kernel memory. */
#ifndef FILE_H
#define FILE_H

#include "os.h"

/* Any function may be NULL. A read or write transfers at most PAGE_SIZE bytes. */
struct file_operations {
	long (*read)(struct file *file, void *buffer, size_t size, uint64_t offset);
	long (*write)(struct file *file, const void *buffer, size_t size, uint64_t offset);
	/* Stores the name of the entry at file->offset and advances. Returns 1, or 0 at the end. */
	int (*read_directory)(struct file *file, char *name);
	long (*get_size)(struct file *file);
	void (*close)(struct file *file);
	/* Writes are not split. Above PAGE_SIZE, `buffer` is unfilled and write() must fail. */
	bool atomic_writes;
};

struct file {
	const struct file_operations *operations;
	void *data;
	uint64_t id;
	uint32_t mode;
	int flags;
	int references;
	struct mutex lock; /* serializes operations */
	uint64_t offset;
	char path[PATH_BYTES];
};

/* Paths are relative to the mount point: "" or "/name", with no "." or "..". */
struct file_system {
	const char *mount_point;
	/* Sets operations, mode, and data and id if it needs them. */
	int (*open)(struct file *file, const char *path);
	int (*make_directory)(const char *path);
	int (*remove)(const char *path);
	int (*rename)(const char *from, const char *to);
};

extern const struct file_system ram_fs, device_fs, proc_fs, host_fs, prof_fs;
extern const struct file_operations console_operations;

static inline bool file_is_readable(const struct file *file)
{
	return !(file->flags & OPEN_WRITE_ONLY);
}

static inline bool file_is_writable(const struct file *file)
{
	return file->flags & (OPEN_WRITE_ONLY | OPEN_READ_WRITE);
}

static inline bool file_has_type(const struct file *file, enum file_type type)
{
	return (file->mode & FILE_TYPE_MASK) == type;
}

/* path.c. Relative paths start at the current process's working directory. */
void mount_file_systems(void);
int path_open(struct file **file, const char *path, int flags);
int path_make_directory(const char *path);
int path_remove(const char *path);
int path_rename(const char *from, const char *to);
int path_change_directory(const char *path);

/* file.c */
struct file *file_create(int flags);
struct file *file_share(struct file *file);
void file_release(struct file *file);
/* Reads a regular file. A short read occurs only at end of file. */
long file_read_at(struct file *file, void *buffer, size_t size, uint64_t offset);
long file_read_user(struct file *file, uintptr_t buffer, size_t size);
long file_write_user(struct file *file, uintptr_t buffer, size_t size);
long file_seek(struct file *file, long offset, int whence);
long file_get_size(struct file *file);

/*
 * descriptor_get() returns a reference, and the other two consume one. descriptor_install() uses
 * the lowest free descriptor at or above `lowest`.
 */
struct file *descriptor_get(unsigned long number);
int descriptor_install(struct file *file, unsigned long lowest, bool close_on_exec);
int descriptor_replace(unsigned long number, struct file *file);
/* Closes the descriptors whose bit is set in `mask`. */
void descriptors_close(struct process *process, uint64_t mask);

/* exec.c. Consumes a reference to `barrier` (may be NULL), and returns the old barrier. */
struct file *exec_swap_barrier(struct process *process, struct file *barrier);

int pipe_create(struct file **reader, struct file **writer);
void ram_fs_unpack(void);

/* virtio.c: one request at a time to QEMU's 9P device. */
bool virtio_init(void);
void virtio_send_request(const void *request, size_t request_size, void *reply, size_t reply_size);

#endif
