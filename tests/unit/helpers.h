/* Drives the profiler through its public interface, as a kernel and its users do. */
#ifndef HELPERS_H
#define HELPERS_H

#include <kprof/kprof.h>

#include "reader.h"
#include "unit.h"

/* These abort on failure. */
void run_kpctl_commands(const char *commands);
struct kprof_file *open_file(const char *name, unsigned access);
void write_file(const char *name, const char *text);
struct bytes read_to_end(struct kprof_file *file);
struct bytes read_file(const char *name);
/* Valid until the next call. */
const char *read_file_text(const char *name);
uint64_t read_kpstat_value(const char *name);
struct dump read_dump(const char *name);

/* The write must fail. Returns the error's text. */
const char *expect_write_error(const char *name, const char *text);

/* Builds a frame pointer chain of `frames` in `stack`, which needs two words per frame. */
struct kprof_context build_chain_context(uintptr_t *stack, const uint64_t *frames, size_t depth);

/* Generates a callchain from `serial`, which its pc encodes. Returns the depth. */
size_t generate_serial_callchain(uint64_t serial, uint64_t *frames);
void record_serial_sample(uint64_t serial);
/* Validates a sample of record_serial_sample(), and returns its serial. */
uint64_t get_sample_serial(const struct sample *sample);

#endif
