/*
 * A segment tree that finds the mapping at an address, at any time of a process image, in
 * polylogarithmic time.
 *
 * The mapping boundaries divide the address space into slices, the leaves of a binary tree. Each
 * mapping is listed in the few nodes that together cover its slices. The mappings of an address are
 * those listed on the path from its leaf to the root, and each node's list is sorted by time.
 */
#include "sideband.h"

#include <stdlib.h>

struct k2p_mapping_tree {
	K2P_ARRAY(u64) edges;
	size_t slices;	     /* node `slices + i` is the slice that begins at edge i */
	u32 *list_offsets;   /* a node's list is [list_offsets[node], list_offsets[node + 1]) */
	u32 *record_indices; /* indices into the records of the process image */
};

static int compare_edges(const void *left, const void *right)
{
	return k2p_compare_u64(*(const u64 *)left, *(const u64 *)right);
}

static void find_edges(struct k2p_env *env, struct k2p_mapping_tree *tree,
		       const struct k2p_process_image *image)
{
	*K2P_ARRAY_PUSH(env, tree->edges) = 0;
	*K2P_ARRAY_PUSH(env, tree->edges) = K2P_U64_MAX;
	for (const struct k2p_sideband *record = image->records;
	     record < image->records + image->count; record++) {
		if (record->kind != K2P_SIDEBAND_MAPPING)
			continue;
		*K2P_ARRAY_PUSH(env, tree->edges) = record->start;
		*K2P_ARRAY_PUSH(env, tree->edges) = record->start + record->size;
	}
	u64 *edges = tree->edges.items;

	qsort(edges, tree->edges.count, sizeof(*edges), compare_edges);
	for (size_t i = 1; i < tree->edges.count; i++)
		if (edges[i] != edges[tree->slices])
			edges[++tree->slices] = edges[i];
}

/* Returns the index of the last edge at or below `address`. */
static size_t find_edge_index(const struct k2p_mapping_tree *tree, u64 address)
{
	return k2p_find_upper_bound(tree->edges.items, tree->slices + 1, sizeof(u64), address) - 1;
}

/* The first pass only counts. The second fills each list from its end. */
static void add_to_node(struct k2p_mapping_tree *tree, size_t node, u32 index)
{
	if (tree->record_indices)
		tree->record_indices[--tree->list_offsets[node]] = index;
	else
		tree->list_offsets[node]++;
}

static void insert_mappings(struct k2p_mapping_tree *tree, const struct k2p_process_image *image)
{
	for (u32 index = image->count; index--;) {
		const struct k2p_sideband *record = &image->records[index];

		if (record->kind != K2P_SIDEBAND_MAPPING)
			continue;
		size_t left = tree->slices + find_edge_index(tree, record->start);
		size_t right = tree->slices + find_edge_index(tree, record->start + record->size);

		for (; left < right; left /= 2, right /= 2) {
			if (left % 2)
				add_to_node(tree, left++, index);
			if (right % 2)
				add_to_node(tree, --right, index);
		}
	}
}

struct k2p_mapping_tree *k2p_build_mapping_tree(struct k2p_env *env,
						const struct k2p_process_image *image)
{
	struct k2p_mapping_tree *tree = k2p_alloc_memory(env, sizeof(*tree));

	find_edges(env, tree, image);
	size_t nodes = 2 * tree->slices;

	tree->list_offsets = k2p_alloc_array(env, nodes + 1, sizeof(u32));
	insert_mappings(tree, image);
	for (size_t node = 1; node <= nodes; node++)
		tree->list_offsets[node] += tree->list_offsets[node - 1];
	tree->record_indices = k2p_alloc_array(env, tree->list_offsets[nodes], sizeof(u32));
	insert_mappings(tree, image);
	return tree;
}

/* Returns one more than the node's greatest index below `count`, or 0. */
static u32 find_newest_mapping_in_node(const struct k2p_mapping_tree *tree, size_t node, u32 count)
{
	u32 low = tree->list_offsets[node], high = tree->list_offsets[node + 1];

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (tree->record_indices[middle] < count)
			low = middle + 1;
		else
			high = middle;
	}
	return low > tree->list_offsets[node] ? tree->record_indices[low - 1] + 1 : 0;
}

struct k2p_sideband *k2p_find_mapping(const struct k2p_process_image *image, u32 count, u64 address,
				      struct k2p_interval *slice)
{
	const struct k2p_mapping_tree *tree = image->mapping_tree;
	size_t leaf = k2p_min(find_edge_index(tree, address), tree->slices - 1);
	u32 newest = 0;

	*slice = (struct k2p_interval){tree->edges.items[leaf], tree->edges.items[leaf + 1]};
	for (size_t node = tree->slices + leaf; node; node /= 2)
		newest = k2p_max(newest, find_newest_mapping_in_node(tree, node, count));
	return newest ? &image->records[newest - 1] : NULL;
}
