"""What is known about kernel functions by name: which only pass trouble on, and which hand work to a handler."""

import re
from functools import cache, cached_property, lru_cache
from pathlib import Path

from kfc_crash.patterns import Sieve, compiled

TABLE_FILE = Path(__file__).with_name("from_source.txt")
"""Functions by role, and the tree's second level of folders: a paragraph each, whose first word is its name."""


@cache
def from_source() -> dict[str, frozenset[str]]:
    paragraphs = map(str.split, TABLE_FILE.read_text(encoding="utf-8").split("\n\n")[1:])
    return {role.rstrip(":"): frozenset(names) for role, *names in paragraphs}


class Names:
    """A set of patterns for whole names, whatever their leading underscores. `*` stands for any run of characters."""

    def __init__(self, patterns: str, role: str = "") -> None:
        """`role` adds the functions that the table lists under it."""
        self._patterns = patterns.replace("*", r"\w*").split()
        self._role = role
        # Logs repeat the same few hundred functions.
        self._has = lru_cache(maxsize=1 << 14)(self._lookup)

    def _lookup(self, name: str) -> bool:
        return bool(self._role and name in from_source()[self._role]) or self.has_pattern_for(name)

    def has_pattern_for(self, name: str) -> bool:
        name = name.lstrip("_").removesuffix("_noprof")
        patterns = map(self._patterns.__getitem__, self._sieve.candidates(name))
        return any(_is_whole(pattern, name) for pattern in patterns)

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve(self._patterns)

    def __contains__(self, name: str) -> bool:
        return self._has(name)


def _is_whole(pattern: str, name: str) -> bool:
    return pattern == name if pattern.isidentifier() else bool(compiled(pattern).fullmatch(name))


_PRINTERS = """
    dump_stack* panic vpanic warn warn_slowpath* report_bug kasan_report* kmsan_report msan_warning*
    kfence_report_error ubsan_handle_* stack_chk_fail
"""
PRINTERS = Names(_PRINTERS)
"""Nothing that these call has a part in the bug."""

COMPLAINTS = Names(
    "(?:*_)?(?:assert*|bug|corruption|error|err|panic|report|warn)(?:_(?:failed|func|report|inode|file|i))?"
)
"""How a subsystem or a module tends to name what prints its errors."""

_TRAPS = """
    (?:asm_)?exc_* (?:do_)?general_protection el1h?_(?:64_)?error* (?:end_repeat_)?nmi Ldiv0* error_entry
    (?:data_access|program_check|instruction_access)_common* pgm_check_handler tlb_do_page_fault* error_code
    (?:do_|async_|handle_)?page_fault bad_area* do_(?:kern|user)_addr_fault ex_handler_*
    do_(?:translation|alignment)_fault do_mem_abort el1h?_(?:64_)?(?:abort|sync*|dbg|da|undef) do_(?:Data|Prefetch)Abort
    [dp]abt_svc und_svc* und_fault do_undefinstr (?:arm|arm64)_notify_die handle_exception print_tainted
    (?:asm_)?sysvec_* (?:asm_)?common_interrupt *apic_timer_interrupt do_IRQ ret_from_intr el1h?_(?:64_)?(?:irq|fiq)
    irq_svc
"""
TRAPS = Names(_TRAPS, "traps")
"""The way from a fault to its report, on each architecture."""

REPORTING = Names(
    rf"""{_PRINTERS}
    show_stack dump_backtrace* unwind_backtrace walk_stackframe show_trace* show_regs nmi_panic check_panic_on_warn
    warn_printk handle_bug fixup_bug bug_handler die die_* oops_end do_trap* do_error_trap do_invalid_op invalid_op
    *exc_invalid_op brk_handler do_debug_exception df_debug *double_fault do_kernel_fault do_tag_check_fault
    report_tag_fault print_address_description print_report *kasan_* asan_* hwasan_* *kmsan_* msan_* kcsan_* tsan_*
    kfence_* ubsan_* sanitizer_cov_* check_memory_region* check_region_inline instrument_* stack_trace_* save_stack*
    perf_trace_* trace_event_raw_* arch_stack_walk set_track poison_slab_object fortify_* machine_kexec crash_kexec
    spl_panic spl_dumpstack *rust_begin_unwind rust_helper_* *core9panicking* pfx_*
    core::panicking::.+ rustc::.+
""",
    "reporting",
)
"""The machinery that notices a fault, records stacks and prints them."""

_MEMORY_AND_STRINGS = """
    (?:pi_|arch_)?mem(?:cpy|set|move|cmp|chr|scan)* bcmp
    (?:pi_|sized_)?str(?:n?len|n?cmp|n?cpy|[ls]cpy|[nl]?cat|r?chr|n?str|n?casecmp|sep|c?spn|pbrk)* sysfs_streq
    strndup_user [kv]{0,2}memdup* kstrn?dup* kstrto* kv?asprintf* v?s?c?n?printf
    (?:hex|mac_address|ip[46_]*|uuid|symbol|resource|widen)_string string string_nocheck va_format
    dev_(?:info|warn|err|notice) pointer number put_dec* *printk* crc(?:\\d|_)* csum_partial* do_csum
    *copy_(?:from|to)_user* copy_user_* *copy_(?:from|to)_iter* copy_page_(?:from|to)_iter* copyin copyout
    (?:get|put)_user(?:_\\d|_nocheck*)? *clear_user* rep_(?:movs|stos)_alternative fault_in_* check_object_size
    usercopy_* nla_(?:memcpy|strcmp|strs?l?cpy) read_once_size* write_once_size read_word_at_a_time
    (?:arch_|raw_)?atomic(?:64|_long)?_* *(?:test|set|clear)_bit find_(?:next|first)*_bit x86_indirect_thunk_*
    x86_return_thunk *_strcmp phys_addr virt_to_* csum_and_copy_* kvm_(?:vcpu_)?(?:read|write)_guest*
    regmap_(?:mmio_|bus_reg_|raw_|bulk_)?(?:read|write|update_bits)* bitmap_(?:set|clear|or|and|andnot|weight|equal)
    jhash* sg_(?:init_one|copy_*) sg_miter_* (?:raw_)?(?:read|write)[bwlq] (?:logic_)?(?:in|out)[bwl]
    io(?:read|write)\\d+
"""
_CIPHERS = """
    crypto_*(?:en|de)crypt* crypto_[as]hash_(?:update|finup|digest) (?:aes|aesti|aesni|xts|cbc|ecb)_(?:en|de)crypt
    sha(?:1|256|512)_(?:transform|update|base_*)* chksum_update
"""
_ALLOCATION = """
    k[vzc]{0,2}(?:malloc|alloc|realloc|free)(?!_skb)* kmem_cache_* slab_* do_kmalloc* do_krealloc cache_alloc*
    cache_grow* v[mzc]alloc* vfree vunmap alloc_pages* alloc_page_interleave alloc_frozen_pages* get_free_pages
    get_zeroed_page free_pages* free_large_kmalloc free_nonslab_page pcpu_* alloc_percpu* kmemleak_* create_object
    should_fail* fail_dump fs_reclaim_* might_alloc prepare_alloc_pages post_alloc_hook get_page_from_freelist
    prep_new_page free_unref_page* free_frozen_pages free_pcp_prepare folio_put fallback_alloc sysfs_slab_add
    folio_alloc* vma_alloc_folio
"""
_LOCKING = """
    lock_(?:acquire|release|downgrade|is_held|commit_crosslock|set_class|(?:un|re)?pin_lock)* lockdep_* mark_lock*
    valid_state check_prev* check_usage* check_flags print_*_bug trace_hardirqs* debug_* warn_bogus_irq_restore
    seqcount_lockdep_* seqprop_* sched_text_start rcu_lock_(?:acquire|release)
    (?:do_)?(?:raw_|rt_)?(?:spin|read|write)_(?:un|try)?lock* *queued_*_slowpath kvm_wait pv_wait* (?:rt_|ww_)?mutex_*
    osq_* raw_spin_rq_* task_rq_lock (?:down|up)(?:_read*|_write*|_common|_interruptible|_killable|_timeout)? rwsem_*
    percpu_(?:down|up|rwsem)_* lock_sock* release_sock sb_start_write local_bh_(?:en|dis)able*
    might_(?:sleep|resched|fault) cant_(?:sleep|migrate) preempt_count_* this_cpu_preempt_check
    rcu_(?:read_)?(?:un)?lock* rcu_note_context_switch schedule schedule_(?:bug|debug|(?:hr)?timeout*|preempt_disabled)
    io_schedule*
    preempt_schedule* cond_resched* context_switch switch_to (?:do_)?wait_for_(?:common|completion)* complete
    wake_up(?:_common*|_process)? try_to_wake_up retint_kernel irqentry_exit* finish_wait prepare_to_wait* kthread_stop
    cpus_read_lock console_(?:un|try)?lock* down_console_sem *_lockdep_assert*
"""
_CONTAINERS = """
    [hpk]?list_(?!lru)* rb_* refcount_* kref_* ref_tracker_* idr_* ida_* radix_tree_* xas?_* rhashtable_* rht_*
"""
_DEFERRED_WORK = """
    (?:del|mod|add|try_to_del|init)_timer* timer_(?:delete|shutdown|fixup)* *_is_static_object lock_timer_base
    hrtimer_init (?:cancel|flush)_(?:delayed_)?work* start_flush_work try_to_grab_pending work_grab_pending
    queue_(?:delayed_)?work* insert_work (?:drain|destroy)_workqueue touch_(?:wq|work)_lockdep_map
    mod_delayed_work* call_s?rcu* kv?free_call_rcu
"""
_REGISTRIES = """
    kobject_* kobj_* add_uevent_var dev_set_name (?:get|put)_device get_device_parent dpm_sysfs_*
    device_(?:add|del|release|(?:un)?register|destroy|(?:create|remove)_file|remove_attrs)
    device_create(?:_groups*|_with_groups|_vargs)?
    sysfs_(?:remove|create|warn|unmerge)* internal_create_group* proc_(?:register|create*|mkdir*|symlink)
    kernfs_remove_by_name_ns remove_files remove_proc_entry
    rollback_registered* unregister_netdev(?:ice*)? device_add_disk devres_*
    i2c_del_adapter
    usb_(?:submit_urb|kill_urb|kill_anchored_urbs|start_wait_urb|(?:control|bulk|interrupt)_msg*)
"""
_CHECKED_ACCESSORS = """
    skb_(?:put|push|pull|panic|over_panic|under_panic) iput *(?:drop|inc|clear|set)_nlink mark_buffer_dirty folio_unlock
    unlock_page *assertfail assfail (?:reiserfs|btrfs)_panic dma_(?:(?:un)?map_(?:page|sg)*|sync_s*|free_attrs)
"""
_RUST_LIBRARY = r"<?(?:core|alloc|kernel|bindings)::.+ <[^:]+\sas\score::.+"
HELPERS = Names(
    f"{_MEMORY_AND_STRINGS}{_CIPHERS}{_ALLOCATION}{_LOCKING}{_CONTAINERS}{_DEFERRED_WORK}{_REGISTRIES}"
    f"{_CHECKED_ACCESSORS}{_RUST_LIBRARY}",
    "library",
)
"""Library code. When it crashes, it has nearly always been given something bad by its caller."""

ALLOCATION = Names(_ALLOCATION, "allocator")
ALLOCATOR_INTERNALS = Names("", "allocator")
"""When one of these itself faults, the heap was corrupted earlier, and its caller is only a passer-by."""

WAITS = Names("""
    *wait_on_* *wait_bit* bit_wait* lock_page* folio_lock* lock_buffer rwbase_* call_rwsem_* ldsem_*
    msleep* usleep_range* wait_rcu_gp exp_funnel_lock rcu_barrier *fdatawait* folio_wait_* submit_bio_wait
    wb_wait_for_completion mmap_(?:read|write)_lock* *write_and_wait_range filemap_get_folio
    *read_cache_(?:folio|page) pagecache_get_page blk_mq_freeze_queue_wait wait_for_device_probe
    tty_buffer_lock_exclusive
""")
"""Ways to wait, besides the locks among `HELPERS`."""

ALLOCATORS = Names("""
    alloc_skb* *_alloc_skb* build_skb* bio_alloc* *_alloc_security security_*_alloc
    sock_alloc_send_* sock_[kw]malloc sk_alloc sk_prot_alloc devm_k* usb_alloc_urb
    usb_alloc_coherent hcd_buffer_alloc list_lru_init* genradix_*
""")
"""Wrappers that allocate on behalf of their callers."""

DISPATCHERS = Names("""
    do_syscall_* do_fast_syscall_* do_int80_syscall_* entry_SYS* (?:x64|ia32)_sys_call invoke_syscall el0_svc*
    ret_fast_syscall sys_trace_return ret_from_syscall do_trap_ecall_u process_one_work process_scheduled_works
    kthread smpboot_thread_fn ret_from_fork do_one_initcall call_timer_fn expire_timers run_timers run_timer_softirq
    run_hrtimer hrtimer_run_queues do_softirq handle_softirqs tasklet_action* napi_poll net_rx_action rcu_do_batch
    handle_irq_event_percpu vfs_ioctl do_vfs_ioctl ksys_ioctl *(?:sys|SyS)_ioctl sock_do_ioctl vfs_read vfs_write
    new_sync_(?:read|write) do_iter_readv_writev do_dentry_open do_fault fput do_iter_(?:read|write) sock_sendmsg*
    sock_recvmsg* sock_common_[gs]etsockopt sys_[gs]etsockopt sys_connect* sys_bind sock_release rtnetlink_rcv_msg
    nfnetlink_rcv_msg genl_lock_dumpit netlink_dump netif_receive_skb* (?:compat_)?(?:sock|blkdev)_ioctl mmap_region
    system_call_exception do_syscall syscall_common handle_syscall do_sock_[gs]etsockopt genl_dumpit irq_thread_fn
""")
"""They call a handler through a pointer or a table."""

STALL_DETECTORS = Names("rcu_sched_clock_irq rcu_check_callbacks watchdog_timer_fn watchdog_overflow_callback")
TICK_ENTRIES = Names("""
    (?:asm_sysvec_)?apic_timer_interrupt *apic_timer_interrupt_entry* el1h_64_irq el1_irq irq_svc irq_usr
    ret_from_exception (?:end_repeat_|asm_exc_)?nmi
""")
"""Where the timer interrupt comes in. The stalled code lies beyond."""

FAMILIES = {
    "rtnl_lock": Names("rtnl_lock"),
    "synchronize_rcu": Names("synchronize_s?rcu* synchronize_sched* synchronize_net"),
    "smp_call_function": Names("smp_call_function* on_each_cpu*"),
}
"""Waits that catch any passer-by, so that the caller says nothing about the bug."""

_SYSCALL = re.compile(r"^(?:__(?:x64|x32|ia32|arm64|riscv|s390x?|se|do)_(?=sys_))")
_OLD_SYSCALL = re.compile(r"^(?:C_SYSC|compat_SyS|SYSC|SyS|ksys|__sys)_")


def spellings(function: str) -> list[str]:
    """A function's names, the one that is the same on every architecture first."""
    plain = _SYSCALL.sub("", function)
    return list(dict.fromkeys([plain, function, _OLD_SYSCALL.sub("sys_", plain), _OLD_SYSCALL.sub("", plain)]))
