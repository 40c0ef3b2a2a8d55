/* Compresses a web server's log at three levels, and expands it again. usage: zlib ROUNDS */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define LOG_BYTES 160000
#define MAX_LINE_LENGTH 200
#define CHUNK 16384

static unsigned char text[LOG_BYTES + MAX_LINE_LENGTH], packed[LOG_BYTES], unpacked[LOG_BYTES];

static unsigned get_random_below(unsigned limit)
{
	static unsigned seed = 1;

	seed = seed * 1103515245 + 12345;
	return (seed >> 16) % limit;
}

static void write_log(void)
{
	static const char *const directories[] = {"images", "api/v2/orders", "static/js", "blog"};
	static const char *const agents[] = {"curl/7.88", "Mozilla/5.0 (X11; Linux) Firefox/115.0",
					     "Mozilla/5.0 (Macintosh) Safari/605.1.15"};

	for (unsigned used = 0, time = 0; used < LOG_BYTES; time += get_random_below(3)) {
		unsigned client = get_random_below(250), page = get_random_below(2000),
			 size = get_random_below(30000);

		used += snprintf((char *)text + used, MAX_LINE_LENGTH,
				 "192.0.2.%u [12:%02u:%02u] \"GET /%s/%u\" %u %u \"%s\"\n", client,
				 time / 60, time % 60, directories[page % 4], page,
				 page % 17 ? 200 : 404, size, agents[client % 3]);
	}
}

/* Feeds the input a chunk at a time, as a program that reads a file does. */
static int process_stream(int (*code)(z_stream *, int), z_stream *stream, unsigned size)
{
	int status = Z_OK;

	while (status == Z_OK) {
		stream->avail_in = size < CHUNK ? size : CHUNK;
		size -= stream->avail_in;
		status = code(stream, size ? Z_NO_FLUSH : Z_FINISH);
	}
	return status == Z_STREAM_END;
}

/* Compresses and decompresses the log. Returns the compressed size, or 0 on a mismatch. */
static unsigned run_round_trip(int level)
{
	const int gzip_window = 16 + MAX_WBITS;
	z_stream deflater = {.next_in = text, .next_out = packed, .avail_out = sizeof(packed)};
	z_stream inflater = {
		.next_in = packed, .next_out = unpacked, .avail_out = sizeof(unpacked)};

	if (deflateInit2(&deflater, level, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) ||
	    !process_stream(deflate, &deflater, LOG_BYTES) || deflateEnd(&deflater) ||
	    inflateInit2(&inflater, gzip_window) ||
	    !process_stream(inflate, &inflater, deflater.total_out) || inflateEnd(&inflater) ||
	    memcmp(text, unpacked, LOG_BYTES) != 0)
		return 0;
	return deflater.total_out;
}

int main(int argc, char **argv)
{
	static const int levels[] = {Z_BEST_SPEED, Z_DEFAULT_COMPRESSION, Z_BEST_COMPRESSION};
	unsigned checksum = 0;

	if (argc != 2)
		return 2;
	for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
		write_log();
		for (size_t i = 0; i < sizeof(levels) / sizeof(*levels); i++) {
			unsigned size = run_round_trip(levels[i]);

			if (!size) {
				fprintf(stderr, "zlib: round trip mismatch at level %d\n",
					levels[i]);
				return 1;
			}
			checksum = checksum * 31 + size;
		}
	}
	printf("checksum %u\n", checksum);
	return 0;
}
