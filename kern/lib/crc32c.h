/* CRC-32C, by table lookup or, with CONFIG_KPROF_CRC_INSTRUCTIONS, by CRC instructions. */
#ifndef KPROF_CRC32C_H
#define KPROF_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Call it once, before computing a checksum. */
void kprof_crc32c_init(void);

/* Extends `initial_crc`, the checksum of the preceding data, over `bytes`. */
uint32_t kprof_crc32c_update(uint32_t initial_crc, const void *bytes, size_t length);
#define kprof_compute_crc32c(bytes, length) kprof_crc32c_update(0, bytes, length)

#endif
