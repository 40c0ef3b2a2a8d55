/* Fuzzes prof's -e: every accepted name must be safe to put in a kernel command. */
#include <stdlib.h>
#include <string.h>

#include "../../user/prof/event_list.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct event_list list;
	struct name_suggestions suggestions = {0};
	char *text = strndup((const char *)bytes, size);

	list.count = 0;
	if (!parse_event_list(&list, text)) {
		if (!list.count || list.events[0].is_group_member)
			abort();
		for (size_t i = 0; i < list.count; i++) {
			const struct event *event = &list.events[i];

			if (!event->name[0] || strpbrk(event->name, " \t\r\n;#,{}/") ||
			    event->modes > MODE_BOTH)
				abort();
			add_name_candidate(&suggestions, text, event->name);
		}
	}
	add_name_candidate(&suggestions, text, "instructions");
	free(text);
	return 0;
}
