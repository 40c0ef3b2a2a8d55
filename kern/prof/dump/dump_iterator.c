/* Visits the blocks of a dump in order: see dump_iterator.h. */
#include "dump_iterator.h"

#include "../buffer/queue.h"
#include "../core/state.h"
#include "metadata.h"
#include "sideband.h"

static void visit_header_and_sideband(struct kprof_dump_visitor *visitor)
{
	kprof_write_header(&visitor->writer);
	kprof_writer_close(&visitor->writer);
	kprof_sideband_visit_pages(visitor->visit_range);
}

bool kprof_visit_dump(struct kprof_dump_visitor *visitor, uint64_t now, bool halted)
{
	struct kprof_writer *writer = &visitor->writer;
	struct kprof_page *first = kprof_queue.blocks.first;
	bool running = kprof_session.running;
	/* Readers order sessions by their first appearance. */
	bool follows_others = first && kprof_convert_le32(kprof_get_page_block(first)->session) !=
					       kprof_session.id;

	if (KPROF_IS_ENABLED(COMMANDS))
		visitor->visit_queue(&kprof_queue.saved);
	if (running || first)
		kprof_write_omitted_count(writer);
	if (running && !follows_others)
		visit_header_and_sideband(visitor);
	visitor->visit_queue(&kprof_queue.blocks);
	if (running && follows_others)
		visit_header_and_sideband(visitor);
	if (running) {
		kprof_visit_rings(visitor->visit_range, halted);
		kprof_write_trailer(writer, now);
	}
	return kprof_writer_close(writer);
}
