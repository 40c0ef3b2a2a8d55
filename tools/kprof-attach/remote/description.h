/* The server's target description, which gives the offset of each register in its replies. */
#ifndef ATTACH_DESCRIPTION_H
#define ATTACH_DESCRIPTION_H

#include "connection.h"

struct described_register {
	const char *name;
	u32 number, size;
	u64 offset; /* in bytes, with the registers in order of number */
};

struct description {
	const char *architecture; /* as GDB names it; empty if the server does not */
	K2P_ARRAY(const char *) features;
	K2P_ARRAY(struct described_register) registers;
};

/* Fetches target.xml and the files that it includes, `chunk_size` bytes at a time. */
void description_read(struct description *description, struct connection *connection,
		      size_t chunk_size);
/* `name` is what follows "org.gnu.gdb.". */
bool description_has_feature(const struct description *description, const char *name);
/* Returns the register with the first matching name of the space-separated `names`, or NULL. */
const struct described_register *description_find_register(const struct description *description,
							   const char *names);

#endif
