/* /host: a client of the 9P2000.L protocol. An open file's fid is its physical address. */
#include "file.h"

#define MESSAGE_SIZE 16384
#define HEADER_SIZE 7
#define QID_SIZE 13
#define ROOT_FID 0
#define SCRATCH_FID 1
#define NO_FID 0xffffffff

enum message_type {
	R_ERROR = 7,
	T_OPEN = 12,
	T_CREATE = 14,
	T_RENAME = 20,
	T_GETATTR = 24,
	T_READDIR = 40,
	T_MKDIR = 72,
	T_VERSION = 100,
	T_ATTACH = 104,
	T_WALK = 110,
	T_READ = 116,
	T_WRITE = 118,
	T_CLUNK = 120,
	T_REMOVE = 122,
};

/* The protocol uses Linux's flag and error values. */
enum {
	HOST_CREATE = 0100,
	HOST_EXCLUSIVE = 0200,
	HOST_TRUNCATE = 01000,
	HOST_APPEND = 02000
};
enum {
	HOST_ERANGE = 34,
	HOST_ENAMETOOLONG = 36,
	HOST_ENOTEMPTY = 39
};
enum {
	GETATTR_BASIC = 0x7ff,
	ATTR_ID = 13,
	ATTR_MODE = 21,
	ATTR_SIZE = 49
};

static struct mutex lock;
static uint8_t request[MESSAGE_SIZE], reply[MESSAGE_SIZE];
static size_t request_size;

static void put_integer(uint64_t value, size_t size)
{
	memcpy(request + request_size, &value, size);
	request_size += size;
}

static void put_bytes(const void *bytes, size_t length, size_t length_size)
{
	put_integer(length, length_size);
	memcpy(request + request_size, bytes, length);
	request_size += length;
}

static void put_string(const char *text)
{
	put_bytes(text, strlen(text), 2);
}

static uint64_t get_reply_integer(size_t offset, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, reply + HEADER_SIZE + offset, size);
	return value;
}

/* Every request used here starts with a 32-bit field, usually a fid. */
static void begin_request(enum message_type type, uint32_t first_field)
{
	request_size = 4;
	put_integer(type, 1);
	put_integer(type == T_VERSION ? 0xffff : 0, 2);
	put_integer(first_field, 4);
}

static int send_request(void)
{
	int error;

	memcpy(request, &request_size, 4);
	virtio_send_request(request, request_size, reply, sizeof(reply));
	if (reply[4] != R_ERROR)
		return 0;
	error = get_reply_integer(0, 4);
	if (error == HOST_ENAMETOOLONG)
		return -ENAMETOOLONG;
	if (error == HOST_ENOTEMPTY)
		return -ENOTEMPTY;
	return error > 0 && error <= HOST_ERANGE ? -error : -EIO;
}

static int send_fid_request(enum message_type type, uint32_t fid)
{
	begin_request(type, fid);
	return send_request();
}

static int attach_session(void)
{
	static bool attached;

	if (attached)
		return 0;
	if (!virtio_init())
		return set_error(ENODEV,
				 "/host is not mounted: pass --out DIRECTORY to scripts/run");
	begin_request(T_VERSION, MESSAGE_SIZE);
	put_string("9P2000.L");
	if (send_request())
		return -EIO;
	begin_request(T_ATTACH, ROOT_FID);
	put_integer(NO_FID, 4);
	put_string("");
	put_string("");
	put_integer(0, 4);
	attached = !send_request();
	return attached ? 0 : -EIO;
}

static const char *get_basename(const char *path)
{
	const char *name = path + strlen(path);

	while (name > path && name[-1] != '/')
		name--;
	return name;
}

/* Binds `fid` to `path`, or with `to_parent` to its parent directory. */
static int walk_path(uint32_t fid, const char *path, bool to_parent)
{
	const char *end = to_parent ? get_basename(path) - 1 : path + strlen(path);
	int error = attach_session();
	uint16_t component_count = 0;

	if (error)
		return error;
	for (const char *cursor = path; cursor < end; cursor++)
		component_count += *cursor == '/';
	begin_request(T_WALK, ROOT_FID);
	put_integer(fid, 4);
	put_integer(component_count, 2);
	while (path < end) {
		const char *name = ++path;

		while (path < end && *path != '/')
			path++;
		put_bytes(name, path - name, 2);
	}
	error = send_request();
	return !error && get_reply_integer(0, 2) != component_count ? -ENOENT : error;
}

static uint32_t get_fid(const struct file *file)
{
	return virt_to_phys(file);
}

static int get_attributes(const struct file *file)
{
	begin_request(T_GETATTR, get_fid(file));
	put_integer(GETATTR_BASIC, 8);
	return send_request();
}

static long request_data(enum message_type type, const struct file *file, size_t size,
			 uint64_t offset)
{
	int error;

	begin_request(type, get_fid(file));
	put_integer(offset, 8);
	put_integer(size, 4);
	error = send_request();
	return error ? error : (long)MIN(get_reply_integer(0, 4), size);
}

static long host_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	long length;

	mutex_lock(&lock);
	length = request_data(T_READ, file, size, offset);
	if (length > 0)
		memcpy(buffer, reply + HEADER_SIZE + 4, length);
	mutex_unlock(&lock);
	return length;
}

static long host_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	long result;

	mutex_lock(&lock);
	begin_request(T_WRITE, get_fid(file));
	put_integer(offset, 8);
	put_bytes(buffer, size, 4);
	result = send_request();
	if (!result)
		result = get_reply_integer(0, 4);
	mutex_unlock(&lock);
	return result;
}

/* An entry is a qid, the next entry's offset, a type and a name. Only the first entry is used. */
static int host_read_directory(struct file *file, char *name)
{
	const size_t offset_field = 4 + QID_SIZE, name_field = offset_field + 8 + 1;
	long length;

	mutex_lock(&lock);
	while ((length = request_data(T_READDIR, file, 512, file->offset)) > 0) {
		size_t name_length = MIN(get_reply_integer(name_field, 2), PATH_BYTES - 1);

		file->offset = get_reply_integer(offset_field, 8);
		memcpy(name, reply + HEADER_SIZE + name_field + 2, name_length);
		name[name_length] = '\0';
		if (!is_string_equal(name, ".") && !is_string_equal(name, ".."))
			break;
	}
	mutex_unlock(&lock);
	return MIN(length, 1);
}

static long host_get_size(struct file *file)
{
	long result;

	mutex_lock(&lock);
	result = get_attributes(file);
	if (!result)
		result = get_reply_integer(ATTR_SIZE, 8);
	mutex_unlock(&lock);
	return result;
}

static void host_close(struct file *file)
{
	mutex_lock(&lock);
	send_fid_request(T_CLUNK, get_fid(file));
	mutex_unlock(&lock);
}

/* Opens the fid of `file`, or creates `name` in that directory if `name` is not NULL. */
static int open_fid(const struct file *file, const char *name)
{
	uint32_t flags = (file->flags & (OPEN_WRITE_ONLY | OPEN_READ_WRITE)) |
			 (file->flags & OPEN_TRUNCATE ? HOST_TRUNCATE : 0) |
			 (file->flags & OPEN_APPEND ? HOST_APPEND : 0);

	if (name) {
		begin_request(T_CREATE, get_fid(file));
		put_string(name);
		put_integer(flags | HOST_CREATE | HOST_EXCLUSIVE, 4);
		put_integer(file->flags & OPEN_PRIVATE ? 0600 : 0644, 4);
		put_integer(NO_FID, 4);
		return send_request();
	}
	if ((file->flags & OPEN_CREATE) && (file->flags & OPEN_EXCLUSIVE))
		return -EEXIST;
	begin_request(T_OPEN, get_fid(file));
	put_integer(flags, 4);
	return file->flags & OPEN_INSPECT ? 0 : send_request();
}

static int host_open(struct file *file, const char *path)
{
	static const struct file_operations operations = {
		host_read, host_write, host_read_directory, host_get_size, host_close, false};
	const char *new_name = NULL;
	int error;

	mutex_lock(&lock);
	error = walk_path(get_fid(file), path, false);
	if (error == -ENOENT && (file->flags & OPEN_CREATE)) {
		new_name = get_basename(path);
		error = walk_path(get_fid(file), path, true);
	}
	if (!error) {
		file->operations = &operations;
		error = open_fid(file, new_name);
	}
	if (!error)
		error = get_attributes(file);
	file->id = get_reply_integer(ATTR_ID, 8) | 1UL << 63;
	file->mode = get_reply_integer(ATTR_MODE, 4);
	mutex_unlock(&lock);
	return error;
}

static int host_make_directory(const char *path)
{
	int error;

	mutex_lock(&lock);
	error = walk_path(SCRATCH_FID, path, true);
	if (!error) {
		begin_request(T_MKDIR, SCRATCH_FID);
		put_string(get_basename(path));
		put_integer(0755, 4);
		put_integer(NO_FID, 4);
		error = send_request();
		send_fid_request(T_CLUNK, SCRATCH_FID);
	}
	mutex_unlock(&lock);
	return error;
}

static int host_remove(const char *path)
{
	int error;

	mutex_lock(&lock);
	error = walk_path(SCRATCH_FID, path, false);
	if (!error)
		error = send_fid_request(T_REMOVE, SCRATCH_FID);
	mutex_unlock(&lock);
	return error;
}

static int rename_scratch_fid(const char *to)
{
	const uint32_t directory = SCRATCH_FID + 1;
	int error = walk_path(directory, to, true);

	if (error)
		return error;
	begin_request(T_RENAME, SCRATCH_FID);
	put_integer(directory, 4);
	put_string(get_basename(to));
	error = send_request();
	send_fid_request(T_CLUNK, directory);
	return error;
}

static int host_rename(const char *from, const char *to)
{
	int error;

	mutex_lock(&lock);
	error = walk_path(SCRATCH_FID, from, false);
	if (!error) {
		error = rename_scratch_fid(to);
		send_fid_request(T_CLUNK, SCRATCH_FID);
	}
	mutex_unlock(&lock);
	return error;
}

const struct file_system host_fs = {"/host", host_open, host_make_directory, host_remove,
				    host_rename};
