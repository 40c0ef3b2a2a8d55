/* What a compiler may call in a kernel with no library. */
#include <stddef.h>

void *memset(void *to, int byte, size_t size)
{
	for (volatile char *at = to; size--;)
		*at++ = (char)byte;
	return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile char *)to)[i] = ((const char *)from)[i];
	return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
	const volatile unsigned char *left = a, *right = b;

	for (; size; size--, left++, right++)
		if (*left != *right)
			return *left - *right;
	return 0;
}

#ifdef __ARM_EABI__
/* For this kernel's own initialisers. */
void __aeabi_memclr4(void *to, size_t size)
{
	memset(to, 0, size);
}
void __aeabi_memclr8(void *to, size_t size) __attribute__((alias("__aeabi_memclr4")));
#endif
