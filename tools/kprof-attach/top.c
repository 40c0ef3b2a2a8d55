/* Aggregates samples by function, and displays the histogram: see top.h. */
#include "top.h"

#include "remote/connection.h"
#include "symbols/symbols.h"
#include "unwind/unwinder.h"

#define NCURSES_NOMACROS 1
#include <curses.h>
#include <stdlib.h>
#include <unistd.h>

constexpr double DECAY_FACTOR = 0.85; /* applied at each update: a half-life of two seconds */
constexpr double MIN_PERCENT = 0.005;
#define HEADING "    Self    Total  File                Function"

constexpr int PRINTED_ROWS = 20;
constexpr int SECONDS_BETWEEN_TABLES = 2;
constexpr int ROW_SIZE = 1024;
constexpr int HEADING_LINES = 3;

enum time_range {
	RECENT,
	WHOLE_RUN,
	TIME_RANGE_COUNT,
};

struct function {
	const char *name, *file;
	bool user;
	double self[TIME_RANGE_COUNT], total[TIME_RANGE_COUNT];
	u64 last_sample; /* makes a recursive function count once per stack */
};

/* Weights of different events cannot be summed, so each event has its own histogram. */
struct histogram {
	const char *event;
	u64 samples;
	double weight[TIME_RANGE_COUNT];
	struct k2p_table functions;
};

struct row {
	double self, total;
	const struct function *function;
};

struct top {
	struct k2p_incremental_profile *profile;
	const char *kernel_path;
	struct k2p_unwinder *unwinder;
	struct k2p_callchain chain;
	struct k2p_env *env;
	struct k2p_table histograms;
	size_t shown_histogram;
	enum time_range shown_range;
	bool by_total, needs_screen;
	SCREEN *screen;
	char status[256];
	u64 last_printed;
	K2P_ARRAY(struct row) rows;
};

static struct function *get_function_entry(struct top *top, struct histogram *histogram,
					   const struct k2p_sample *sample,
					   const struct k2p_frame *frame)
{
	const struct k2p_dso_table *dso_table = k2p_get_dso_table(top->profile);
	struct k2p_location location = k2p_locate_frame(dso_table, sample, frame);

	k2p_symbolize_location(&location);
	const char *file = location.object == dso_table->kernel ? k2p_get_basename(top->kernel_path)
			   : location.object ? k2p_get_basename(location.object->path)
			   : frame->user     ? sample->task->process
					     : "[unknown]";
	const u64 key[] = {(uintptr_t)location.symbol, (uintptr_t)file, frame->user};
	struct function *function =
		k2p_table_get(top->env, &histogram->functions, key, sizeof(key), sizeof(*function));

	if (!function->name)
		*function = (struct function){.name = location.name,
					      .file = k2p_replace_unprintable(top->env, file),
					      .user = frame->user};
	return function;
}

static void count_sample(void *context, const struct k2p_sample *sample)
{
	struct top *top = context;
	const char *event = sample->event->name ? sample->event->name : "an unnamed event";
	struct histogram *histogram =
		k2p_table_get(top->env, &top->histograms, event, strlen(event), sizeof(*histogram));
	const double weight = (double)sample->weight;
	bool is_leaf = true;

	top->unwinder->unwind_sample(top->unwinder, sample, &top->chain);
	histogram->event = event;
	histogram->samples++;
	for (unsigned time_range = 0; time_range < TIME_RANGE_COUNT; time_range++)
		histogram->weight[time_range] += weight;
	for (struct k2p_frame frame = {0}; k2p_read_next_frame(&top->chain, &frame);
	     is_leaf = false) {
		if (frame.marker != K2P_NO_MARKER)
			continue;
		struct function *function = get_function_entry(top, histogram, sample, &frame);

		for (unsigned time_range = 0;
		     time_range < TIME_RANGE_COUNT && function->last_sample != histogram->samples;
		     time_range++) {
			function->self[time_range] += is_leaf ? weight : 0;
			function->total[time_range] += weight;
		}
		function->last_sample = histogram->samples;
	}
}

static struct histogram *get_histogram(const struct top *top, size_t index)
{
	return (struct histogram *)top->histograms.entries.items[index]->value;
}

static struct function *get_function(const struct histogram *histogram, size_t index)
{
	return (struct function *)histogram->functions.entries.items[index]->value;
}

static void decay_weights(struct histogram *histogram)
{
	histogram->weight[RECENT] *= DECAY_FACTOR;
	for (size_t i = 0; i < histogram->functions.entries.count; i++) {
		get_function(histogram, i)->self[RECENT] *= DECAY_FACTOR;
		get_function(histogram, i)->total[RECENT] *= DECAY_FACTOR;
	}
}

static int compare_rows(const void *left, const void *right, void *by_total)
{
	const struct row *a = left, *b = right;

	if (a->total != b->total && (*(bool *)by_total || a->self == b->self))
		return a->total < b->total ? 1 : -1;
	if (a->self != b->self)
		return a->self < b->self ? 1 : -1;
	return strcmp(a->function->name, b->function->name);
}

static void make_rows(struct top *top, const struct histogram *histogram,
		      enum time_range time_range)
{
	top->rows.count = 0;
	for (size_t i = 0; i < histogram->functions.entries.count; i++) {
		const struct function *function = get_function(histogram, i);
		struct row row = {100 * function->self[time_range] / histogram->weight[time_range],
				  100 * function->total[time_range] / histogram->weight[time_range],
				  function};

		if (row.total >= MIN_PERCENT)
			*K2P_ARRAY_PUSH(top->env, top->rows) = row;
	}
	if (top->rows.count)
		qsort_r(top->rows.items, top->rows.count, sizeof(struct row), compare_rows,
			&top->by_total);
}

static void format_row(char text[ROW_SIZE], const struct row *row)
{
	snprintf(text, ROW_SIZE, "%7.2f%% %7.2f%%  %-18.18s  [%c] %s", row->self, row->total,
		 row->function->file, row->function->user ? '.' : 'k', row->function->name);
}

static void format_title(char text[ROW_SIZE], const struct histogram *histogram,
			 enum time_range time_range)
{
	snprintf(text, ROW_SIZE, "%llu sample%s of %s; shares are of %s", histogram->samples,
		 k2p_get_plural_suffix(histogram->samples), histogram->event,
		 time_range == RECENT ? "the last seconds" : "the whole run");
}

static void print_tables(struct top *top, enum time_range time_range)
{
	char text[ROW_SIZE];

	for (size_t i = 0; i < top->histograms.entries.count; i++) {
		format_title(text, get_histogram(top, i), time_range);
		printf("%s\n" HEADING "\n", text);
		make_rows(top, get_histogram(top, i), time_range);
		for (size_t row = 0; row < k2p_min(top->rows.count, PRINTED_ROWS); row++) {
			format_row(text, &top->rows.items[row]);
			puts(text);
		}
		putchar('\n');
	}
	if (fflush(stdout))
		k2p_raise_error(top->env, "cannot write to standard output");
}

/* Long text wraps into the next line, which is then redrawn or cleared. */
static void draw_line(int line, const char *text, attr_t attributes)
{
	move(line, 0);
	clrtobot();
	addnstr(text, COLS);
	mvchgat(line, 0, -1, attributes, 0, nullptr);
}

static void draw_screen(struct top *top)
{
	char text[ROW_SIZE] = "no sample yet";

	top->rows.count = 0;
	if (top->histograms.entries.count) {
		format_title(text, get_histogram(top, top->shown_histogram), top->shown_range);
		make_rows(top, get_histogram(top, top->shown_histogram), top->shown_range);
	}
	draw_line(0, top->status, A_BOLD);
	draw_line(1, text, A_NORMAL);
	draw_line(2, HEADING, A_REVERSE);
	for (int row = 0; row < (int)top->rows.count && HEADING_LINES + row < LINES - 1; row++) {
		format_row(text, &top->rows.items[row]);
		draw_line(HEADING_LINES + row, text, A_NORMAL);
	}
	snprintf(text, sizeof(text), "q quit   s sort by %s   w %s%s",
		 top->by_total ? "self" : "total",
		 top->shown_range == RECENT ? "whole run" : "last seconds",
		 top->histograms.entries.count > 1 ? "   e next event" : "");
	draw_line(LINES - 1, text, A_REVERSE);
	refresh();
}

static void open_screen(struct top *top)
{
	top->needs_screen = false;
	top->screen = newterm(nullptr, stdout, stdin);
	/* A terminal without cursor addressing gets plain tables, like a pipe. */
	if (top->screen && !tigetstr("cup"))
		top_close_screen(top);
	if (!top->screen)
		return;
	cbreak();
	noecho();
	nodelay(stdscr, true);
	curs_set(0);
}

void top_close_screen(struct top *top)
{
	if (!top->screen)
		return;
	endwin();
	delscreen(top->screen);
	top->screen = nullptr;
}

struct top *top_create(struct k2p_env *env, struct k2p_incremental_profile *profile,
		       const char *kernel_path)
{
	struct top *top = k2p_alloc_memory(env, sizeof(*top));

	top->profile = profile;
	top->kernel_path = kernel_path;
	top->unwinder = &k2p_create_unwinder(env)->unwinder;
	top->env = env;
	top->needs_screen = isatty(STDOUT_FILENO);
	top->last_printed = get_monotonic_ns();
	return top;
}

void top_add_samples(struct top *top, const struct k2p_block_buffer *blocks, const char *status)
{
	for (size_t i = 0; blocks->samples && i < top->histograms.entries.count; i++)
		decay_weights(get_histogram(top, i));
	k2p_for_each_sample(top->profile, blocks, count_sample, top);
	if (!status)
		return;
	snprintf(top->status, sizeof(top->status), "%s", status);
	if (top->needs_screen)
		open_screen(top);
	if (top->screen) {
		draw_screen(top);
	} else if (get_monotonic_ns() - top->last_printed >=
		   SECONDS_BETWEEN_TABLES * K2P_NS_PER_SECOND) {
		top->last_printed = get_monotonic_ns();
		print_tables(top, RECENT);
	}
}

bool top_read_keys(struct top *top)
{
	for (int key; top->screen && isatty(STDIN_FILENO) && (key = getch()) != ERR;
	     draw_screen(top)) {
		if (key == 'q' || key == 'Q')
			return false;
		if (key == 's')
			top->by_total = !top->by_total;
		else if (key == 'w')
			top->shown_range = top->shown_range == RECENT ? WHOLE_RUN : RECENT;
		else if (key == 'e' && top->histograms.entries.count)
			top->shown_histogram =
				(top->shown_histogram + 1) % top->histograms.entries.count;
	}
	return true;
}

void top_print_totals(struct top *top)
{
	print_tables(top, WHOLE_RUN);
}
