/* kill [-SIGNAL] PID... Every signal but 0 terminates the process, unless it catches SIGINT. */
#include <os.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns -1 unless `text` is 1 to 9 decimal digits. */
static int parse_number(const char *text)
{
	size_t digits = strspn(text, "0123456789");

	return digits && digits < 10 && !text[digits] ? atoi(text) : -1;
}

static int parse_signal(const char *name)
{
	static const char *const names[] = {
		[SIGHUP] = "HUP", [SIGINT] = "INT", [SIGKILL] = "KILL", [SIGTERM] = "TERM"};

	for (int signal = 0; signal <= SIGTERM; signal++)
		if (names[signal] && !strcmp(name, names[signal]))
			return signal;
	return parse_number(name);
}

static int print_usage(void)
{
	fputs("usage: kill [-NUMBER|-HUP|-INT|-KILL|-TERM] PID...\n", stderr);
	return 2;
}

int main(int argc, char **argv)
{
	int first = argc > 1 && argv[1][0] == '-' ? 2 : 1, status = 0;
	int signal = first == 2 ? parse_signal(argv[1] + 1) : SIGTERM;

	if (signal < 0 || first >= argc)
		return print_usage();
	for (int i = first; i < argc; i++) {
		if (parse_number(argv[i]) < 0)
			return print_usage();
		if (kill(parse_number(argv[i]), signal))
			status = complain(argv[i]);
	}
	return status;
}
