/* The root file system: a list of absolute paths, with each file's pages in a two-level table. */
#include "file.h"

#define SLOTS (PAGE_SIZE / sizeof(void *))
#define MAX_SIZE (SLOTS * SLOTS * PAGE_SIZE)

struct node {
	struct node *next;
	unsigned references; /* one for the path, and one for each open file */
	bool is_directory;
	uint64_t size;
	void *pages;
	char path[PATH_BYTES];
};

/* The header that scripts/run writes before each file in the archive. */
struct archive_entry {
	uint64_t size;
	char path[PATH_BYTES];
};

static struct mutex lock;
static struct node *nodes;

static struct node **find_link(const char *path)
{
	struct node **link = &nodes;

	while (*link && !is_string_equal((*link)->path, path))
		link = &(*link)->next;
	return link;
}

/* Returns the last component of `path` if `directory` is its parent, else NULL. */
static const char *get_child_name(const char *path, const char *directory)
{
	const char *name = skip_prefix(path, directory);

	if (!name || *name++ != '/')
		return NULL;
	for (const char *cursor = name; *cursor; cursor++)
		if (*cursor == '/')
			return NULL;
	return name;
}

static bool has_parent(const char *path)
{
	for (struct node *node = nodes; node; node = node->next)
		if (node->is_directory && get_child_name(path, node->path))
			return true;
	return !*path;
}

static const char *get_nth_child_name(const struct node *directory, uint64_t index)
{
	for (struct node *node = nodes; node; node = node->next) {
		const char *name = get_child_name(node->path, directory->path);

		if (name && index-- == 0)
			return name;
	}
	return NULL;
}

static int create_node(const char *path, bool is_directory)
{
	struct node **link = find_link(path);

	if (*link)
		return -EEXIST;
	if (!has_parent(path))
		return -ENOENT;
	*link = kmalloc(sizeof(**link));
	if (!*link)
		return -ENOSPC;
	(*link)->references = 1;
	(*link)->is_directory = is_directory;
	format_string((*link)->path, PATH_BYTES, "%s", path);
	return 0;
}

static void free_page_tree(void **page, int levels)
{
	if (!page)
		return;
	for (size_t i = 0; levels && i < SLOTS; i++)
		free_page_tree(page[i], levels - 1);
	page_free(page);
}

static void truncate_node(struct node *node)
{
	free_page_tree(node->pages, 2);
	node->pages = NULL;
	node->size = 0;
}

static void release_node(struct node *node)
{
	if (--node->references == 0) {
		truncate_node(node);
		kfree(node);
	}
}

/* Returns the page that holds `offset`. NULL means a hole, or with `grow` out of memory. */
static char *get_file_page(struct node *node, uint64_t offset, bool grow)
{
	void **slot = &node->pages;

	for (uint64_t span = MAX_SIZE / SLOTS;; span /= SLOTS) {
		if (!*slot && grow)
			*slot = page_alloc();
		if (!*slot || span < PAGE_SIZE)
			return *slot;
		slot = (void **)*slot + offset / span % SLOTS;
	}
}

static long ram_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	struct node *node = file->data;
	size_t done = 0;

	mutex_lock(&lock);
	while (done < size && offset < node->size) {
		size_t available = MIN(node->size - offset, PAGE_SIZE - offset % PAGE_SIZE);
		size_t length = MIN(size - done, available);
		const char *page = get_file_page(node, offset, false);

		if (page)
			memcpy((char *)buffer + done, page + offset % PAGE_SIZE, length);
		else
			memset((char *)buffer + done, 0, length);
		done += length;
		offset += length;
	}
	mutex_unlock(&lock);
	return done;
}

static long ram_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	struct node *node = file->data;
	size_t done = 0;
	char *page;

	if (offset > MAX_SIZE - size)
		return -EFBIG;
	mutex_lock(&lock);
	while (done < size && (page = get_file_page(node, offset, true))) {
		size_t length = MIN(size - done, PAGE_SIZE - offset % PAGE_SIZE);

		memcpy(page + offset % PAGE_SIZE, (const char *)buffer + done, length);
		done += length;
		offset += length;
		node->size = MAX(node->size, offset);
	}
	mutex_unlock(&lock);
	return done ? (long)done : -ENOSPC;
}

static int ram_read_directory(struct file *file, char *name)
{
	const char *child;

	mutex_lock(&lock);
	child = get_nth_child_name(file->data, file->offset++);
	if (child)
		format_string(name, PATH_BYTES, "%s", child);
	mutex_unlock(&lock);
	return child != NULL;
}

static long ram_get_size(struct file *file)
{
	return LOAD_ACQUIRE(((struct node *)file->data)->size);
}

static void ram_close(struct file *file)
{
	mutex_lock(&lock);
	release_node(file->data);
	mutex_unlock(&lock);
}

static int ram_open(struct file *file, const char *path)
{
	static const struct file_operations operations = {
		ram_read, ram_write, ram_read_directory, ram_get_size, ram_close, false};
	struct node *node;
	int error;

	mutex_lock(&lock);
	error = file->flags & OPEN_CREATE ? create_node(path, false) : 0;
	if (error == -EEXIST && !(file->flags & OPEN_EXCLUSIVE))
		error = 0;
	node = error ? NULL : *find_link(path);
	if (node) {
		node->references++;
		if ((file->flags & OPEN_TRUNCATE) && file_is_writable(file))
			truncate_node(node);
		file->operations = &operations;
		file->data = node;
		file->id = virt_to_phys(node);
		file->mode = (node->is_directory ? FILE_DIRECTORY : FILE_REGULAR) | 0755;
	}
	mutex_unlock(&lock);
	return node || error ? error : -ENOENT;
}

static int ram_make_directory(const char *path)
{
	int error;

	mutex_lock(&lock);
	error = create_node(path, true);
	mutex_unlock(&lock);
	return error;
}

static int unlink_node(const char *path)
{
	struct node **link = find_link(path), *node = *link;

	if (!node)
		return -ENOENT;
	if (get_nth_child_name(node, 0))
		return -ENOTEMPTY;
	*link = node->next;
	release_node(node);
	return 0;
}

static int ram_remove(const char *path)
{
	int error;

	mutex_lock(&lock);
	error = unlink_node(path);
	mutex_unlock(&lock);
	return error;
}

static int ram_rename(const char *from, const char *to)
{
	struct node *node, *target;
	int error = 0;

	mutex_lock(&lock);
	node = *find_link(from);
	target = *find_link(to);
	if (!node || !has_parent(to))
		error = -ENOENT;
	else if (node->is_directory || (target && target->is_directory))
		error = -EISDIR;
	else if (target && target != node)
		error = unlink_node(to);
	if (!error)
		format_string(node->path, PATH_BYTES, "%s", to);
	mutex_unlock(&lock);
	return error;
}

const struct file_system ram_fs = {"", ram_open, ram_make_directory, ram_remove, ram_rename};

void ram_fs_unpack(void)
{
	struct archive_entry entry;

	for (size_t remaining = fw_cfg_open("root"); remaining;
	     remaining -= sizeof(entry) + entry.size) {
		struct node *node;

		fw_cfg_read(&entry, sizeof(entry));
		create_node(entry.path, false);
		node = *find_link(entry.path);
		for (uint64_t offset = 0; offset < entry.size; offset += PAGE_SIZE) {
			char *page = node ? get_file_page(node, offset, true) : NULL;

			if (!page) {
				console_verbose = true;
				printk("boot: out of memory unpacking %s; increase --mem\n",
				       entry.path);
				power_off(1);
			}
			fw_cfg_read(page, MIN(entry.size - offset, PAGE_SIZE));
			node->size = entry.size;
		}
	}
}
