/* Path names and mount points. There are no links, so ".." is resolved lexically. */
#include "file.h"

static const struct file_system *const mounts[] = {
	&device_fs,
	&proc_fs,
	&host_fs,
#ifdef CONFIG_KPROF
	&prof_fs,
#endif
};

struct location {
	const struct file_system *system;
	const char *subpath;
	char path[PATH_BYTES]; /* absolute; empty for the root */
};

void mount_file_systems(void)
{
	ram_fs.make_directory("");
	ram_fs.make_directory("/bin");
	ram_fs.make_directory("/etc");
	ram_fs.make_directory("/tmp");
	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
		ram_fs.make_directory(mounts[i]->mount_point);
}

static int append_components(char *result, const char *path)
{
	size_t length = strlen(result);

	while (*path) {
		size_t size = 0;

		while (path[size] && path[size] != '/')
			size++;
		if (size == 2 && skip_prefix(path, "..")) {
			while (length && result[--length] != '/')
				;
		} else if (size > 1 || (size == 1 && *path != '.')) {
			if (length + size + 2 > PATH_BYTES)
				return -ENAMETOOLONG;
			result[length++] = '/';
			memcpy(result + length, path, size);
			length += size;
		}
		path += size + (path[size] == '/');
	}
	result[length] = '\0';
	return 0;
}

static int resolve_path(struct location *location, const char *path)
{
	struct process *process = get_current_thread()->process;
	int error;

	location->system = &ram_fs;
	location->subpath = location->path;
	mutex_lock(&process->lock);
	format_string(location->path, PATH_BYTES, "%s", *path == '/' ? "" : process->directory);
	mutex_unlock(&process->lock);
	error = *path ? append_components(location->path, path) : -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(mounts) && !error; i++) {
		const char *subpath = skip_prefix(location->path, mounts[i]->mount_point);

		if (subpath && (!*subpath || *subpath == '/')) {
			location->system = mounts[i];
			location->subpath = subpath;
		}
	}
	return error;
}

int path_open(struct file **result, const char *path, int flags)
{
	struct location location;
	int error = resolve_path(&location, path);
	struct file *file;

	if (error)
		return error;
	file = file_create(flags);
	if (!file)
		return -ENOMEM;
	memcpy(file->path, location.path, PATH_BYTES);
	error = location.system->open(file, location.subpath);
	if (!error && file_has_type(file, FILE_DIRECTORY) && file_is_writable(file))
		error = -EISDIR;
	if (error)
		file_release(file);
	else
		*result = file;
	return error;
}

int path_make_directory(const char *path)
{
	struct location location;
	int error = resolve_path(&location, path);

	if (error || !*location.subpath)
		return error ? error : -EEXIST;
	return location.system->make_directory ? location.system->make_directory(location.subpath)
					       : -EPERM;
}

int path_remove(const char *path)
{
	struct location location;
	int error = resolve_path(&location, path);

	if (error)
		return error;
	return location.system->remove && *location.subpath
		       ? location.system->remove(location.subpath)
		       : -EPERM;
}

int path_rename(const char *from, const char *to)
{
	struct location source, target;
	int error = resolve_path(&source, from);

	if (!error)
		error = resolve_path(&target, to);
	if (error)
		return error;
	if (source.system != target.system)
		return -EXDEV;
	if (!source.system->rename || !*source.subpath || !*target.subpath)
		return -EPERM;
	return source.system->rename(source.subpath, target.subpath);
}

int path_change_directory(const char *path)
{
	struct process *process = get_current_thread()->process;
	struct file *file = NULL;
	int error = path_open(&file, path, OPEN_INSPECT);

	if (!file)
		return error;
	if (file_has_type(file, FILE_DIRECTORY)) {
		mutex_lock(&process->lock);
		memcpy(process->directory, file->path, PATH_BYTES);
		mutex_unlock(&process->lock);
	} else {
		error = -ENOTDIR;
	}
	file_release(file);
	return error;
}
