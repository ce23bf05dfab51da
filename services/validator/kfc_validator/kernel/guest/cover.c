/*
 * The part of vary.c that tells, by KCOV, which way each call took through the kernel. It follows that file's text.
 *
 *   h LEVEL START END   code to watch, in rising order: 0 near the patch, 1 of the crash, 2 changed, 3 of new lines
 *   e ID...             blocks and comparisons that an earlier guest has told of
 *   u WORDS             start to record, with this much room for each task
 *
 * A run that comes to a new block is made once more, to tell what the kernel compared its values with.
 */
enum { KFC_RANGES = 1024, KFC_IDS = 1 << 16, KFC_INIT = 0x80086301, KFC_ENABLE = 0x6364 };

static struct { unsigned long level, start, end; } kfc_range[KFC_RANGES];
static struct { long fd; unsigned long *words; } kfc_trace[KFC_TASKS];
static long kfc_ranges;
/* When each was last met. Shared memory costs a fork nothing. */
static int *kfc_met, kfc_stamp = 1;

static void kfc_obey_cover(long letter, long *field)
{
	long i;

	if (!kfc_met && (letter == 'h' || letter == 'e'))
		kfc_met = (int *)KFC_SYS(mmap, 0, KFC_IDS * sizeof(int), 3, 0x21, -1, 0);
	if (letter == 'h' && kfc_ranges < KFC_RANGES)
		__builtin_memcpy(&kfc_range[kfc_ranges++], field, sizeof(*kfc_range));
	for (i = 0; letter == 'e' && i < KFC_FIELDS; i++)
		kfc_met[field[i]] = 1;
	for (i = 0; letter == 'u' && i < KFC_TASKS; i++) {
		KFC_SYS(mount, (long)"debugfs", (long)"/sys/kernel/debug", (long)"debugfs");
		kfc_trace[i].fd = kfc_open("/sys/kernel/debug/kcov", 2);
		if (!KFC_SYS(ioctl, kfc_trace[i].fd, KFC_INIT, field[0]))
			kfc_trace[i].words = (void *)KFC_SYS(mmap, 0, 8 * field[0], 3, 1, kfc_trace[i].fd, 0);
	}
}

/* A task keeps its trace until it ends. What it has added since its last observed call is dropped. */
static void kfc_start_trace(struct kfc_result *result)
{
	long task, i;

	for (i = 0, task = kfc_trace->words ? KFC_SYS(gettid, 0) : 0; task && i < KFC_TASKS; i++) {
		if (__sync_bool_compare_and_swap(&kfc_shared->traced[i].task, 0, task))
			KFC_SYS(ioctl, kfc_trace[i].fd, KFC_ENABLE, kfc_shared->is_comparing);
		if (kfc_shared->traced[i].task == task && kfc_trace[i].words) {
			result->trace = i + 1;
			result->from = result->to = *kfc_trace[i].words = kfc_shared->traced[i].kept;
			return;
		}
	}
}

static void kfc_end_trace(struct kfc_result *result)
{
	if (result->trace)
		result->to = kfc_shared->traced[result->trace - 1].kept = *kfc_trace[result->trace - 1].words;
}

static long kfc_level(unsigned long address)
{
	long low = 0, high = kfc_ranges, middle;

	while (low < high) {
		if (address < kfc_range[middle = (low + high) / 2].start)
			high = middle;
		else if (address >= kfc_range[middle].end)
			low = middle + 1;
		else
			return kfc_range[middle].level;
	}
	return -1;
}

/* Gives a hash of the call's blocks for each level above 0, and returns whether any block is new. */
static long kfc_follow_trace(struct kfc_result *result, long *path)
{
	unsigned long *words = kfc_trace[result->trace - 1].words + 1;
	long length = 0, level, id, i;
	char line[900];

	kfc_stamp++;
	for (i = result->from; i < result->to; i++) {
		if (kfc_met[id = words[i] / 4 % KFC_IDS] == kfc_stamp || (level = kfc_level(words[i])) < 0)
			continue;
		if (!kfc_met[id] && length > 800) {
			KFC_SAY("met%s", line);
			length = 0;
		}
		if (!kfc_met[id])
			length += kfc_format(line + length, sizeof(line) - length, " %lx", id);
		kfc_met[id] = kfc_stamp;
		if (level)
			path[level - 1] = (path[level - 1] + id * id % 4093) % 4093 + 1;
	}
	if (length)
		KFC_SAY("met%s", line);
	return length > 0;
}

/* A record is a kind, two operands and an address. The kind's lowest bit says that the first operand is a constant. */
static void kfc_tell_comparisons(struct kfc_result *result)
{
	unsigned long *record = kfc_trace[result->trace - 1].words + 1 + 4 * result->from;
	long length = 0, level, id, i;
	char line[900];

	for (i = result->from; i < result->to; i++, record += 4) {
		id = (record[3] * 40503 + (record[0] & 1) * record[1] * 2654435761) / 4 % KFC_IDS;
		if (record[1] != record[2] && (record[1] || !(record[0] & 1)) && !kfc_met[id] && length < 800 &&
		    (level = kfc_level(record[3])) >= 0) {
			kfc_met[id] = 1;
			length += kfc_format(line + length, sizeof(line) - length, " %lx:%lx:%lx:%lx:%lx", id, level,
					     record[0], record[1], record[2]);
		}
		if (length >= 800 || (length && i + 1 == result->to)) {
			KFC_SAY("compared %lx.%lx.%lx%s", result->number, result->rank, result->extra, line);
			length = 0;
		}
	}
}
