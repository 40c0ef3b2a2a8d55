/* Reads the target's memory: see target.h. */
#include "target.h"

void gdb_request_memory(struct gdb_target *target, u64 address, size_t size)
{
	connection_send_request(&target->connection, "m%llx,%zx",
				k2p_wrap_address(&target->base, address), size);
}

size_t gdb_receive_memory(struct gdb_target *target, u8 *bytes, size_t size)
{
	const char *reply = connection_receive_reply(&target->connection);
	size_t digits = target->connection.parser.length;

	/* An error is E and two digits, or "E." and a message. */
	if (*reply == 'E' && (digits == 3 || reply[1] == '.'))
		return 0;
	if (digits % 2 || digits / 2 > size || !packet_decode_hex(reply, bytes, digits / 2))
		connection_reject_packet(&target->connection, "the contents of memory");
	return digits / 2;
}

static void request_chunks(struct gdb_target *target, u64 address, size_t size)
{
	for (size_t offset = 0; offset < size; offset += target->max_read_size)
		gdb_request_memory(target, address + offset,
				   k2p_min(size - offset, target->max_read_size));
}

static size_t receive_chunks(struct gdb_target *target, u8 *bytes, size_t size)
{
	size_t contiguous_size = 0;

	for (size_t offset = 0; offset < size; offset += target->max_read_size) {
		size_t received_size = gdb_receive_memory(
			target, bytes + offset, k2p_min(size - offset, target->max_read_size));

		contiguous_size += contiguous_size == offset ? received_size : 0;
	}
	return contiguous_size;
}

size_t gdb_read_memory(struct k2p_target *base, size_t cpu, u64 address, void *bytes, size_t size)
{
	struct gdb_target *target = (struct gdb_target *)base;
	size_t done = 0;

	if (target->current_cpu != cpu) {
		gdb_request_cpu(target, cpu);
		gdb_receive_cpu(target);
	}
	/* A server may return fewer bytes than requested, even if more are readable. */
	for (size_t received_size = 1; received_size && done < size; done += received_size) {
		request_chunks(target, address + done, size - done);
		received_size = receive_chunks(target, (u8 *)bytes + done, size - done);
	}
	return done;
}

/* The mode would outlive the connection, so one write both sets and clears it. */
size_t gdb_read_physical_memory(struct k2p_target *base, u64 address, void *bytes, size_t size)
{
	struct gdb_target *target = (struct gdb_target *)base;
	struct connection *connection = &target->connection;

	if (!target->is_qemu)
		return 0;
	connection_send_request(connection, "Qqemu.PhyMemMode:1");
	request_chunks(target, address, size);
	connection_send_request(connection, "Qqemu.PhyMemMode:0");
	bool is_physical = !strcmp(connection_receive_reply(connection), "OK");
	size_t done = receive_chunks(target, bytes, size);

	connection_receive_reply(connection);
	return is_physical ? done : 0;
}
