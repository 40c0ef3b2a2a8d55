/*
 * The dump format: a sequence of blocks, each of which decodes independently. docs/format.md is the
 * specification. Fixed-width fields are little-endian; the others are unsigned LEB128 ("varint").
 */
#ifndef KPROF_FORMAT_H
#define KPROF_FORMAT_H

#define KPROF_FORMAT_VERSION 1
#define KPROF_SPARSE_VERSION 2	      /* of a block that may hold sparse stacks */
#define KPROF_BLOCK_MAGIC 0x42504b89u /* 0x89 'K' 'P' 'B' */
#define KPROF_BLOCK_MAX 4096
#define KPROF_METADATA_CORE 0xffff

/* A block without KPROF_BLOCK_SEALED has this value in its checksum field. */
#define KPROF_UNSEALED_CHECK(session, sequence) ((session) ^ (sequence) ^ 0x6e65706fu)

/* Byte offsets in a block's header. */
enum kprof_header_offset {
	KPROF_AT_MAGIC = 0,	 /* u32 */
	KPROF_AT_CHECKSUM = 4,	 /* u32: CRC-32C from KPROF_AT_VERSION to the block's end */
	KPROF_AT_VERSION = 8,	 /* u8 */
	KPROF_AT_FLAGS = 9,	 /* u8 */
	KPROF_AT_CORE = 10,	 /* u16, or KPROF_METADATA_CORE */
	KPROF_AT_SESSION = 12,	 /* u32 */
	KPROF_AT_SEQUENCE = 16,	 /* u32: index of this block on its CPU */
	KPROF_AT_LENGTH = 20,	 /* u16: committed bytes, with the header */
	KPROF_AT_SAMPLES = 22,	 /* u16: committed samples */
	KPROF_AT_TIME = 24,	 /* u64: clock ticks; the base of the first sample's time */
	KPROF_AT_FIRST = 32,	 /* u64: samples that this CPU wrote before this block */
	KPROF_AT_SKIP = 40,	 /* u16: leading samples that a shorter copy already contains */
	KPROF_AT_ARCH = 42,	 /* u8 */
	KPROF_AT_WORD_SIZE = 43, /* u8: 4 or 8; address arithmetic wraps at this size */
	KPROF_HEADER_SIZE = 44,
};

enum kprof_block_flag {
	KPROF_BLOCK_SEALED = 1,
};

enum kprof_arch {
	KPROF_ARCH_OTHER,
	KPROF_ARCH_X86_64,
	KPROF_ARCH_AARCH64,
	KPROF_ARCH_I386,
	KPROF_ARCH_ARM,
	KPROF_ARCH_RISCV32,
	KPROF_ARCH_RISCV64,
};

/* A record's first byte. Below KPROF_RECORD_SESSION it begins a sample, and holds these bits. */
enum kprof_sample_tag {
	KPROF_TAG_EVENT = 0x1f,
	KPROF_TAG_PERIOD = 0x20,
	KPROF_TAG_TASK = 0x40,
};

enum kprof_record_type {
	KPROF_RECORD_SESSION = 0x80,
	KPROF_RECORD_EVENT,
	KPROF_RECORD_TASK,
	KPROF_RECORD_MAPPING,
	KPROF_RECORD_EXIT,
	KPROF_RECORD_COUNTS,
	KPROF_RECORD_END,
	KPROF_RECORD_OMITTED,
	KPROF_RECORD_RENAME,
	KPROF_RECORD_CODE,
	KPROF_RECORD_COMMAND,
	KPROF_RECORD_LOSSES,
	KPROF_RECORD_TRACE_TEXT,
	KPROF_RECORD_TRACE_LOG,
	KPROF_RECORD_TAG,
	KPROF_RECORD_TAG_NAME,
	KPROF_RECORD_WAIT,
	KPROF_RECORD_CHECK,
	KPROF_RECORD_MISSED,
	KPROF_RECORD_TEXT_CHECKSUM,
};

/* The fields of a KPROF_RECORD_CHECK, in order. */
enum kprof_check_field {
	KPROF_CHECK_FLAGS,
	KPROF_CHECK_LEAF, /* the address of kprof_known_leaf */
	KPROF_CHECK_TID,
	KPROF_CHECK_MISSED_BY,	/* bytes of the thread's stack outside the bounds */
	KPROF_CHECK_CLOCK_DROP, /* the clock's last value before it decreased, or 0 */
	KPROF_CHECK_CLOCK_BITS,
	KPROF_CHECK_CODE_SUM,	 /* CRC-32C of the kernel's code; 0 if not computed */
	KPROF_CHECK_PORT_FAULTS, /* the result of kprof_port_check() */
	KPROF_CHECK_FIELDS,
};

enum kprof_check_flag {
	/* The sources that the session enabled. */
	KPROF_CHECK_BY_NMI = 0x001,
	KPROF_CHECK_HAS_WAITS = 0x002,
	KPROF_CHECK_HAS_EVENT = 0x004,
	KPROF_CHECK_HAS_COUNTER = 0x008,
	KPROF_CHECK_HAS_USER = 0x010,
	KPROF_CHECK_HAS_YIELD = 0x020,
	/* Errors found in the contexts of ticks in the self-test workload. */
	KPROF_CHECK_TOP_TOO_LOW = 0x040,
	KPROF_CHECK_BOTTOM_TOO_HIGH = 0x080,
	KPROF_CHECK_OTHER_STACK = 0x100,
	KPROF_CHECK_OTHER_STACK_LATER = 0x200, /* only after a switch */
	KPROF_CHECK_ID_CHANGED = 0x400,
};

/* The first byte of each callchain segment. */
enum kprof_part_flag {
	KPROF_PART_USER = 0x01,
	KPROF_PART_MORE = 0x02,	   /* an outer segment follows */
	KPROF_PART_CUT = 0x04,	   /* a limit truncated the callchain here */
	KPROF_PART_BROKEN = 0x08,  /* callers are missing after this segment's last frame */
	KPROF_PART_LINK = 0x10,	   /* a gap byte follows; the first index is the link register */
	KPROF_PART_WINDOW = 0x20,  /* a mask byte follows; the first indices are stack words */
	KPROF_PART_FP_COPY = 0x40, /* a mask byte follows: stack words equal to the frame pointer */
	KPROF_PART_AT_CALL = 0x80, /* pc is a return address, so no caller is skipped */

	KPROF_PART_SPARSE = KPROF_PART_LINK | KPROF_PART_WINDOW, /* a sparse stack follows */
	KPROF_PART_OWN = 0x40, /* sparse stack: omit the first frame, the profiler's */
};

/* The low bits of a sparse stack operation. The high bits count the unchanged words before it. */
enum kprof_step {
	KPROF_STEP_END,
	KPROF_STEP_FORGET,
	KPROF_STEP_ERASE,
	KPROF_STEP_CODE,
	KPROF_STEP_POINTER,
	KPROF_STEP_BITS = 3,
	KPROF_LINE_WORDS = 32, /* words in the chunk that KPROF_STEP_FORGET removes */
};

enum kprof_stack_limit {
	KPROF_SLOTS = 128,
	KPROF_CODE_NEW = 0x80, /* in a dictionary index: first set the entry to the next literal */
	KPROF_WINDOW_WORDS = 8,
	KPROF_GAP_UNKNOWN = 255,
	KPROF_MAX_DEPTH = 256,
	KPROF_MAX_PARTS = 8,
};

enum kprof_event_number {
	KPROF_EVENT_TIMER,
	KPROF_EVENT_OFFCPU,
	KPROF_EVENT_MANUAL,
	KPROF_EVENT_FIRST_COUNTER,
	KPROF_MAX_EVENTS = 32,
};

enum kprof_event_flag {
	KPROF_EVENT_NO_KERNEL = 1,
	KPROF_EVENT_NO_USER = 2,
	KPROF_EVENT_NMI = 4,
};

enum kprof_event_unit {
	KPROF_UNIT_UNSTATED,
	KPROF_UNIT_COUNT,
	KPROF_UNIT_BYTES,
	KPROF_UNIT_NANOSECONDS,
};

enum kprof_tag_kind {
	KPROF_NO_TAG,
	KPROF_ADDRESS_TAG,
	KPROF_NUMBER_TAG,
};

/* An event record packs its unit and its tag kind into one field. */
#define KPROF_TAG_KIND_SHIFT 4

enum kprof_wait_flag {
	KPROF_WAIT_DIVIDED = 1,	   /* the run queue time is known */
	KPROF_WAIT_WOKEN = 2,	   /* the waker is known */
	KPROF_WAIT_UNFINISHED = 4, /* the session ended first */
	KPROF_WAIT_SUM = 8,	   /* the sum of short intervals; it has no callchain */
	KPROF_WAIT_LAST_CPU =
		16, /* it belongs to the CPU in its record, not to that of its block */
};

enum kprof_session_flag {
	KPROF_SESSION_OVERWRITE = 1,
	KPROF_SESSION_JITTER = 2,
	KPROF_SESSION_NO_CHAIN = 4, /* no frame pointer chain: callchains are pc and lr */
	KPROF_SESSION_SPARSE = 8,
	KPROF_SESSION_CORTEX_M = 16,
	KPROF_SESSION_OUTSIDE = 32,   /* halt-mode sampling; there is no relocation symbol */
	KPROF_SESSION_SECURE_FP = 64, /* Armv8-M's FPCCR.TS: Secure frames include s16 to s31 */
	KPROF_SESSION_HAS_NMI = 128,  /* the port accepts `timer source nmi` */
};

enum kprof_task_flag {
	KPROF_TASK_KERNEL = 1,
};

enum kprof_counts_flag {
	KPROF_COUNTS_TIMER = 1, /* this CPU's timer was enabled */
	KPROF_COUNTS_OFFLINE = 2,
};

enum kprof_end_flag {
	KPROF_END_RUNNING = 1, /* the end of a snapshot; the session continued */
};

enum kprof_loss {
	KPROF_LOST_RING_FULL,
	KPROF_LOST_QUEUE_FULL,
	KPROF_LOST_NESTED,
	KPROF_LOST_OVERWRITTEN,
	KPROF_LOSS_REASONS,
};

/* The pid of a mapping that belongs to the kernel: a module. */
#define KPROF_KERNEL_PID 0xffffffffu

/* The relocation symbol, whose run-time address is in the session record. */
#define KPROF_ANCHOR_SYMBOL "kprof_init"
/* The suffix of every symbol with CONFIG_KPROF_RENAMED. */
#define KPROF_RENAMED_SUFFIX "_renamed"

/* The symbol of the debug descriptor: a table of words that locates the profile in memory. */
#define KPROF_ROOT_SYMBOL "kprof_root"
#define KPROF_ROOT_MAGIC 0x31504b89u /* 0x89 'K' 'P' '1' */

enum kprof_root_word {
	KPROF_ROOT_AT_MAGIC,
	/* Addresses, or 0 for a feature that is disabled. */
	KPROF_ROOT_LOCK,
	KPROF_ROOT_SESSION_ID,
	KPROF_ROOT_SESSION_NUMBER,
	KPROF_ROOT_CORES,
	KPROF_ROOT_NAMES_LOST,
	KPROF_ROOT_HEADER,
	KPROF_ROOT_PARKED,
	KPROF_ROOT_QUEUE,
	KPROF_ROOT_NAMES,
	KPROF_ROOT_LEDGERS,
	KPROF_ROOT_SKIPS,
	/* Strides of the per-CPU arrays, in bytes. */
	KPROF_ROOT_LEDGER_SIZE,
	KPROF_ROOT_SKIPS_APART,
	/* Offsets within a page, the per-CPU statistics and a ring. */
	KPROF_ROOT_PAGE_NEXT,
	KPROF_ROOT_PAGE_USED,
	KPROF_ROOT_LEDGER_NEXT_SAMPLE,
	KPROF_ROOT_LEDGER_SKIPS,
	KPROF_ROOT_LEDGER_RING,
	KPROF_ROOT_RING_OLDEST,
	KPROF_ROOT_WORDS,
};

enum kprof_root_array {
	KPROF_ROOT_COUNT_KINDS = 7, /* those of the counts record, from `kept` on */
	KPROF_ROOT_SKIP_KINDS = 5,  /* ring full, queue full, nested, missed and filtered */
};

/* The offset of the log from the start of the block that has a KPROF_RECORD_TRACE_LOG. */
#define KPROF_TRACE_LOG_AT 64

#define KPROF_LINE_PREFIX "kp:"
#define KPROF_LINE_BYTES 42

#endif
