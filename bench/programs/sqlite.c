/* Runs workload.sql, whose text is WORKLOAD, on a database in memory. usage: sqlite ROUNDS */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int fill_with_zeros(sqlite3_vfs *files, int size, char *bytes)
{
	(void)files;
	memset(bytes, 0, size);
	return size;
}

/* SQLite requires a VFS, although it opens no file here. */
int sqlite3_os_init(void)
{
	static sqlite3_vfs files = {.iVersion = 1, .zName = "none", .xRandomness = fill_with_zeros};

	return sqlite3_vfs_register(&files, 1);
}

int sqlite3_os_end(void)
{
	return SQLITE_OK;
}

static int add_row(void *sum, int columns, char **values, char **names)
{
	unsigned *checksum = sum;

	(void)names;
	for (int i = 0; i < columns; i++)
		for (const char *next = values[i]; next && *next; next++)
			*checksum = *checksum * 31 + (unsigned char)*next;
	return 0;
}

/* As in an application, each order is one transaction and each statement is parsed again. */
static int insert_orders(sqlite3 *database, unsigned *checksum)
{
	int error = SQLITE_OK;

	for (int i = 1; i <= 40 && !error; i++) {
		char *text = sqlite3_mprintf(
			"BEGIN; INSERT INTO orders(customer, product, quantity) VALUES(%d, %d, 2);"
			"SELECT name, title, quantity FROM sales WHERE customer = %d"
			" ORDER BY id DESC LIMIT 3; COMMIT",
			i * 7, i * 2, i * 7);

		error = sqlite3_exec(database, text, add_row, checksum, NULL);
		sqlite3_free(text);
	}
	return error;
}

int main(int argc, char **argv)
{
	unsigned checksum = 0;

	if (argc != 2)
		return 2;
	for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
		sqlite3 *database;

		if (sqlite3_open(":memory:", &database) ||
		    sqlite3_exec(database, WORKLOAD, add_row, &checksum, NULL) ||
		    insert_orders(database, &checksum)) {
			fprintf(stderr, "sqlite: %s\n", sqlite3_errmsg(database));
			return 1;
		}
		sqlite3_close(database);
	}
	printf("checksum %u\n", checksum);
	return 0;
}
