/* Demangles C++ and Rust symbols. */
#include "symbols.h"

#include <libiberty/demangle.h>
#include <stdlib.h>

/* Omits parameters, as perf does. Rust is tried first: its legacy mangling is also valid C++. */
const char *k2p_demangle_name(struct k2p_env *env, const char *name)
{
	char *demangled = rust_demangle(name, DMGL_NO_OPTS), text[K2P_MAX_TEXT + 1];

	if (!demangled)
		demangled = cplus_demangle_v3(name, DMGL_NO_OPTS);
	if (!demangled)
		return k2p_replace_unprintable(env, name);
	snprintf(text, sizeof(text), "%s", demangled);
	free(demangled);
	k2p_replace_controls(text);
	return k2p_format_string(env, "%s", text);
}

const char *k2p_get_demangled_name(struct k2p_elf *elf, struct k2p_symbol *symbol)
{
	if (!symbol->readable)
		symbol->readable = k2p_demangle_name(elf->env, symbol->name);
	return symbol->readable;
}
