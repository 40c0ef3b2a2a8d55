/* Fetches and parses the XML files of a target description: see description.h. */
#include "description.h"

#include <expat.h>
#include <stdlib.h>
#include <strings.h>

#define STANDARD_FEATURES "org.gnu.gdb."

constexpr int MAX_FILES = 64;
constexpr int MAX_BYTES = 4 << 20; /* of all files together */
constexpr int NAME_MAX_BYTES = 100;

struct reader {
	struct description *description;
	struct connection *connection;
	size_t chunk_size, files, bytes;
	u32 next_number;
	bool in_architecture;
	XML_Parser parser;	  /* of the innermost file */
	const char *include_name; /* set while `parser` is suspended */
};

[[noreturn]] static void reject_description(const struct reader *reader, const char *reason)
{
	k2p_raise_error(reader->connection->env,
			"malformed reply from GDB server %s: its target description %s",
			reader->connection->name, reason);
}

static const char *get_attribute(const XML_Char **attributes, const char *name)
{
	for (; *attributes; attributes += 2)
		if (!strcmp(attributes[0], name))
			return attributes[1];
	return "";
}

static const char *copy_name(const struct reader *reader, const char *text)
{
	return k2p_format_string(reader->connection->env, "%.*s", NAME_MAX_BYTES, text);
}

static void add_register(struct reader *reader, const XML_Char **attributes)
{
	const char *number = get_attribute(attributes, "regnum");

	if (*number)
		reader->next_number = strtoul(number, nullptr, 0);
	*K2P_ARRAY_PUSH(reader->connection->env, reader->description->registers) =
		(struct described_register){
			.name = copy_name(reader, get_attribute(attributes, "name")),
			.number = reader->next_number++,
			.size = strtoul(get_attribute(attributes, "bitsize"), nullptr, 0) / 8,
		};
}

/* read_file() handles an include, because an error must not jump out of an expat handler. */
static void suspend_for_include(struct reader *reader, const char *name)
{
	reader->include_name = k2p_format_string(reader->connection->env, "%s", name);
	XML_StopParser(reader->parser, XML_TRUE);
}

static void begin_element(void *context, const XML_Char *name, const XML_Char **attributes)
{
	struct reader *reader = context;

	reader->in_architecture = !strcmp(name, "architecture");
	if (!strcmp(name, "reg"))
		add_register(reader, attributes);
	else if (!strcmp(name, "feature"))
		*K2P_ARRAY_PUSH(reader->connection->env, reader->description->features) =
			copy_name(reader, get_attribute(attributes, "name"));
	else if (!strcmp(name, "xi:include"))
		suspend_for_include(reader, get_attribute(attributes, "href"));
}

static void handle_text(void *context, const XML_Char *text, int length)
{
	struct reader *reader = context;

	if (reader->in_architecture)
		reader->description->architecture =
			k2p_format_string(reader->connection->env, "%.*s",
					  (int)k2p_min(length, NAME_MAX_BYTES), text);
	reader->in_architecture = false;
}

static void fetch_file(struct reader *reader, const char *name, k2p_bytes *text)
{
	struct connection *connection = reader->connection;
	const char *reply;

	if (++reader->files > MAX_FILES || strlen(name) > NAME_MAX_BYTES || strpbrk(name, "$#}*:"))
		reject_description(reader, "includes too many files, or an invalid file name");
	do {
		connection_send_request(connection, "qXfer:features:read:%s:%zx,%zx", name,
					text->count, reader->chunk_size);
		reply = connection_receive_reply(connection);
		if (*reply != 'l' && (*reply != 'm' || connection->parser.length == 1))
			connection_reject_packet(connection, "a target description");
		k2p_append_bytes(connection->env, text, reply + 1, connection->parser.length - 1);
		reader->bytes = k2p_add_saturating(reader->bytes, connection->parser.length);
		if (reader->bytes > MAX_BYTES)
			reject_description(reader, "exceeds the size limit");
	} while (*reply == 'm');
}

static void free_parser(void *parser)
{
	XML_ParserFree(parser);
}

static void read_file(struct reader *reader, const char *name)
{
	struct k2p_env *env = reader->connection->env;
	k2p_bytes text = {0};

	fetch_file(reader, name, &text);
	XML_Parser parser = XML_ParserCreate(nullptr);

	if (!parser)
		k2p_raise_error(env, "out of memory");
	k2p_defer_cleanup(env, free_parser, parser);
	XML_SetUserData(parser, reader);
	XML_SetStartElementHandler(parser, begin_element);
	XML_SetCharacterDataHandler(parser, handle_text);
	reader->parser = parser;
	enum XML_Status status = XML_Parse(parser, (const char *)text.items, (int)text.count, true);

	/* Registers are numbered in document order, so an included file is read immediately. */
	for (; status == XML_STATUS_SUSPENDED; status = XML_ResumeParser(parser)) {
		read_file(reader, reader->include_name);
		reader->parser = parser;
	}
	if (status != XML_STATUS_OK)
		reject_description(reader,
				   k2p_format_string(env, "is invalid XML (%s: %s)", name,
						     XML_ErrorString(XML_GetErrorCode(parser))));
	k2p_run_cleanup(env, free_parser, parser);
	k2p_free_memory(text.items);
}

static int compare_numbers(const void *left, const void *right)
{
	return k2p_compare_u64(((const struct described_register *)left)->number,
			       ((const struct described_register *)right)->number);
}

void description_read(struct description *description, struct connection *connection,
		      size_t chunk_size)
{
	struct reader reader = {
		.description = description, .connection = connection, .chunk_size = chunk_size};
	u64 offset = 0;

	description->architecture = "";
	read_file(&reader, "target.xml");
	if (!description->registers.count)
		k2p_raise_error(connection->env,
				"the server at %s describes none of the target's registers",
				connection->name);
	qsort(description->registers.items, description->registers.count,
	      sizeof(struct described_register), compare_numbers);
	for (size_t i = 0; i < description->registers.count; i++) {
		description->registers.items[i].offset = offset;
		offset += description->registers.items[i].size;
	}
}

bool description_has_feature(const struct description *description, const char *name)
{
	const size_t prefix = strlen(STANDARD_FEATURES);

	for (size_t i = 0; i < description->features.count; i++)
		if (!strncmp(description->features.items[i], STANDARD_FEATURES, prefix) &&
		    !strcmp(description->features.items[i] + prefix, name))
			return true;
	return false;
}

const struct described_register *description_find_register(const struct description *description,
							   const char *names)
{
	for (size_t length; (length = strcspn(names, " ")); names += length + !!names[length])
		for (size_t i = 0; i < description->registers.count; i++) {
			const struct described_register *found = &description->registers.items[i];

			if (!strncasecmp(found->name, names, length) && !found->name[length])
				return found;
		}
	return nullptr;
}
