/* Recognizes the code that linkers and compilers put between a call and its target. */
#include "code.h"

#include "../base/checked.h"

static bool has_prefix(const char *name, const char *prefix)
{
	return !strncmp(name, prefix, strlen(prefix));
}

const char *k2p_find_thunk_target_name(const char *name, size_t *length)
{
	static const char *const suffixes[] = {"_veneer", "_from_thumb", "_from_arm"};
	static const char infix[] = "Thunk_";

	if (!has_prefix(name, "__"))
		return NULL;
	name += 2;
	const char *kind_end = strstr(name, infix);
	size_t size = strlen(name);

	/* lld: __AArch64ADRPThunk_NAME */
	if (kind_end && !memchr(name, '_', kind_end - name)) {
		*length = strlen(kind_end) - strlen(infix);
		return kind_end + strlen(infix);
	}
	/* ld: __NAME_veneer */
	for (size_t i = 0; i < K2P_ARRAY_SIZE(suffixes); i++) {
		*length = size - strlen(suffixes[i]);
		if (*length < size && !strcmp(name + *length, suffixes[i]))
			return name;
	}
	return NULL;
}

static const char *get_function_name(const struct k2p_function *function)
{
	const struct k2p_symbol *symbol = k2p_find_symbol(function->code->elf, function->start);

	return symbol ? symbol->name : "";
}

/* Armv8-M's secure gateway veneer has the name of its target. */
static bool is_secure_gateway(const struct k2p_function *function)
{
	const struct k2p_region *region = k2p_lookup_region(function->code, function->start);

	return function->code->machine.arch == KPROF_ARCH_ARM && region &&
	       k2p_is_in_bounds(function->start - region->start, 4, region->size) &&
	       k2p_read_le32(region->bytes + (function->start - region->start)) ==
		       K2P_SECURE_GATEWAY;
}

bool k2p_is_thunk(const struct k2p_function *function)
{
	const char *name = get_function_name(function);
	size_t length;

	return function->is_plt || k2p_find_thunk_target_name(name, &length) ||
	       has_prefix(name, "_ZTh") || has_prefix(name, "_ZTv") || has_prefix(name, "_ZTc") ||
	       is_secure_gateway(function);
}

struct k2p_function *k2p_find_thunk_target(const struct k2p_function *thunk)
{
	const k2p_symbols *symbols = &thunk->code->elf->symbols;
	const struct k2p_symbol *target = NULL;
	size_t length;
	const char *name = k2p_find_thunk_target_name(get_function_name(thunk), &length);

	for (size_t i = 0; name && i < symbols->count; i++) {
		const struct k2p_symbol *symbol = &symbols->items[i];

		if (strncmp(symbol->name, name, length) != 0 || symbol->name[length])
			continue;
		if (target)
			return NULL;
		target = symbol;
	}
	return target ? k2p_find_function(thunk->code, target->start) : NULL;
}

bool k2p_is_erratum_patch(const char *name)
{
	return has_prefix(name, "__CortexA") || has_prefix(name, "e843419@") ||
	       has_prefix(name, "__erratum_") || has_prefix(name, "__vfp11_veneer_") ||
	       has_prefix(name, "__stm32l4xx_veneer_");
}
