/* Messages on standard error. Each is one line, written whole, and names the rank and host. Safe on any thread. */
#pragma once

enum {
    GYRE_LOG_WARNING = 0, /* always shown */
    GYRE_LOG_PATHS = 1,   /* which path each call took, and why */
    GYRE_LOG_SETUP = 2,   /* devices, mappings, connections */
};

extern int gyre_log_level;

/* Until this is called, messages name no rank. */
void gyre_log_identify(int rank, const char *host);

void gyre_log_write(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define gyre_log(level, ...) ((level) <= gyre_log_level ? gyre_log_write(__VA_ARGS__) : (void)0)
#define gyre_warn(...) gyre_log_write(__VA_ARGS__)
