/*
 * Built twice, with NAME as `first` and as `second`, so that two programs differ only in one
 * symbol. Built with NAME as its entry point, it is a plugin for the mode `map`.
 */
#include <elf.h>

#include "work.h"

#ifndef NAME
#define NAME unnamed
#endif

KEEP void NAME(unsigned long ms)
{
	spin_instructions(ms * MS);
}

static void run_spin(unsigned long ms)
{
	NAME(ms);
}

static void run_then_exec(unsigned long ms)
{
	NAME(ms);
	execv("/bin/second", (char *[]){"second", "spin", "10", NULL});
	exit(1);
}

KEEP void call_mapped_plugin(const char *path, unsigned long ms)
{
	char *address = (char *)0x200000000;
	int file = open(path, O_RDONLY);

	CHECK(mmap(address, 16 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) ==
	      address);
	close(file);
	((void (*)(unsigned long))(address + ((Elf64_Ehdr *)address)->e_entry))(ms);
}

static void run_map(unsigned long ms)
{
	call_mapped_plugin("/bin/plugin_a", ms);
	call_mapped_plugin("/bin/plugin_b", ms);
	call_mapped_plugin("/bin/plugin_a", ms);
}

MAIN(MODE(spin), MODE(then_exec), MODE(map))
