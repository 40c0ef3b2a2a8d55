/*
 * Executes writes to kpctl as transactions. The first pass validates the commands against a copy of
 * the state, so that an error in any of them changes nothing. The second pass commits them.
 */
#include "../../lib/bytes.h"
#include "../core/lock.h"
#include "../core/state.h"
#include "../dump/poll.h"
#include "../session/session.h"
#include "commands.h"

struct kpctl_transaction {
	struct kprof_settings settings;
	struct kprof_controller *controller;
	bool running, cleared; /* the state after the commands so far */
	bool commit;
};

static void load_transaction_state(struct kpctl_transaction *transaction)
{
	kprof_memcpy(&transaction->settings, &kprof_settings, sizeof transaction->settings);
	transaction->running = kprof_session.running;
}

static int start_session(struct kpctl_transaction *transaction, bool imply_timers, bool owned,
			 struct kprof_error *error)
{
	bool is_owner = owned ||
			(transaction->controller && kprof_session_owner == transaction->controller);
	const void *owner = is_owner ? transaction->controller : NULL;
	bool was_running = transaction->running;
	struct kprof_settings saved_settings;

	transaction->running = true;
	if (!transaction->commit)
		return was_running ? KPROF_OK
				   : kprof_session_check_start(&transaction->settings, owner,
							       transaction->cleared, error);
	kprof_memcpy(&saved_settings, &kprof_settings, sizeof saved_settings);
	kprof_session_configure(&transaction->settings);

	/* It can still fail, if a selected process has exited since validation. */
	int status = kprof_session_start(imply_timers, owner, error);

	if (status < 0)
		kprof_session_configure(&saved_settings);
	load_transaction_state(transaction);
	return status;
}

static int run_start_command(struct kpctl_transaction *transaction, struct kprof_token arguments,
			     struct kprof_error *error)
{
	enum {
		COLLECT,
		ALL,
		OWNED
	};
	bool has_option[3] = {false, false, false};

	for (struct kprof_token token; (token = kprof_read_token(&arguments)).length;) {
		int choice = kprof_parse_choice(token, "start", "collect|all|owned", error);

		if (choice < 0)
			return choice;
		has_option[choice] = true;
	}
	if (has_option[COLLECT] && has_option[ALL])
		return kprof_set_error(error, KPROF_INVALID,
				       "start accepts `collect` or `all`, not both");
	if (has_option[OWNED] && !transaction->controller)
		return kprof_set_error(error, KPROF_INVALID,
				       "`start owned` requires an open kpctl file");
	if (has_option[OWNED] && transaction->running &&
	    kprof_session_owner != transaction->controller)
		return kprof_set_error(error, KPROF_BUSY,
				       "cannot `start owned`: another session is running");
	if (has_option[ALL])
		kprof_select_all_timers(&transaction->settings, true);
	return start_session(transaction, !has_option[COLLECT], has_option[OWNED], error);
}

static int dump_to_console(struct kprof_error *error)
{
	kprof_unlock();

	int status = kprof_dump_console(SIZE_MAX, error);

	kprof_lock();
	return status;
}

enum action {
	ACTION_STOP,
	ACTION_FLUSH,
	ACTION_CLEAR,
	ACTION_DUMP,
};

static int run_action(struct kpctl_transaction *transaction, enum action action,
		      struct kprof_token arguments, struct kprof_error *error)
{
	if ((action == ACTION_DUMP &&
	     kprof_parse_choice(kprof_read_token(&arguments), "dump", "console", error) < 0) ||
	    kprof_parse_end(arguments, error) < 0)
		return KPROF_INVALID;
	if (KPROF_IS_ENABLED(FILES) && action == ACTION_CLEAR &&
	    kprof_session_check_owner(transaction->controller, error) < 0)
		return KPROF_BUSY;
	if (action == ACTION_STOP)
		transaction->running = false;
	transaction->cleared |= action == ACTION_CLEAR;
	if (!transaction->commit)
		return KPROF_OK;

	int status = KPROF_OK;

	kprof_session_configure(&transaction->settings);
	if (action == ACTION_STOP)
		kprof_session_stop();
	else if (action == ACTION_FLUSH)
		kprof_update_queue(true);
	else if (action == ACTION_CLEAR)
		kprof_session_clear();
	else
		status = dump_to_console(error);
	load_transaction_state(transaction);
	return status;
}

static int run_command(struct kpctl_transaction *transaction, struct kprof_token command,
		       struct kprof_error *error)
{
	struct kprof_token arguments = command, name = kprof_read_token(&arguments);
	int action = kprof_parse_choice(name, "", "stop|flush|clear|dump", NULL);

	if (action >= 0)
		return run_action(transaction, action, arguments, error);
	if (kprof_token_equals(name, "start"))
		return run_start_command(transaction, arguments, error);

	int status =
		kprof_parse_setting(&transaction->settings, transaction->running, command, error);

	if (status != KPROF_NOT_FOUND)
		return status;
	return kprof_set_error(
		error, KPROF_INVALID,
		"unknown command '%.*s'; usage: start, stop, flush, clear, dump, timer, "
		"depth, jitter, seed, mode, offcpu, pid, tid, scope, unwind, stack, "
		"reserve, minwait, prof_qlimit, prof_cpubufsz",
		KPROF_FORMAT_TOKEN(name));
}

static int run_transaction(struct kpctl_transaction *transaction, struct kprof_token text,
			   struct kprof_error *error)
{
	struct kprof_token command;
	int status;

	load_transaction_state(transaction);
	while ((status = kprof_read_command(&text, &command, error)) > 0)
		if ((status = run_command(transaction, command, error)) < 0)
			break;
	return status;
}

int kprof_write_kpctl(struct kprof_controller *controller, const char *text, size_t length,
		      struct kprof_error *error)
{
	struct kpctl_transaction transaction = {.controller = controller};
	struct kprof_token commands = {text, length};
	int status = kprof_require_initialization(error);

	if (status < 0 || (status = run_transaction(&transaction, commands, error)) < 0)
		return status;
	if (kprof_session.running && transaction.running &&
	    (status = kprof_session_check_settings(&transaction.settings, error)) < 0)
		return status;
	if (controller && !controller->has_written) {
		kprof_memcpy(&controller->saved_settings, &kprof_settings,
			     sizeof controller->saved_settings);
		controller->has_written = true;
		controller->saved_settings.timers_implied = false;
	}
	transaction.commit = true;
	status = run_transaction(&transaction, commands, error);
	if (status == KPROF_OK)
		kprof_session_configure(&transaction.settings);
	return status;
}

void kprof_controller_close(struct kprof_controller *controller)
{
	if (KPROF_IS_ENABLED(FILES) && kprof_session_owner == controller) {
		kprof_session_release_owner();
		kprof_session_configure(&controller->saved_settings);
	}
}

int kprof_command(const char *text, size_t length, struct kprof_error *error)
{
	if (length > KPROF_WRITE_MAX)
		return kprof_set_error(error, KPROF_INVALID,
				       "commands too long: %zu bytes, and the limit is %d", length,
				       KPROF_WRITE_MAX);
	kprof_lock();

	int status = kprof_write_kpctl(NULL, text, length, error);

	kprof_unlock();
	return status;
}

static size_t read_formatted_text(void (*format_text)(struct kprof_text *), char *buffer,
				  size_t size, size_t offset)
{
	struct kprof_text text = {buffer, size, 0, offset, false, NULL};

	kprof_lock();
	format_text(&text);
	kprof_unlock();
	return text.length;
}

size_t kprof_read_settings(char *buffer, size_t size, size_t offset)
{
	return read_formatted_text(kprof_show_settings, buffer, size, offset);
}

size_t kprof_read_stats(char *buffer, size_t size, size_t offset)
{
	return read_formatted_text(kprof_show_stats, buffer, size, offset);
}

uint32_t kprof_get_session_count(void)
{
	kprof_lock();

	uint32_t count = kprof_session.number;

	kprof_unlock();
	return count;
}
