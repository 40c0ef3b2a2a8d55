/* A C program with code for a compiler to inline, clone, split and discard. It is never run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct word {
	struct word *next;
	unsigned count;
	char text[32];
};

static struct word *buckets[64];

static inline unsigned mix_hash(unsigned hash, char letter)
{
	return (hash ^ (unsigned char)letter) * 16777619;
}

static inline unsigned hash_text(const char *text)
{
	unsigned hash = 2166136261;

	while (*text)
		hash = mix_hash(hash, *text++);
	return hash;
}

__attribute__((cold, noinline)) static _Noreturn void abort_with_error(const char *reason)
{
	fprintf(stderr, "words: %s\n", reason);
	abort();
}

static struct word *find_word(const char *text, int create)
{
	struct word **link = &buckets[hash_text(text) % 64];

	while (*link && strcmp((*link)->text, text) != 0)
		link = &(*link)->next;
	if (!*link && create) {
		*link = calloc(1, sizeof(**link));
		if (!*link)
			abort_with_error("no memory");
		snprintf((*link)->text, sizeof((*link)->text), "%s", text);
	}
	return *link;
}

/* Nothing calls these two. */
unsigned sum_counts_unused(void)
{
	unsigned total = 0;

	for (int i = 0; i < 64; i++)
		for (const struct word *word = buckets[i]; word; word = word->next)
			total += word->count * hash_text(word->text);
	return total;
}

int has_word_unused(const char *text)
{
	return find_word(text, 0) != NULL;
}

static int compare_words(const void *left, const void *right)
{
	const struct word *a = *(struct word *const *)left, *b = *(struct word *const *)right;

	return a && b ? (int)(hash_text(a->text) % 7) - (int)(hash_text(b->text) % 7) : !a - !b;
}

int main(int count, char **words)
{
	for (int i = 1; i < count; i++)
		find_word(words[i], 1)->count++;
	qsort(buckets, 64, sizeof(struct word *), compare_words);
	for (int i = 0; i < 64 && buckets[i]; i++)
		printf("%s %u\n", buckets[i]->text, buckets[i]->count);
	return 0;
}
