/*
 * Runs the program that follows this text many times, each time with other changes to its system calls.
 *
 * The program's calls reach kfc_call through stubs at the end of the file, which hide the C library's. A call is named
 * by its number and its rank among the places that make such a call. Nothing is included here, since the program
 * chooses its own headers.
 *
 * The plan is KFC_PLAN, or else the file "plan". Its numbers are hex, and each line is a letter and its fields:
 *
 *   w QUIET MOST   end a run that has made no new call for QUIET ms and sleeps, or for MOST ms
 *   k RANK         set up only once, and start each run at this fork(); before any run
 *   n FLAGS        give each run these namespaces
 *   t              keep the kernel alive after a report
 *   b              but not after an oops
 *   a              let allocations fail on demand
 *   c MS           wait, and count what the kernel holds
 *   r ID           a run in which each call is described
 *   v ID;CHANGE... a run; a change is a letter, the call's number and rank, and more fields:
 *
 *     s ARG VALUE                     set an argument
 *     m ARG OFFSET SIZE VALUE HOPS... write to the memory that it points to, after following the pointer at each HOP - 1
 *     o ARG NAME...                   take another file of the same folder, whose name the fields spell
 *     d RESULT                        leave the call out
 *     i WHEN NUMBER KINDS VALUES...   make another call before (0) or after (1) it, or on its result (2)
 *     g NUMBER RANK                   make that earlier call again after it
 *     x TIMES                         make it that many times more
 *     p                               make it over and over in another thread as well
 *     f N                             fail its Nth allocation
 *     z                               nothing; results are written from the first change on
 *
 * cover.c has more orders. What happens is written to the kernel's log, where it stays in order with a report.
 */
enum {
	KFC_SITES = 2048, KFC_RESULTS = 32, KFC_CHANGES = 8, KFC_FIELDS = 12, KFC_MADE = 32, KFC_PEEK = 128,
	KFC_REGIONS = 6, KFC_OUR_FDS = 200, KFC_CWD = -100, KFC_FORK = 57, KFC_PAGE = 4096, KFC_TASKS = 3,
	KFC_NO_RETURN = -512,
};

struct kfc_site { long place, number, rank, times, args[6]; };
struct kfc_change { long letter, number, rank, field[KFC_FIELDS]; };
struct kfc_result { long number, rank, extra, value, hash, is_begun, trace, from, to; };

static struct {
	long run, serving, sites, results, made, has_changed, has_failed, is_described, is_comparing;
	long last_news, longest_wait;
	struct { long task, kept; } traced[KFC_TASKS];
	struct kfc_site site[KFC_SITES];
	struct kfc_result result[KFC_RESULTS];
	struct { long is_mount, identity; char path[512]; } thing[KFC_MADE];
} *kfc_shared;

static struct kfc_change kfc_changes[KFC_CHANGES];
static long kfc_count, kfc_run, kfc_log, kfc_proc, kfc_namespaces, kfc_quiet = 1000, kfc_most = 5000, kfc_fork_rank;
static const char *kfc_plan;

extern int *kfc_errno(void) __asm__("__errno_location");
extern int kfc_libc_fork(void) __asm__("__fork");
extern int kfc_thread(long *, void *, void *(*)(void *), void *) __asm__("pthread_create");
extern int kfc_format(char *, unsigned long, const char *, ...) __asm__("snprintf");
extern int kfc_scan(const char *, const char *, ...) __asm__("sscanf");
extern unsigned long kfc_number(const char *, const char **, int) __asm__("strtoul");
extern char kfc_text[] __asm__("__executable_start"), kfc_text_end[] __asm__("etext"), kfc_end[] __asm__("edata");

static void kfc_obey_cover(long letter, long *field);
static void kfc_start_trace(struct kfc_result *result), kfc_end_trace(struct kfc_result *result);
static long kfc_follow_trace(struct kfc_result *result, long *path);
static void kfc_tell_comparisons(struct kfc_result *result);

static long kfc_raw(long number, const long *a)
{
	register long d __asm__("r10") = a[3], e __asm__("r8") = a[4], f __asm__("r9") = a[5];

	__asm__ volatile("syscall" : "+a"(number) : "D"(a[0]), "S"(a[1]), "d"(a[2]), "r"(d), "r"(e), "r"(f)
			 : "rcx", "r11", "memory");
	return number;
}

/* KFC_NR_name is defined before this text. */
#define KFC_SYS(name, ...) kfc_raw(KFC_NR_##name, (long[6]){ __VA_ARGS__ })
#define KFC_SAY(...) do { \
	char kfc_line[960] = "<3>kfc: "; \
	long kfc_length = 8 + kfc_format(kfc_line + 8, sizeof(kfc_line) - 9, __VA_ARGS__); \
	kfc_line[kfc_length] = '\n'; \
	KFC_SYS(write, kfc_log, (long)kfc_line, kfc_length + 1); \
} while (0)

static long kfc_now(void)
{
	long time[2];

	KFC_SYS(clock_gettime, 1, (long)time);
	return time[0] * 1000 + time[1] / 1000000;
}

static void kfc_sleep(long ms)
{
	KFC_SYS(nanosleep, (long)(long[]){ ms / 1000, ms % 1000 * 1000000 });
}

/* Out of the way of the numbers that the program expects. A relative path starts in /proc. */
static long kfc_open(const char *path, long flags)
{
	long low = KFC_SYS(openat, kfc_proc, (long)path, flags), high = KFC_SYS(fcntl, low, 0, KFC_OUR_FDS);

	KFC_SYS(close, low);
	return high;
}

static void kfc_store(const char *path, const char *text)
{
	long fd = kfc_open(path, 1);

	KFC_SYS(write, fd, (long)text, __builtin_strlen(text));
	KFC_SYS(close, fd);
}

static char *kfc_load(const char *path, char *text, long size)
{
	long fd = kfc_open(path, 0), length = 0, got;

	while ((got = KFC_SYS(read, fd, (long)text + length, size - 1 - length)) > 0)
		length += got;
	KFC_SYS(close, fd);
	text[length] = 0;
	return text;
}

/* How many of KFC_PEEK bytes can be read. The kernel reads a signal mask before it refuses the bad request. */
static long kfc_readable(long address)
{
	long in_page = KFC_PAGE - address % KFC_PAGE;

	if (address < 16 * KFC_PAGE || KFC_SYS(rt_sigprocmask, -1, address & -8, 0, 8) != -22)
		return 0;
	return in_page >= KFC_PEEK || kfc_readable(address + in_page) ? KFC_PEEK : in_page;
}

/* The program is not optimised, so its frames are linked. Its helpers' calls count once for each of their callers. */
static struct kfc_site *kfc_site_of(long number, long place, long *frame)
{
	long rank = 1, i;

	for (i = 0; i < 2 && (unsigned long)((char *)frame - (char *)&i) < 1 << 16; i++, frame = (long *)frame[0]) {
		if (frame[1] < (long)kfc_text || frame[1] > (long)kfc_text_end)
			break;
		place = place * 1000003 + frame[1];
	}
	for (i = 0; i < kfc_shared->sites && i < KFC_SITES; i++) {
		if (kfc_shared->site[i].number == number && kfc_shared->site[i].place == place)
			return &kfc_shared->site[i];
		rank += kfc_shared->site[i].number == number;
	}
	if ((i = __sync_fetch_and_add(&kfc_shared->sites, 1)) >= KFC_SITES)
		return 0;
	kfc_shared->site[i] = (struct kfc_site){ place, number, rank };
	return &kfc_shared->site[i];
}

static void kfc_note_news(void)
{
	long now = kfc_now();

	if (now - kfc_shared->last_news > kfc_shared->longest_wait)
		kfc_shared->longest_wait = now - kfc_shared->last_news;
	kfc_shared->last_news = now;
}

static void kfc_describe_memory(struct kfc_site *site, long arg, long address, long hops, long *regions)
{
	long size = kfc_readable(address), i;
	char hex[2 * KFC_PEEK + 1];

	if (!size || (hops && address < (long)kfc_text_end) || ++*regions > KFC_REGIONS)
		return;
	for (i = 0; i < 2 * size; i++)
		hex[i] = "0123456789abcdef"[((unsigned char *)address)[i / 2] >> (i % 2 ? 0 : 4) & 15];
	hex[i] = 0;
	KFC_SAY("memory %lx.%lx %lx %lx %s", site->number, site->rank, arg, hops, hex);
	kfc_note_news();
	for (i = 0; hops < 256 && i + 8 <= size && i < 40; i += 8)
		kfc_describe_memory(site, arg, *(long *)(address + i), hops << 8 | (i + 1), regions);
}

static void kfc_describe_folder(struct kfc_site *site, long arg, const char *path)
{
	char list[4096], names[900] = "", *slash = __builtin_strrchr(path, '/');
	long fd, size, at, length = 0;

	if (*path != '/')
		return;
	kfc_format(list, sizeof(list), "%.*s/", (int)(slash - path), path);
	size = KFC_SYS(getdents64, fd = kfc_open(list, 0), (long)list, sizeof(list));
	KFC_SYS(close, fd);
	for (at = 0; at < size && length < 600; at += *(short *)(list + at + 16))
		if (list[at + 18] == 8)
			length += kfc_format(names + length, sizeof(names) - length, " %s", list + at + 19);
	KFC_SAY("beside %lx.%lx %lx%s", site->number, site->rank, arg, names);
}

static void kfc_describe(struct kfc_site *site, long *a)
{
	long i, regions;

	KFC_SAY("made %lx.%lx %lx %lx %lx %lx %lx %lx %lx", site->number, site->rank, kfc_now(), a[0], a[1], a[2], a[3],
		a[4], a[5]);
	for (i = 0; i < 6; i++)
		if (kfc_reads(site->number) >> i & 1)
			kfc_describe_memory(site, i, a[i], 0, (regions = 0, &regions));
	i = site->number == KFC_NR_openat;
	if ((i || site->number == KFC_NR_open) && kfc_readable(a[i]) && !KFC_SYS(access, a[i]))
		kfc_describe_folder(site, i, (char *)a[i]);
}

/* Looks at the first reply that waits on a netlink socket to which the call sends. It is 0 for any other call. */
static long kfc_netlink_reply(long number, long fd, int reply[5])
{
	int family = 0, size = sizeof(family);

	if (number == KFC_NR_sendto || number == KFC_NR_sendmsg || number == KFC_NR_write)
		KFC_SYS(getsockopt, fd, 1, 39, (long)&family, (long)&size);
	return family == 16 ? KFC_SYS(recvfrom, fd, (long)reply, 20, 0x42) : 0;
}

/* Makes the call, and keeps its result with a hash of what it wrote near its pointers, but for the process's id. */
static long kfc_observed(struct kfc_site *site, long extra, long number, long *a)
{
	long at = __sync_fetch_and_add(&kfc_shared->results, kfc_shared->has_changed), size[6], value, hash = 0, i, j;
	long count = kfc_arguments(number), process = KFC_SYS(getpid, 0);
	unsigned char before[6][KFC_PEEK];
	int reply[5], awaits_reply;
	struct kfc_result own = { site->number, site->rank, extra, KFC_NO_RETURN, 0, 1 };

	if (!kfc_shared->is_described && (!kfc_shared->has_changed || at >= KFC_RESULTS))
		return kfc_raw(number, a);
	for (i = 0; i < count; i++)
		__builtin_memcpy(before[i], (void *)a[i], size[i] = kfc_readable(a[i]));
	awaits_reply = kfc_netlink_reply(number, a[0], reply) == -11;
	kfc_start_trace(&own);
	if (!kfc_shared->is_described)
		kfc_shared->result[at] = own;
	own.value = value = kfc_raw(number, a);
	kfc_end_trace(&own);
	/* Netlink refuses a request with NLMSG_ERROR, which few reproducers read. */
	if (awaits_reply && kfc_netlink_reply(number, a[0], reply) == 20 && (short)reply[1] == 2 && reply[4] < 0)
		own.value = reply[4];
	for (i = 0; i < count; i++)
		if (size[i] && kfc_readable(a[i]) == size[i] && __builtin_memcmp(before[i], (void *)a[i], size[i]))
			for (j = 0; j < size[i]; j++)
				if (before[i][j] != ((unsigned char *)a[i])[j] && (size[i] % 4 || ((int *)a[i])[j / 4] != process))
					hash = (hash * 31 + j * 256 + ((unsigned char *)a[i])[j]) % 65521;
	own.hash = hash;
	if (kfc_shared->is_described)
		KFC_SAY("results %lx.%lx.0=%ld:%lx", site->number, site->rank, own.value, hash);
	else if (kfc_shared->run == kfc_run)
		kfc_shared->result[at] = own;
	return value;
}

static long kfc_failing(long nth, long number, long *a)
{
	long fd = kfc_open("thread-self/fail-nth", 2), value;
	char text[24];

	KFC_SYS(write, fd, (long)text, kfc_format(text, sizeof(text), "%ld", nth));
	value = kfc_raw(number, a);
	if (KFC_SYS(pread64, fd, (long)text, sizeof(text), 0) > 0 && text[0] == '0')
		kfc_shared->has_failed = 1;
	KFC_SYS(write, fd, (long)"0", 1);
	KFC_SYS(close, fd);
	return value;
}

static void kfc_poke(long *field, long *a)
{
	long address = a[field[0]], *hop;

	for (hop = field + 4; *hop && kfc_readable(address + *hop - 1) >= 8; hop++)
		address = *(long *)(address + *hop - 1);
	if (!*hop && kfc_readable(address + field[1]) >= field[2])
		__builtin_memcpy((char *)address + field[1], field + 3, field[2]);
}

/* Each hex digit of KINDS says what one argument is: see Source in plans.py, as for the places in the scratch. */
static void kfc_insert(struct kfc_site *site, long extra, long *field, long *a, long subject)
{
	static long scratch[32 + KFC_PAGE / 8], held[6][32], last;
	long own[6], i, is_addressed = site->number == KFC_NR_sendto;
	long ready[] = { a[1], a[2], is_addressed * a[4], is_addressed * a[5], (long)scratch, 1, 0, 0, 0,
			 0xffffL << 32 | (unsigned int)subject, 64, 0x63666b };

	__builtin_memcpy(scratch, ready, sizeof(ready));
	kfc_format((char *)(scratch + 16), 64, "/proc/self/fdinfo/%d", (int)subject);
	for (i = 0; i < 6; i++) {
		long value = field[3 + i], kind = field[2] >> 4 * i & 15;

		*held[i] = value;
		own[i] = kind == 1 ? a[value] : kind == 2 ? subject : kind == 3 ? last : kind == 6 ? (long)held[i] :
			 kind == 4 ? (long)scratch + value : kind == 5 ? ((int *)scratch)[value / 4] : value;
	}
	last = site->times == 1 ? kfc_observed(site, extra, field[1], own) : kfc_raw(field[1], own);
}

static void *kfc_race(void *data)
{
	struct kfc_site *site = data;
	long i;

	for (i = 0; i < 200; i++)
		kfc_raw(site->number, site->args);
	return 0;
}

/* Tells one file from another, and is 0 for none. */
static long kfc_identity(const char *path)
{
	long status[18];

	return KFC_SYS(lstat, (long)path, (long)status) ? 0 : status[0] << 32 ^ status[1];
}

/* What a run creates or mounts is taken away after it, if that is still what the path means outside the run. */
static void kfc_remember(const char *path, long is_mount)
{
	long at = __sync_fetch_and_add(&kfc_shared->made, 1);
	char folder[256] = "";

	if (*path != '/')
		KFC_SYS(getcwd, (long)folder, sizeof(folder));
	if (at < KFC_MADE) {
		kfc_shared->thing[at].is_mount = is_mount;
		kfc_shared->thing[at].identity = kfc_identity(path);
		kfc_format(kfc_shared->thing[at].path, sizeof(kfc_shared->thing[at].path), "%s/%s", folder, path);
	}
}

static long kfc_changed(struct kfc_site *site, long *a)
{
	long is_first = !__sync_fetch_and_add(&site->times, 1), is_dropped = 0, nth = 0, value = 0, id, i;
	struct kfc_change *own[KFC_CHANGES + 1], **end = own, **each;
	const char *path;
	char other[512];

	for (i = 0; i < kfc_count; i++)
		if (kfc_changes[i].number == site->number && kfc_changes[i].rank == site->rank)
			*end++ = &kfc_changes[i];
	if (is_first)
		kfc_note_news();
	if (is_first && kfc_shared->is_described)
		kfc_describe(site, a);
	for (each = own; each < end; each++) {
		long *field = (*each)->field, letter = (*each)->letter;

		kfc_shared->has_changed = 1;
		if (letter == 's')
			a[field[0]] = field[1];
		if (letter == 'm')
			kfc_poke(field, a);
		if (letter == 'o' && kfc_readable(a[field[0]]) && *(path = (char *)a[field[0]]) == '/' && path != other) {
			kfc_format(other, sizeof(other), "%.*s/%s", (int)(__builtin_strrchr(path, '/') - path), path, field + 1);
			a[field[0]] = (long)other;
		}
		if (letter == 'i' && !field[0])
			kfc_insert(site, 1 + each - own, field, a, a[0]);
		if (letter == 'd')
			is_dropped = 1, value = field[0];
		if (letter == 'f' && is_first)
			nth = field[0];
	}
	__builtin_memcpy(site->args, a, sizeof(site->args));
	for (each = own; each < end; each++)
		if ((*each)->letter == 'p' && is_first && !kfc_thread(&id, 0, kfc_race, site))
			KFC_SYS(sched_yield, 0);
	if (!is_dropped) {
		long arg = kfc_run ? kfc_creates(site->number) - 1 : -1, is_mount = site->number == KFC_NR_mount;
		long before = arg < 0 ? 0 : kfc_identity((char *)a[arg]), after;

		value = nth ? kfc_failing(nth, site->number, a) :
			is_first ? kfc_observed(site, 0, site->number, a) : kfc_raw(site->number, a);
		after = arg < 0 || value < 0 || (before && !is_mount) ? 0 : kfc_identity((char *)a[arg]);
		if (after && after != before)
			kfc_remember((char *)a[arg], is_mount);
	}
	for (each = own; each < end; each++) {
		long *field = (*each)->field;

		if ((*each)->letter == 'i' && field[0])
			kfc_insert(site, 1 + each - own, field, a, field[0] == 2 ? value : a[0]);
		for (i = 0; (*each)->letter == 'g' && i < kfc_shared->sites && i < KFC_SITES; i++)
			if (kfc_shared->site[i].number == field[0] && kfc_shared->site[i].rank == field[1])
				is_first ? kfc_observed(site, 1 + each - own, field[0], kfc_shared->site[i].args) :
					   kfc_raw(field[0], kfc_shared->site[i].args);
		for (i = 0; (*each)->letter == 'x' && is_first && i < field[0]; i++)
			i + 1 < field[0] ? kfc_raw(site->number, a) : kfc_observed(site, 1 + each - own, site->number, a);
	}
	if (is_first)
		kfc_note_news();
	return value;
}

static long kfc_lines(const char *text)
{
	long count = 0;

	while (*text)
		count += *text++ == '\n';
	return count;
}

/* Returns the number of entries. With `shrink`, each is a slab cache that is made to give up its free objects. */
static long kfc_entries(const char *folder, long shrink)
{
	long fd = kfc_open(folder, 0), count = 0, size, at;
	char list[8192], path[320];

	while ((size = KFC_SYS(getdents64, fd, (long)list, sizeof(list))) > 0) {
		for (at = 0; at < size; at += *(short *)(list + at + 16), count++) {
			kfc_format(path, sizeof(path), "%s/%s/shrink", folder, list + at + 19);
			if (shrink && list[at + 18] == 4)
				kfc_store(path, "1");
		}
	}
	KFC_SYS(close, fd);
	return count;
}

static void kfc_take_stock(long ms)
{
	static char text[1 << 18];
	long tasks = 0, files = 0, active, size, length = 0;
	char name[64], line[900], *at;

#define KFC_LINES(path) kfc_lines(kfc_load(path, text, sizeof(text)))
	KFC_SYS(sync, 0);
	kfc_store("sys/vm/drop_caches", "2");
	kfc_sleep(ms);
	kfc_scan(kfc_load("loadavg", text, sizeof(text)), "%*s %*s %*s %*d/%ld", &tasks);
	kfc_scan(kfc_load("sys/fs/file-nr", text, sizeof(text)), "%ld", &files);
	KFC_SAY("stock tasks=%ld files=%ld mounts=%ld devices=%ld keys=%ld IPC_objects=%ld", tasks, files,
		KFC_LINES("self/mounts"),
		KFC_LINES("net/dev") + kfc_entries("/sys/dev/char", 0) + kfc_entries("/sys/dev/block", 0),
		KFC_LINES("keys"), KFC_LINES("sysvipc/msg") + KFC_LINES("sysvipc/sem") + KFC_LINES("sysvipc/shm"));
	/* Without that, the counts hold what KASAN and each processor keep back. */
	if (!kfc_entries("/sys/kernel/slab", 1))
		return;
	for (at = kfc_load("slabinfo", text, sizeof(text)); (at = __builtin_strchr(at, '\n')); at++) {
		if (kfc_scan(at, "%63s %ld %*d %ld", name, &active, &size) == 3)
			length += kfc_format(line + length, sizeof(line) - length, " %s/%ld=%ld", name, size, active);
		if (length > 800 || (length && !at[1])) {
			KFC_SAY("slabs%s", line);
			length = 0;
		}
	}
}

static long kfc_is_idle(void)
{
	char text[128];
	long running = 0;

	kfc_scan(kfc_load("loadavg", text, sizeof(text)), "%*s %*s %*s %ld", &running);
	return running <= 1;
}

/* Returns whether the run's processes have all gone in time. */
static long kfc_await(long child, long quiet, long most)
{
	long child_signal = 1 << 16, got;

	while ((got = KFC_SYS(wait4, -child, 0, 0x40000001)) >= 0) {
		long waited = kfc_now() - kfc_shared->last_news;

		if (waited > most || (waited > quiet && kfc_is_idle()))
			return 0;
		if (!got)
			KFC_SYS(rt_sigtimedwait, (long)&child_signal, 0, (long)(long[]){ 0, 30000000 }, 8);
	}
	return 1;
}

/* Returns whether the run has come to new code. */
static long kfc_finish_run(long child, long sites)
{
	long has_ended = kfc_await(child, kfc_quiet, kfc_most), length = 0, is_new = 0, i;
	char line[900] = "";

	kfc_shared->run++;
	KFC_SYS(kill, -child, 9);
	kfc_shared->last_news = kfc_now();
	if (!kfc_await(child, 1 << 30, 8000 + 2 * kfc_most)) {
		KFC_SAY("plan stuck");
		KFC_SYS(exit_group, 1);
	}
	while (KFC_SYS(wait4, -1, 0, 0x40000001) > 0)
		;
	for (i = kfc_shared->made < KFC_MADE ? kfc_shared->made : KFC_MADE; i--;) {
		long path = (long)kfc_shared->thing[i].path;

		if (kfc_identity((char *)path) != kfc_shared->thing[i].identity)
			continue;
		if (kfc_shared->thing[i].is_mount)
			KFC_SYS(umount2, path, 2);
		else if (KFC_SYS(unlink, path))
			KFC_SYS(rmdir, path);
	}
	for (i = 0; i < KFC_RESULTS && length < 800; i++) {
		struct kfc_result *each = &kfc_shared->result[i];
		long path[3] = { 0 };

		if (each->trace && kfc_shared->is_comparing)
			kfc_tell_comparisons(each);
		else if (each->trace)
			is_new |= kfc_follow_trace(each, path);
		if (each->is_begun)
			length += kfc_format(line + length, sizeof(line) - length, " %lx.%lx.%lx=%ld:%lx", each->number,
					     each->rank, each->extra, each->value, each->hash);
		if (path[0] || path[1] || path[2])
			length += kfc_format(line + length, sizeof(line) - length, "/%lx/%lx/%lx", path[0], path[1], path[2]);
	}
	for (i = sites; kfc_shared->is_described && i < kfc_shared->sites && i < KFC_SITES; i++)
		if (kfc_shared->site[i].number == KFC_FORK && kfc_shared->site[i].times > 1)
			KFC_SAY("loop %lx", kfc_shared->site[i].rank);
	if (!kfc_shared->is_comparing)
		KFC_SAY("ended %lx %lx %lx%s", has_ended, kfc_shared->has_failed, kfc_shared->longest_wait, line);
	kfc_shared->sites = sites;
	return is_new;
}

static void kfc_enter_run(long id, long signals)
{
	struct { char name[16]; long flags[3]; } loopback = { "lo", { 0x41 } };
	char name[16];
	long fd, bit;

	KFC_SYS(setsid, 0);
	KFC_SYS(rt_sigprocmask, 2, (long)&signals, 0, 8);
	kfc_format(name, sizeof(name), "kfc-run-%lx", id);
	KFC_SYS(prctl, 15, (long)name);
	for (bit = 1; bit <= kfc_namespaces; bit *= 2) {
		if (kfc_namespaces & bit && !KFC_SYS(unshare, bit)) {
			KFC_SYS(ioctl, fd = KFC_SYS(socket, 2, 2), 0x8914, (long)&loopback);
			KFC_SYS(close, fd);
		}
	}
}

/* Reads up to the next change or line. */
static long kfc_read_fields(long *field)
{
	long letter = *kfc_plan++;

	while (*kfc_plan == ' ')
		*field++ = kfc_number(kfc_plan, &kfc_plan, 16);
	return letter;
}

static void kfc_obey(long letter, long *field)
{
	kfc_obey_cover(letter, field);
	if (letter == 'w')
		kfc_quiet = field[0], kfc_most = field[1];
	if (letter == 'n')
		kfc_namespaces = field[0];
	if (letter == 'c')
		kfc_take_stock(field[0]);
	if (letter == 't') {
		kfc_store("sys/kernel/panic_on_warn", "0");
		kfc_store("sys/kernel/panic_on_oops", "0");
	}
	if (letter == 'b')
		kfc_store("sys/kernel/panic_on_oops", "1");
	if (letter == 'a') {
		KFC_SYS(mount, (long)"debugfs", (long)"/sys/kernel/debug", (long)"debugfs");
		kfc_store("/sys/kernel/debug/failslab/ignore-gfp-wait", "N");
		kfc_store("/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N");
		kfc_store("/sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem", "N");
		kfc_store("/sys/kernel/debug/fail_page_alloc/min-order", "0");
		/* One line for each, since a whole stack is slow to print. */
		kfc_store("/sys/kernel/debug/failslab/verbose", "1");
		kfc_store("/sys/kernel/debug/fail_page_alloc/verbose", "1");
	}
}

/* Returns in the process of each run, or to let the program get to the fork() at which they start. */
static void kfc_follow_plan(void)
{
	long sites = kfc_shared->sites, child_signal = 1 << 16, signals, field[KFC_FIELDS], exhausted[2] = { -1 }, child;

	KFC_SYS(prctl, 36, 1);
	KFC_SYS(rt_sigprocmask, 0, (long)&child_signal, (long)&signals, 8);
	for (; *kfc_plan; kfc_plan++) {
		long letter = kfc_read_fields(__builtin_memset(field, 0, sizeof(field)));

		__builtin_memset(kfc_changes, 0, sizeof(kfc_changes));
		for (kfc_count = 0; *kfc_plan == ';'; kfc_count++) {
			kfc_plan++;
			kfc_changes[kfc_count].letter = kfc_read_fields(&kfc_changes[kfc_count].number);
		}
		kfc_obey(letter, field);
		if (letter == 'k') {
			kfc_fork_rank = field[0];
			kfc_plan++;
			KFC_SYS(rt_sigprocmask, 2, (long)&signals, 0, 8);
			return;
		}
		if (letter != 'r' && letter != 'v')
			continue;
		/* The call makes fewer allocations than that. */
		if (kfc_changes->letter == 'f' && kfc_changes->number == exhausted[0] && kfc_changes->rank == exhausted[1])
			continue;
		KFC_SAY("run %lx", field[0]);
		do {
			kfc_shared->results = kfc_shared->made = kfc_shared->has_changed = kfc_shared->has_failed = 0;
			kfc_shared->is_described = letter == 'r';
			kfc_shared->longest_wait = 0;
			kfc_shared->last_news = kfc_now();
			__builtin_memset(kfc_shared->result, 0, sizeof(kfc_shared->result));
			__builtin_memset(kfc_shared->traced, 0, sizeof(kfc_shared->traced));
			kfc_run = ++kfc_shared->run;
			if (!(child = kfc_libc_fork()))
				return kfc_enter_run(field[0], signals);
			/* Until the child has its own group, there is none to wait for. */
			while (child > 0 && KFC_SYS(getpgid, child) == KFC_SYS(getpgid, 0))
				KFC_SYS(sched_yield, 0);
		} while (child > 0 && (kfc_shared->is_comparing = kfc_finish_run(child, sites)));
		if (child < 0)
			break;
		if (kfc_changes->letter == 'f' && !kfc_shared->has_failed)
			exhausted[0] = kfc_changes->number, exhausted[1] = kfc_changes->rank;
	}
	KFC_SAY("plan done");
	/* A program that waits for us would go on to make another like us. */
	while (kfc_fork_rank)
		kfc_sleep(1000);
	KFC_SYS(exit_group, 0);
}

static long kfc_fork(struct kfc_site *site)
{
	if (site && !site->times++ && kfc_shared->is_described)
		kfc_describe(site, site->args);
	if (!site || kfc_run || site->rank != kfc_fork_rank)
		return kfc_libc_fork();
	while (__sync_fetch_and_add(&kfc_shared->serving, 1))
		kfc_sleep(1000000);
	kfc_follow_plan();
	return 0;
}

/* The stubs have pushed the six arguments below the return address. */
__attribute__((used)) static long kfc_call(long *a, long number, long *frame)
{
	struct kfc_site *site = kfc_shared ? kfc_site_of(number, a[7], frame) : 0;
	long value;

	/* A process that has left its run's group must not meddle in the next run. */
	if (kfc_run && kfc_run != kfc_shared->run)
		KFC_SYS(exit_group, 0);
	if (number == KFC_FORK)
		return kfc_fork(site);
	value = site ? kfc_changed(site, a) : kfc_raw(number, a);
	if (value >= 0 || value < -4095)
		return value;
	*kfc_errno() = -value;
	return -1;
}

__attribute__((constructor(102))) static void kfc_start(void)
{
#ifdef KFC_PLAN
	kfc_plan = KFC_PLAN;
#else
	static char plan[1 << 20];

	kfc_proc = KFC_CWD;
	kfc_plan = kfc_load("plan", plan, sizeof(plan));
#endif
	kfc_proc = kfc_open("/proc", 0);
	kfc_log = kfc_open("/dev/kmsg", 1);
	kfc_shared = (void *)KFC_SYS(mmap, 0, sizeof(*kfc_shared), 3, 0x21, -1, 0);
	/* A change may be to a string constant. */
	KFC_SYS(mprotect, (long)kfc_text, kfc_end - kfc_text, 7);
	kfc_follow_plan();
}

__asm__(".text\n"
	"kfc_from_syscall: mov %edi, %eax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx; mov %r8, %rcx\n"
	"	mov %r9, %r8; mov 8(%rsp), %r9\n"
	"kfc_from_stub: push %rax; push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi\n"
	"	mov %rsp, %rdi; mov %eax, %esi; mov %rbp, %rdx; call kfc_call; add $56, %rsp; ret\n");
