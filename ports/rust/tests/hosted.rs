//! Tests every feature through the crate, in a process that simulates a single-CPU kernel.

use kprof::events::{Event, Sampling, Tag, Unit};
use kprof::files::Access;
use kprof::tasks::{watches_switches, Task, Visitor};
use kprof::{announce, name, Context, Delivery, ErrorKind, Host, Page, Pinned, Port, Profiler};
use std::alloc::{alloc, dealloc, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, Ordering::SeqCst};
use std::sync::Mutex;

const USER_PC: usize = 0x401234;
const USER_FRAME: usize = 0x7000_0000;
/// One frame: the saved frame pointer, and a return address.
static USER_STACK: [usize; 2] = [0, 0x401777];
static ALLOCATED: Event = Event::new(name!("allocated"), Unit::Bytes, Tag::Number);

static NOW: AtomicU64 = AtomicU64::new(1);
static CLOCK_HZ: AtomicU64 = AtomicU64::new(0);
static PAGES: AtomicIsize = AtomicIsize::new(0);
static PINS: AtomicIsize = AtomicIsize::new(0);
static LOCKED: AtomicBool = AtomicBool::new(false);
static POLLING: AtomicBool = AtomicBool::new(false);
static TIMER: Mutex<Delivery> = Mutex::new(Delivery::Off);
static CONSOLE: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static TASKS: Mutex<Vec<&Task>> = Mutex::new(Vec::new());

struct Process;
kprof::port!(Process);

unsafe impl Port for Process {
    fn describe(&self) -> Host {
        Host {
            cpus: 1,
            clock_hz: CLOCK_HZ.load(SeqCst),
            name: Some(name!("hosted")),
            ..Host::default()
        }
    }
    fn cpu(&self) -> u32 {
        0
    }
    fn clock(&self) -> u64 {
        NOW.load(SeqCst)
    }
    fn write(&self, line: &[u8]) {
        CONSOLE.lock().unwrap().extend(line);
    }
    fn page_alloc(&self) -> Option<NonNull<Page>> {
        PAGES.fetch_add(1, SeqCst);
        NonNull::new(unsafe { alloc(Layout::new::<Page>()) }.cast())
    }
    unsafe fn page_free(&self, page: NonNull<Page>) {
        PAGES.fetch_sub(1, SeqCst);
        dealloc(page.as_ptr().cast(), Layout::new::<Page>())
    }
    fn lock(&self) {
        assert!(!LOCKED.swap(true, SeqCst));
    }
    unsafe fn unlock(&self) {
        assert!(LOCKED.swap(false, SeqCst));
    }
    fn sleep(&self, _: u32) -> bool {
        false
    }
    fn session(&self, running: bool) {
        POLLING.store(running, SeqCst);
    }
    fn timer(&self, _: u32, delivery: Delivery) {
        *TIMER.lock().unwrap() = delivery;
    }
    fn timer_nmi(&self, pinned: &Pinned, context: &mut Context) -> bool {
        let next = pinned.timer_interrupt(context);
        next.map(|time| NOW.store(time, SeqCst)).is_some()
    }
    fn outer_context(&self, context: &mut Context) -> bool {
        let in_system_call = context.thread() == (7, 8);
        if in_system_call {
            context.move_to(USER_PC).set_user(None);
            context.set_registers(USER_FRAME, USER_FRAME, 0);
        }
        in_system_call
    }
    fn user_span(&self, _: &Context, address: usize) -> (*const u8, usize) {
        let rest = USER_STACK.get(address.wrapping_sub(USER_FRAME) / 8..);
        let rest = rest.unwrap_or_default();
        (rest.as_ptr().cast(), std::mem::size_of_val(rest))
    }
    fn announce_all(&self) {
        let source = announce::Source {
            path: "/bin/server",
            offset: 0,
            build_id: &[],
        };
        announce::process(7, Some(1), "server");
        announce::mapping(7, 0x400000..0x402000, Some(source));
        announce::thread(7, 8, &format!("{}wörker", "é".repeat(200)));
    }
    fn this_context(&self, context: &mut Context) {
        unsafe { context.set_thread(7, 8).set_task(get_task(1)) };
    }
    fn each_task(&self, visit: &mut Visitor) {
        (0..2).for_each(|index| visit(get_task(index), 0, None));
    }
    fn pin(&self) -> usize {
        PINS.fetch_add(1, SeqCst) as usize
    }
    unsafe fn unpin(&self, state: usize) {
        assert_eq!(PINS.fetch_sub(1, SeqCst) - 1, state as isize);
    }
    fn pmu_call(&self, _: u32, function: &(dyn Fn() + Sync)) {
        function()
    }
    fn pmu_route(&self, _: Delivery) {}
    #[cfg(target_arch = "x86_64")]
    fn msr_read(&self, msr: u32) -> Option<u64> {
        (msr == 0x10).then_some(0xabc)
    }
    #[cfg(target_arch = "x86_64")]
    unsafe fn msr_write(&self, _: u32, _: u64) -> bool {
        false
    }
}

fn get_task(index: usize) -> &'static Task {
    TASKS.lock().unwrap()[index]
}

fn write_and_read_file(
    profiler: Profiler,
    name: &str,
    commands: &str,
) -> Result<String, kprof::Error> {
    let mut file = profiler.open(name, Access::ReadWrite, true)?;
    let mut text = [0; 4096];

    file.write(commands)?;
    let size = file.read(&mut text)?;
    Ok(String::from_utf8_lossy(&text[..size]).into())
}

fn check_error_kinds_and_messages() -> Profiler {
    assert!(kprof::init().unwrap_err().to_string().contains("clock_hz"));
    CLOCK_HZ.store(1_000_000_000, SeqCst);
    let profiler = kprof::init().unwrap();
    assert_eq!(kprof::init().unwrap_err().kind(), ErrorKind::Busy);

    let unknown = profiler.command(b"st\xffart").unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::Invalid);
    assert!(unknown.to_string().contains("art'"), "{unknown}");
    let open = |name, privileged| profiler.open(name, Access::Write, privileged);
    assert_eq!(
        open("kpctl\0", true).unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(open("msr", false).unwrap_err().kind(), ErrorKind::Denied);
    profiler
}

fn check_per_task_counters(profiler: Profiler, pinned: &Pinned) {
    assert!(!watches_switches());
    write_and_read_file(profiler, "counters", "open task-clock pid 7").unwrap();
    NOW.fetch_add(300, SeqCst);
    unsafe { pinned.task_switched(get_task(1), get_task(0)) };
    NOW.fetch_add(5000, SeqCst);
    unsafe { pinned.task_switching(get_task(0), None, get_task(1)) };
    NOW.fetch_add(21, SeqCst);
    let text = write_and_read_file(profiler, "counters", "stop all").unwrap();
    assert!(text.contains("task-clock count 321 "), "{text}");
    write_and_read_file(profiler, "counters", "close all").unwrap();
    assert!(!pinned.pmu_interrupt(&mut Context::new(1)));
    if cfg!(target_arch = "x86_64") {
        assert_eq!(
            write_and_read_file(profiler, "msr", "read 10").unwrap(),
            "cpu0 0xabc\n"
        );
        assert!(write_and_read_file(profiler, "msr", "read 11").is_err());
    }
}

fn check_session_keeps_timer_and_event_samples(profiler: Profiler, pinned: &Pinned) {
    profiler.declare(&ALLOCATED).unwrap();
    assert!(profiler.declare(&ALLOCATED).is_err() && !ALLOCATED.is_watched());
    let watch = profiler.watch(&ALLOCATED, Sampling::Period(1), None);
    let watch = watch.unwrap();

    profiler
        .command("unwind fp; timer source nmi; start all")
        .unwrap();
    assert!(POLLING.load(SeqCst) && *TIMER.lock().unwrap() == Delivery::Nmi);
    assert_eq!(
        profiler.check_run(None).unwrap_err().kind(),
        ErrorKind::Busy
    );
    for _ in 0..=100 {
        let frame = [0_usize; 4]; // the chain ends here
        let stack = frame.as_ptr() as usize..frame.as_ptr_range().end as usize;
        let mut context = Context::new(0xffff_ffff_8000_1000);

        context.set_registers(0, stack.start, 0).set_thread(7, 8);
        assert!(pinned.nmi(unsafe { context.set_stack(stack) }));
    }
    ALLOCATED.report(40, 3);
    ALLOCATED.report_at(2, 4, &Context::new(0xffff_ffff_8000_2000));
    profiler.stop();

    let stats = profiler.stats();
    assert_eq!((stats.kept, stats.lost, stats.running), (102, 0, false));
    assert_eq!(watch.count(), 42);
    assert!(!POLLING.load(SeqCst) && *TIMER.lock().unwrap() == Delivery::Off);
    assert!(profiler.dump_console_lines(1).unwrap());
    profiler.dump_console().unwrap();
    drop(watch);
    assert!(!ALLOCATED.is_watched());
}

/// One test, since a process has one profiler. It prints the dump, for kprof2perf to validate.
#[test]
fn test_crate_supports_all_features() {
    let profiler = check_error_kinds_and_messages();
    let pinned = unsafe { Pinned::new() };

    for (pid, tid) in [(0, 0), (7, 8)] {
        let task = Box::leak(Box::new(Task::new(None, pid, tid)));
        TASKS.lock().unwrap().push(task);
    }
    check_per_task_counters(profiler, &pinned);
    check_session_keeps_timer_and_event_samples(profiler, &pinned);
    assert!(PAGES.load(SeqCst) > 0);
    profiler.clear();
    assert_eq!(PAGES.load(SeqCst), 0);
    println!("\n{}", String::from_utf8_lossy(&CONSOLE.lock().unwrap()));
}
