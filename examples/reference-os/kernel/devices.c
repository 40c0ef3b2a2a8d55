/* /dev, and the text files of /proc. Each file is an entry in a table. */
#include "file.h"

struct file_entry {
	const char *name;
	const struct file_operations *operations;
	size_t (*format_contents)(char *page); /* generates a text file's contents */
};

static long read_console(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	(void)file, (void)offset;
	return console_read(buffer, size);
}

/* Writes one line at a time, since console_write() disables interrupts. */
static long write_console(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	const char *text = buffer;

	(void)file, (void)offset;
	for (size_t start = 0, end = 1; end <= size; end++) {
		if (end == size || text[end - 1] == '\n') {
			console_write(text + start, end - start);
			start = end;
		}
	}
	return size;
}

static long read_zeros(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	(void)file, (void)offset;
	memset(buffer, 0, size);
	return size;
}

/* With file->data NULL, this implements /dev/null. */
static long read_text(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	size_t length = file->data ? strlen(file->data) : 0;

	if (offset >= length)
		return 0;
	size = MIN(size, length - offset);
	memcpy(buffer, (char *)file->data + offset, size);
	return size;
}

static long discard_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	(void)file, (void)buffer, (void)offset;
	return size;
}

static void close_text(struct file *file)
{
	page_free(file->data);
}

/* Returns one line per read, since the list may exceed a page. file->id is the last pid read. */
static long read_processes(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	struct process *next = NULL;
	char line[PATH_BYTES + 32];
	size_t length = 0;

	(void)offset;
	mutex_lock(&process_list_lock);
	for (struct process *process = all_processes; process; process = process->next)
		if (process->pid > file->id && (!next || process->pid < next->pid))
			next = process;
	if (next) {
		mutex_lock(&next->lock);
		length = format_string(line, sizeof(line),
				       next->is_kernel ? "%5u %5u %7u [%s]\n" : "%5u %5u %7u %s\n",
				       next->pid, next->parent_pid, next->threads, next->name);
		mutex_unlock(&next->lock);
		file->id = next->pid;
	}
	mutex_unlock(&process_list_lock);
	memcpy(buffer, line, MIN(size, length));
	return MIN(size, length);
}

static size_t format_cpuinfo(char *page)
{
	size_t length = 0;

	for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
		length +=
			format_string(page + length, PAGE_SIZE - length, "processor\t: %u\n", cpu);
		length += arch_format_cpuinfo(page + length, PAGE_SIZE - length);
	}
	return length;
}

static size_t format_interrupts(char *page)
{
	size_t length = 0;

	for (unsigned cpu = 0; cpu < cpu_count; cpu++)
		length += format_string(page + length, PAGE_SIZE - length,
					"cpu%u_interrupts %lu\ncpu%u_unclaimed_nmis %lu\n", cpu,
					cpus[cpu].interrupt_count, cpu, cpus[cpu].unclaimed_nmis);
	return length;
}

const struct file_operations console_operations = {.read = read_console, .write = write_console};
static const struct file_operations null_operations = {.read = read_text, .write = discard_write};
static const struct file_operations zero_operations = {.read = read_zeros, .write = discard_write};
static const struct file_operations text_operations = {.read = read_text, .close = close_text};
static const struct file_operations process_operations = {.read = read_processes};

static const struct file_entry device_entries[] = {
	{"console", &console_operations, NULL},
	{"null", &null_operations, NULL},
	{"zero", &zero_operations, NULL},
	{NULL, NULL, NULL},
};

static const struct file_entry proc_entries[] = {
	{"cpuinfo", &text_operations, format_cpuinfo},
	{"interrupts", &text_operations, format_interrupts},
	{"processes", &process_operations, NULL},
	{NULL, NULL, NULL},
};

static int read_directory_entry(struct file *file, char *name)
{
	const struct file_entry *entry = (const struct file_entry *)file->data + file->offset;

	if (!entry->name)
		return 0;
	format_string(name, PATH_BYTES, "%s", entry->name);
	file->offset++;
	return 1;
}

static int open_entry(struct file *file, const char *path, const struct file_entry *entry)
{
	static const struct file_operations directory_operations = {.read_directory =
									    read_directory_entry};

	if (!*path) {
		file->operations = &directory_operations;
		file->data = (void *)entry;
		file->mode = FILE_DIRECTORY | 0555;
		return 0;
	}
	while (entry->name && !is_string_equal(entry->name, path + 1))
		entry++;
	if (!entry->name)
		return -ENOENT;
	if (file_is_writable(file) && !entry->operations->write)
		return -EACCES;
	if (entry->format_contents) {
		file->data = page_alloc();
		if (!file->data)
			return -ENOMEM;
		entry->format_contents(file->data);
	}
	file->operations = entry->operations;
	file->mode = FILE_DEVICE | (entry->operations->write ? 0666 : 0444);
	return 0;
}

static int open_device(struct file *file, const char *path)
{
	return open_entry(file, path, device_entries);
}

static int open_proc(struct file *file, const char *path)
{
	return open_entry(file, path, proc_entries);
}

const struct file_system device_fs = {.mount_point = "/dev", .open = open_device};
const struct file_system proc_fs = {.mount_point = "/proc", .open = open_proc};
