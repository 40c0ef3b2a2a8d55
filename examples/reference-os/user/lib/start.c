/* The C runtime's start-up, from _start to main(). */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))

typedef void init_function(void);

extern HIDDEN const Elf64_Ehdr __ehdr_start;
extern HIDDEN init_function *const __init_array_start[], *const __init_array_end[];
extern HIDDEN init_function *const __fini_array_start[], *const __fini_array_end[];
extern char **environ;
extern const char *program_name;

int main(int argc, char **argv, char **environment);

/* A static program has only relative relocations. Pointers in data are invalid until this runs. */
static void apply_relocations(void)
{
	char *base = (char *)&__ehdr_start;
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + __ehdr_start.e_phoff);
	const Elf64_Rela *relocations = NULL;
	const Elf64_Dyn *entry = NULL;
	size_t size = 0;

	for (int i = 0; i < __ehdr_start.e_phnum; i++)
		if (segments[i].p_type == PT_DYNAMIC)
			entry = (const Elf64_Dyn *)(base + segments[i].p_vaddr);
	for (; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_RELA)
			relocations = (const Elf64_Rela *)(base + entry->d_un.d_ptr);
		else if (entry->d_tag == DT_RELASZ)
			size = entry->d_un.d_val;
	}
	for (size_t i = 0; relocations && i < size / sizeof(*relocations); i++)
		if (relocations[i].r_info)
			*(char **)(base + relocations[i].r_offset) = base + relocations[i].r_addend;
	__asm__ volatile("" ::: "memory");
}

static void run_destructors(void)
{
	for (size_t remaining = (uintptr_t)__fini_array_end - (uintptr_t)__fini_array_start;
	     remaining; remaining -= sizeof(init_function *))
		__fini_array_start[remaining / sizeof(init_function *) - 1]();
}

/* `strings` holds the arguments and then the environment, each terminated by NUL. */
void start_program(char *strings, size_t size, size_t argc)
{
	size_t count = 0, filled = 0;

	apply_relocations();
	for (size_t i = 0; i < size; i++)
		count += !strings[i];

	char *vector[count + 2];

	memset(vector, 0, sizeof(vector));
	for (size_t i = 0; i < count; i++, strings += strlen(strings) + 1) {
		filled += i == argc;
		vector[filled++] = strings;
	}
	environ = &vector[argc + 1];
	program_name = argc ? vector[0] : "";
	atexit(run_destructors);
	for (init_function *const *next = __init_array_start;
	     (uintptr_t)next < (uintptr_t)__init_array_end; next++)
		(*next)();
	exit(main((int)argc, vector, environ));
}
