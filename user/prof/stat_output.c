/* The output of prof stat. The layout, and the fields of -x, follow perf's. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "stat.h"

struct row {
	char value[32], metric[32], error[32];
	const char *unit, *metric_unit;
	double running_percent;
};

static bool has_unit(const struct event *event, const char *unit)
{
	return event->software && !strcmp(event->software->unit, unit);
}

static double get_event_count(const struct stat_results *results, const char *name, unsigned modes)
{
	for (size_t i = 0; i < results->list->count; i++)
		if (!strcasecmp(results->list->events[i].kernel_name, name) &&
		    results->list->events[i].counted_modes == modes)
			return (double)get_scaled_count(&results->values[i]);
	return 0;
}

static void add_metric(struct row *row, const struct stat_results *results, size_t index)
{
	static const struct {
		const char *event, *denominator, *unit;
		double factor;
		int decimals;
	} metrics[] = {
		{"task-clock", NULL, "CPUs utilized", 1, 3},
		{"cycles", "task-clock", "GHz", 1, 3},
		{"instructions", "cycles", "insn per cycle", 1, 2},
		{"branch-misses", "branches", "% of all branches", 100, 2},
		{"cache-misses", "cache-references", "% of all cache refs", 100, 2},
	};
	const struct event *event = &results->list->events[index];

	double task_clock_ns = get_event_count(results, "task-clock", MODE_BOTH);

	if (event->software && !has_unit(event, "nanoseconds") && task_clock_ns > 0) {
		static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
		double rate = (double)results->values[index].count * 1e9 / task_clock_ns;
		size_t scale = 0;

		for (; rate >= 1000 && scale + 1 < ARRAY_SIZE(units); scale++)
			rate /= 1000;
		snprintf(row->metric, sizeof(row->metric), "%.3f", rate);
		row->metric_unit = units[scale];
	}
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
		double denominator = metrics[i].denominator
					     ? get_event_count(results, metrics[i].denominator,
							       event->counted_modes)
					     : (double)results->elapsed;

		if (strcasecmp(event->kernel_name, metrics[i].event) != 0 || denominator <= 0)
			continue;
		snprintf(row->metric, sizeof(row->metric), "%.*f", metrics[i].decimals,
			 metrics[i].factor * (double)get_scaled_count(&results->values[index]) /
				 denominator);
		row->metric_unit = metrics[i].unit;
	}
}

static void format_count(char *text, uint64_t count, bool commas)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (commas && i && (length - i) % 3 == 0)
			*text++ = ',';
		*text++ = digits[i];
	}
	*text = 0;
}

static struct row format_row(const struct stat_results *results, size_t index)
{
	const struct event *event = &results->list->events[index];
	const struct counter_value *value = &results->values[index];
	struct row row = {.unit = is_clock_event(event) ? "msec" : "", .metric_unit = ""};

	if (event->software)
		row.unit = has_unit(event, "nanoseconds") ? "ns"
			   : has_unit(event, "bytes")	  ? "B"
							  : "";
	row.running_percent =
		value->enabled ? 100.0 * (double)value->running / (double)value->enabled : 100;
	if (!value->running) {
		snprintf(row.value, sizeof(row.value), "<not %s>",
			 event->unsupported_reason ? "supported" : "counted");
		return row;
	}
	if (is_clock_event(event))
		snprintf(row.value, sizeof(row.value), "%.2f",
			 (double)get_scaled_count(value) / 1e6);
	else
		format_count(row.value, get_scaled_count(value), !results->options->separator);
	if (results->runs > 1)
		snprintf(row.error, sizeof(row.error),
			 results->options->separator ? "%.2f%%" : "( +-%6.2f%% )",
			 value->count
				 ? 100 * results->errors[index] / (double)get_scaled_count(value)
				 : 0);
	add_metric(&row, results, index);
	return row;
}

static void print_row(FILE *stream, const struct stat_results *results, size_t index)
{
	const struct event *event = &results->list->events[index];
	const char *separator = results->options->separator;
	struct row row = format_row(results, index);
	char name[EVENT_TEXT_MAX + 3], metric[64] = "";

	snprintf(name, sizeof(name), "%s%s", event->name, get_mode_suffix(event->modes));
	if (separator) {
		fprintf(stream, "%s%s%s%s%s%s", row.value, separator, row.unit, separator, name,
			separator);
		if (results->runs > 1)
			fprintf(stream, "%s%s", row.error, separator);
		fprintf(stream, "%" PRIu64 "%s%.2f%s%s%s%s\n", results->values[index].running,
			separator, row.running_percent, separator, row.metric, separator,
			row.metric_unit);
		return;
	}
	if (row.metric[0])
		snprintf(metric, sizeof(metric), "# %8s %s", row.metric, row.metric_unit);
	fprintf(stream, "%18s %-4s ", row.value, row.unit);
	if (row.running_percent < 100)
		fprintf(stream, "%-32s %-32s %s%s(%.2f%%)\n", name, metric, row.error,
			row.error[0] ? "  " : "", row.running_percent);
	else if (row.error[0])
		fprintf(stream, "%-32s %-32s %s\n", name, metric, row.error);
	else if (metric[0])
		fprintf(stream, "%-32s %s\n", name, metric);
	else
		fprintf(stream, "%s\n", name);
}

static void print_title(FILE *stream, const struct stat_results *results)
{
	const struct options *options = results->options;

	fputs("\n Performance counter stats for ", stream);
	if (options->tasks.count)
		fprintf(stream, "process id '%d", (int)options->tasks.ids[0]);
	else if (options->cpu_list)
		fprintf(stream, "'CPU(s) %s", options->cpu_list);
	else if (options->all)
		fputs("'system wide", stream);
	else
		for (int i = 0; i < options->argument_count; i++)
			fprintf(stream, "%c%s", i ? ' ' : '\'', options->arguments[i]);
	fprintf(stream, results->runs > 1 ? "' (%u runs):\n\n" : "':\n\n", results->runs);
}

/* When every task is counted, the time outside user mode includes the idle time. */
static void print_times(FILE *stream, const struct stat_results *results)
{
	const struct options *options = results->options;
	uint64_t all = results->values[0].count;
	uint64_t user = results->values[results->list->count - 1].count;
	bool with_idle = !options->tasks.count && (options->all || options->cpu_list);

	fprintf(stream, "%18.9f seconds user\n%18.9f seconds sys%s\n\n", (double)user / 1e9,
		(double)(all > user ? all - user : 0) / 1e9, with_idle ? " and idle" : "");
}

static void print_elapsed(FILE *stream, const struct stat_results *results)
{
	const double elapsed = (double)results->elapsed;

	if (results->runs > 1)
		fprintf(stream, "\n%18.9f +- %.9f seconds time elapsed  ( +-%6.2f%% )\n\n",
			elapsed / 1e9, results->elapsed_error / 1e9,
			100 * results->elapsed_error / elapsed);
	else
		fprintf(stream, "\n%18.9f seconds time elapsed\n\n", elapsed / 1e9);
}

void print_counts(FILE *stream, const struct stat_results *results)
{
	bool is_human_readable = !results->options->separator;

	if (is_human_readable)
		print_title(stream, results);
	for (size_t i = 0; i < results->list->count - results->has_times; i++)
		print_row(stream, results, i);
	if (is_human_readable)
		print_elapsed(stream, results);
	if (is_human_readable && results->has_times)
		print_times(stream, results);
}

void print_interval_heading(FILE *stream, const struct options *options)
{
	if (!options->separator)
		fputs("#           time             counts unit events\n", stream);
}

void print_interval(FILE *stream, const struct stat_results *results, uint64_t end)
{
	const char *separator = results->options->separator;

	for (size_t i = 0; i < results->list->count - results->has_times; i++) {
		fprintf(stream, "%16.9f%s", (double)end / 1e9, separator ? separator : " ");
		print_row(stream, results, i);
	}
}
