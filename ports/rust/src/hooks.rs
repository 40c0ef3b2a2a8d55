// The functions that kprof.c calls, each forwarded to the kernel's `Port`. The build script checks
// their signatures against kprof.h, whose contracts make the pointers valid.
hooks! {
    fn kprof_port_describe(host: *mut kprof_host) {
        get_port().describe().write_to(&mut *host)
    }
    fn kprof_port_cpu() -> c_unsigned {
        get_port().cpu()
    }
    fn kprof_port_clock() -> uint64_t {
        get_port().clock()
    }
    fn kprof_port_write(bytes: *const c_char, length: size_t) {
        get_port().write(core::slice::from_raw_parts(bytes, length))
    }

    #[cfg(feature = "heap")]
    fn kprof_port_page_alloc() -> *mut void {
        get_port().page_alloc().map_or(core::ptr::null_mut(), |page| page.as_ptr().cast())
    }
    #[cfg(feature = "heap")]
    fn kprof_port_page_free(page: *mut void) {
        get_port().page_free(NonNull::new_unchecked(page.cast()))
    }

    #[cfg(feature = "threads")]
    fn kprof_port_lock() {
        get_port().lock()
    }
    #[cfg(feature = "threads")]
    fn kprof_port_unlock() {
        get_port().unlock()
    }
    #[cfg(feature = "threads")]
    fn kprof_port_sleep(milliseconds: c_unsigned) -> bool {
        get_port().sleep(milliseconds)
    }
    #[cfg(feature = "threads")]
    fn kprof_port_session(running: bool) {
        get_port().session(running)
    }

    #[cfg(feature = "timer")]
    fn kprof_port_timer(cpu: c_unsigned, source: timer_source_t) {
        get_port().timer(cpu, Delivery::from_raw(source, KPROF_TIMER_IRQ, KPROF_TIMER_NMI))
    }
    #[cfg(feature = "nmi")]
    fn kprof_port_timer_nmi(context: *mut kprof_context) -> bool {
        get_port().timer_nmi(&Pinned::new(), &mut *context.cast())
    }

    #[cfg(feature = "traps")]
    fn kprof_port_outer_context(context: *mut kprof_context) -> bool {
        get_port().outer_context(&mut *context.cast())
    }
    #[cfg(feature = "user")]
    fn kprof_port_user_span(context: *const kprof_context, address: uintptr_t) -> kprof_span {
        let (bytes, size) = get_port().user_span(&*context.cast(), address);
        kprof_span { bytes: bytes.cast(), size }
    }
    #[cfg(feature = "processes")]
    fn kprof_port_announce_all() {
        get_port().announce_all()
    }

    #[cfg(any(feature = "tasks", feature = "events"))]
    fn kprof_port_this_context(context: *mut kprof_context) {
        get_port().this_context(&mut *context.cast())
    }
    #[cfg(feature = "tasks")]
    fn kprof_port_each_task(visit: visitor_t, argument: *mut void) {
        get_port().each_task(&mut |task, parent_pid, waiting| {
            let waiting = waiting.map_or(core::ptr::null_mut(), Context::as_raw);
            visit.unwrap_unchecked()(task.as_raw(), parent_pid, waiting, argument)
        })
    }
    #[cfg(feature = "events")]
    fn kprof_port_pin() -> uintptr_t {
        get_port().pin()
    }
    #[cfg(feature = "events")]
    fn kprof_port_unpin(state: uintptr_t) {
        get_port().unpin(state)
    }

    #[cfg(feature = "pmu")]
    fn kprof_port_pmu_call(cpu: c_unsigned, function: cross_call_t, argument: *mut void) {
        let argument = argument as usize; // unlike a pointer, a usize is Sync
        get_port().pmu_call(cpu, &|| function.unwrap_unchecked()(argument as *mut void))
    }
    #[cfg(feature = "pmu")]
    fn kprof_port_pmu_route(route: pmu_route_t) {
        get_port().pmu_route(Delivery::from_raw(route, KPROF_PMU_IRQ, KPROF_PMU_NMI))
    }
    #[cfg(all(feature = "pmu", any(target_arch = "x86", target_arch = "x86_64")))]
    fn kprof_port_msr_read(msr: uint32_t, value: *mut uint64_t) -> bool {
        get_port().msr_read(msr).map(|read| value.write(read)).is_some()
    }
    #[cfg(all(feature = "pmu", any(target_arch = "x86", target_arch = "x86_64")))]
    fn kprof_port_msr_write(msr: uint32_t, value: uint64_t) -> bool {
        get_port().msr_write(msr, value)
    }
}
