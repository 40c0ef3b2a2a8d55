/*
 * Dynamic arrays and a hash table. Both are empty when zeroed. Array elements move when the array
 * grows; hash table values never move.
 */
#include "base.h"

void *k2p_extend_array(struct k2p_env *env, void *items, size_t *count, size_t *capacity,
		       size_t added_count, size_t size)
{
	if (!items || added_count > *capacity - *count) {
		u64 new_capacity = k2p_add_saturating(added_count, (u64)*count + *count / 2 + 1);
		u64 bytes = k2p_multiply_saturating(new_capacity, size);

		items = k2p_resize_memory(env, items, k2p_min(bytes, SIZE_MAX));
		*capacity = new_capacity;
	}
	memset((char *)items + *count * size, 0, added_count * size);
	*count += added_count;
	return items;
}

void k2p_append_bytes(struct k2p_env *env, k2p_bytes *bytes, const void *data, size_t size)
{
	if (size)
		memcpy(K2P_ARRAY_EXTEND(env, *bytes, size), data, size);
}

static u32 hash_bytes(const u8 *key, size_t size)
{
	const u64 multiplier = 0x9e3779b97f4a7c15;
	u64 hash = size;

	for (; size >= 8; size -= 8, key += 8) {
		hash = (hash ^ k2p_read_le64(key)) * multiplier;
		hash ^= hash >> 29;
	}
	while (size--)
		hash = (hash ^ *key++) * multiplier;
	return hash * multiplier >> 32;
}

static void insert_entry(struct k2p_table *table, struct k2p_entry *entry)
{
	entry->next = table->buckets[entry->hash & table->mask];
	table->buckets[entry->hash & table->mask] = entry;
}

static void grow_buckets(struct k2p_env *env, struct k2p_table *table)
{
	k2p_free_memory(table->buckets);
	table->mask = table->mask * 2 | 15;
	table->buckets = k2p_alloc_array(env, table->mask + 1, sizeof(struct k2p_entry *));
	for (size_t i = 0; i < table->entries.count; i++)
		insert_entry(table, table->entries.items[i]);
}

static void *find_value(const struct k2p_table *table, const void *key, size_t key_size, u32 hash)
{
	for (struct k2p_entry *entry = table->buckets[hash & table->mask]; entry;
	     entry = entry->next)
		if (entry->hash == hash && entry->key_size == key_size &&
		    !memcmp(entry->key, key, key_size))
			return entry->value;
	return NULL;
}

void *k2p_table_find(const struct k2p_table *table, const void *key, size_t key_size)
{
	return table->buckets ? find_value(table, key, key_size, hash_bytes(key, key_size)) : NULL;
}

void *k2p_table_get(struct k2p_env *env, struct k2p_table *table, const void *key, size_t key_size,
		    size_t value_size)
{
	u32 hash = hash_bytes(key, key_size);

	if (table->entries.count >= table->mask)
		grow_buckets(env, table);
	void *existing = find_value(table, key, key_size, hash);

	if (existing)
		return existing;
	size_t key_offset = (value_size + 7) & ~(size_t)7;
	size_t size = sizeof(struct k2p_entry) + key_offset + key_size + 1;
	struct k2p_entry *entry = k2p_alloc_memory(env, size);

	entry->key = memcpy((char *)entry->value + key_offset, key, key_size);
	entry->key_size = key_size;
	entry->hash = hash;
	table->bytes += size;
	*K2P_ARRAY_PUSH(env, table->entries) = entry;
	insert_entry(table, entry);
	return entry->value;
}

void k2p_table_clear(struct k2p_table *table)
{
	for (size_t i = 0; i < table->entries.count; i++)
		k2p_free_memory(table->entries.items[i]);
	k2p_free_memory(table->entries.items);
	k2p_free_memory(table->buckets);
	*table = (struct k2p_table){0};
}
