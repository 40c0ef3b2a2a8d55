// The crate's declarations from kprof.h. The build script checks each one against that header.
declarations! {
    integers {
        c_char = "char" as u8;
        c_int = "int" as i32;
        c_unsigned = "unsigned" as u32;
        c_long = "long" as isize;
        size_t = "size_t" as usize;
        uintptr_t = "uintptr_t" as usize;
        uint8_t = "uint8_t" as u8;
        uint32_t = "uint32_t" as u32;
        uint64_t = "uint64_t" as u64;
        unit_t = "enum kprof_unit" as u32;
        tagging_t = "enum kprof_tagging" as u32;
        timer_source_t = "enum kprof_timer_source" as u32;
        pmu_route_t = "enum kprof_pmu_route" as u32;
    }
    opaque {
        kprof_file;
    }
    callbacks {
        callback_t = "void (*)(void)" as fn();
        cross_call_t = "void (*)(void *)" as fn(*mut void);
        visitor_t = "kprof_task_visitor *" as
            fn(*mut kprof_task, uint32_t, *mut kprof_context, *mut void);
    }
    constants {
        KPROF_PAGE_SIZE: size_t = 4096;
        KPROF_NAME_MAX: size_t = 160;
        KPROF_MODULE: uint32_t = 4294967295;
        KPROF_INVALID: c_int = -1;
        KPROF_NO_MEMORY: c_int = -2;
        KPROF_BUSY: c_int = -3;
        KPROF_NOT_FOUND: c_int = -4;
        KPROF_DENIED: c_int = -5;
        KPROF_UNSUPPORTED: c_int = -6;
        KPROF_INTERRUPTED: c_int = -7;
        KPROF_AGAIN: c_int = -8;
        KPROF_USER: uint32_t = 1;
        KPROF_AT_CALL: uint32_t = 2;
        KPROF_BOUNDED: uint32_t = 4;
        KPROF_SPARSE: uint32_t = 8;
        KPROF_TIMES: unit_t = 1;
        KPROF_BYTES: unit_t = 2;
        KPROF_NANOSECONDS: unit_t = 3;
        KPROF_UNTAGGED: tagging_t = 0;
        KPROF_BY_ADDRESS: tagging_t = 1;
        KPROF_BY_NUMBER: tagging_t = 2;
        KPROF_READ: c_unsigned = 1;
        KPROF_WRITE: c_unsigned = 2;
        KPROF_PRIVILEGED: c_unsigned = 4;
        KPROF_TIMER_IRQ: timer_source_t = 1;
        KPROF_TIMER_NMI: timer_source_t = 2;
        KPROF_PMU_IRQ: pmu_route_t = 1;
        KPROF_PMU_NMI: pmu_route_t = 2;
    }
    structures {
        kprof_error {
            text: [c_char; 256],
        }
        kprof_stats {
            taken: uint64_t,
            kept: uint64_t,
            lost: uint64_t,
            memory: uint64_t,
            running: bool,
        }
        kprof_context {
            pc: uintptr_t,
            fp: uintptr_t,
            sp: uintptr_t,
            lr: uintptr_t,
            stack_low: uintptr_t,
            stack_high: uintptr_t,
            pid: uint32_t,
            tid: uint32_t,
            flags: uint32_t,
            task: *mut kprof_task,
        }
        kprof_code {
            start: uintptr_t,
            size: uintptr_t,
            linked_at: uintptr_t,
        }
        kprof_host {
            cpus: c_unsigned,
            clock_hz: uint64_t,
            tick_us: uint32_t,
            name: *const c_char,
            memory: uint64_t,
            kernel_start: uintptr_t,
            kernel_size: uintptr_t,
            build_id: *const uint8_t,
            build_id_size: size_t,
            code: *const kprof_code,
            code_count: size_t,
            clock_bits: c_unsigned,
            boot_id: uint32_t,
            cpus_come_late: bool,
        }
        kprof_span {
            bytes: *const void,
            size: size_t,
        }
        kprof_mapping {
            pid: uint32_t,
            start: uintptr_t,
            size: uintptr_t,
            offset: uint64_t,
            path: *const c_char,
            build_id: *const uint8_t,
            build_id_size: size_t,
        }
        kprof_waits {
            session: uint32_t,
            last_cpu: uint32_t,
            waker_pid: uint32_t,
            waker_tid: uint32_t,
            is_ready: bool,
            has_waker: bool,
            on_since: uint64_t,
            ready_since: uint64_t,
            ran_ns: uint64_t,
            short_since: uint64_t,
            short_ns: uint64_t,
            short_ready_ns: uint64_t,
            context: kprof_context,
        }
        kprof_task {
            pid: uint32_t,
            tid: uint32_t,
            selection: uint32_t,
            off_since: uint64_t,
            counters: uint32_t,
            counters_stamp: uint32_t,
            watches: uint32_t,
            watches_stamp: uint32_t,
            exiting: bool,
            waits: kprof_waits,
        }
        kprof_software_event {
            name: *const c_char,
            unit: unit_t,
            tag: tagging_t,
            about: *const c_char,
            changed: callback_t,
            tag_names: *const *const c_char,
            tag_name_count: uint32_t,
            watches: uint32_t,
            next: *mut kprof_software_event,
        }
        kprof_watch_options {
            period: uint32_t,
            frequency: uint32_t,
            pid: uint32_t,
            no_kernel: bool,
            no_user: bool,
        }
        kprof_riscv_selectors {
            generic: [uint64_t; 10],
        }
    }
    variables {
        kprof_switch_watchers: uint32_t;
    }
    functions {
        fn kprof_init(error: *mut kprof_error) -> c_int;
        fn kprof_start(error: *mut kprof_error) -> c_int;
        fn kprof_stop();
        fn kprof_flush();
        fn kprof_clear();
        fn kprof_poll();
        fn kprof_get_stats(stats: *mut kprof_stats);
        fn kprof_port_check() -> c_int;
        fn kprof_check_run(yield_now: callback_t, error: *mut kprof_error) -> c_int;
        fn kprof_dump_console(lines: size_t, error: *mut kprof_error) -> c_int;
        fn kprof_dump_panic();
        fn kprof_read(buffer: *mut void, size: size_t, error: *mut kprof_error) -> c_long;
        fn kprof_command(text: *const c_char, length: size_t, error: *mut kprof_error) -> c_int;
        fn kprof_read_settings(buffer: *mut c_char, size: size_t, offset: size_t) -> size_t;
        fn kprof_read_stats(buffer: *mut c_char, size: size_t, offset: size_t) -> size_t;

        fn kprof_tick(context: *mut kprof_context);
        fn kprof_tick_stack(context: *const kprof_context, stack: *const uintptr_t, count: size_t);
        fn kprof_timer_interrupt(context: *mut kprof_context) -> uint64_t;
        fn kprof_nmi(context: *mut kprof_context) -> bool;

        fn kprof_announce_child(pid: uint32_t, parent_pid: uint32_t, name: *const c_char);
        fn kprof_announce_process(pid: uint32_t, name: *const c_char);
        fn kprof_announce_kernel_thread(pid: uint32_t, name: *const c_char);
        fn kprof_announce_thread(pid: uint32_t, tid: uint32_t, name: *const c_char);
        fn kprof_announce_mapping(mapping: *const kprof_mapping);
        fn kprof_announce_exit(pid: uint32_t, tid: uint32_t);

        fn kprof_task_init(
            task: *mut kprof_task, parent: *const kprof_task, pid: uint32_t, tid: uint32_t
        );
        fn kprof_task_exit(task: *mut kprof_task);
        fn kprof_task_switched_slow(previous: *mut kprof_task, next: *mut kprof_task);
        fn kprof_task_switching_slow(
            previous: *mut kprof_task, context: *const kprof_context, next: *mut kprof_task
        );
        fn kprof_task_ready_slow(task: *mut kprof_task, waker: *const kprof_task);

        fn kprof_declare_events(
            events: *mut kprof_software_event, count: size_t, error: *mut kprof_error
        ) -> c_int;
        fn kprof_report_slow(
            event: *mut kprof_software_event, weight: uint64_t, tag: uintptr_t,
            context: *const kprof_context
        );
        fn kprof_watch_open(
            name: *const c_char, options: *const kprof_watch_options, error: *mut kprof_error
        ) -> c_int;
        fn kprof_watch_read(watch: c_int) -> uint64_t;
        fn kprof_watch_close(watch: c_int);

        fn kprof_file_open(
            file: *mut *mut kprof_file, name: *const c_char, access: c_unsigned,
            error: *mut kprof_error
        ) -> c_int;
        fn kprof_file_read(
            file: *mut kprof_file, buffer: *mut void, size: size_t, error: *mut kprof_error
        ) -> c_long;
        fn kprof_file_write(
            file: *mut kprof_file, buffer: *const void, size: size_t, error: *mut kprof_error
        ) -> c_long;
        fn kprof_file_close(file: *mut kprof_file);

        fn kprof_pmu_interrupt(context: *mut kprof_context) -> bool;
        fn kprof_pmu_tick();
        fn kprof_pmu_emulated();
        fn kprof_pmu_riscv_machine_mode(selectors: *const kprof_riscv_selectors);
        fn kprof_pmu_riscv_supervisor_mode();
    }
}
