/* What the parts of the runner share. */
#include <stdbool.h>

/* runner.c */
double now(void);
void say(const char *format, ...);
void fail(const char *what);

/* leaks.c */
int open_kmemleak(void);
void stop_automatic_scans(int kmemleak);
void hide_kmemleak(void);
void describe_object(int kmemleak, const char *address);
void scan_for_leaks(int kmemleak, double program_ended);

/* tracer.c */
void prepare_tracing(int log);
void continue_traced(void);
