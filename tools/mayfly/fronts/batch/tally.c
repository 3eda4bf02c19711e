#include "mayfly/fronts/batch/tally.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "mayfly/command/command.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define MAX_NAMED 10
#define ERASE_LINE "\r\033[K"

/* Returned by value, to be an argument of printf. */
struct words {
    char text[512];
};

static uint64_t tally_results(const struct tally *tally)
{
    uint64_t sum = 0;
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        sum += tally->verdicts[verdict];
    return sum;
}

void tally_begin(struct tally *tally, const uint64_t earlier[VERDICT_COUNT], bool shows_progress)
{
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        tally->verdicts[verdict] = earlier[verdict];
    tally->earlier = tally_results(tally);
    tally->start_ns = monotonic_ns();
    tally->shows_progress = shows_progress;
}

void tally_add(struct tally *tally, const struct result *result)
{
    tally->verdicts[result->verdict]++;
    if (result->verdict != VERDICT_INVALID && result->verdict != VERDICT_ERROR)
        return;
    uint64_t before = tally->named++;
    if (before > MAX_NAMED)
        return;
    flockfile(stderr);
    tally_erase_progress(tally);
    say("%s", before < MAX_NAMED ? result->message.text : "more such lines are in the results");
    funlockfile(stderr);
}

static double seconds_so_far(const struct tally *tally)
{
    return (double)(monotonic_ns() - tally->start_ns + 1) / NS_PER_SECOND;
}

static double rate(const struct tally *tally)
{
    return (double)(tally_results(tally) - tally->earlier) / seconds_so_far(tally);
}

static struct words time_in_words(double seconds)
{
    struct words words;
    uintmax_t whole = (uintmax_t)seconds;
    if (whole < 60)
        snprintf(words.text, sizeof words.text, "%.1fs", seconds);
    else if (whole < 3600)
        snprintf(words.text, sizeof words.text, "%jum%02jus", whole / 60, whole % 60);
    else
        snprintf(words.text, sizeof words.text, "%juh%02jum", whole / 3600, whole / 60 % 60);
    return words;
}

/* As in ": 3 ok, 1 failed", with `error` last. */
static struct words verdicts_in_words(const struct tally *tally)
{
    struct words words = {""};
    size_t used = 0;
    for (int i = 0; i < VERDICT_COUNT && used < sizeof words.text; i++) {
        enum verdict verdict = (VERDICT_OK + i) % VERDICT_COUNT;
        uintmax_t count = tally->verdicts[verdict];
        if (count > 0)
            used += (size_t)snprintf(words.text + used, sizeof words.text - used, "%s %ju %s",
                                     used ? "," : ":", count, verdict_name(verdict));
    }
    return words;
}

void tally_draw_progress(const struct tally *tally)
{
    if (!tally->shows_progress)
        return;
    uintmax_t done = tally_results(tally), total = tally->total;
    bool is_final = tally->total_is_final;
    double pace = rate(tally);
    char left[48] = "", line[256];
    if (is_final && pace > 0 && total >= done)
        snprintf(left, sizeof left, ", %s left", time_in_words((double)(total - done) / pace).text);
    snprintf(line, sizeof line, "%ju/%ju%s, %.1f jobs/s%s%s", done, total, is_final ? "" : "+",
             pace, left, verdicts_in_words(tally).text);
    /* A line that wrapped could not be erased. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, ERASE_LINE "%.*s", (window.ws_col ?: 80) - 1, line);
}

void tally_erase_progress(const struct tally *tally)
{
    if (tally->shows_progress)
        fputs(ERASE_LINE, stderr);
}

void tally_summarize(const struct tally *tally, const char *pace)
{
    uintmax_t done = tally_results(tally), total = tally->total;
    char of[32] = "", earlier[48] = "";
    if (done < total)
        snprintf(of, sizeof of, " of %ju", total);
    if (tally->earlier > 0)
        snprintf(earlier, sizeof earlier, " (%ju from before)", (uintmax_t)tally->earlier);
    say("%ju%s job%s%s%s", done, of, MAX(done, total) == 1 ? "" : "s", earlier,
        verdicts_in_words(tally).text);
    if (done > tally->earlier)
        say("%s, %.1f jobs/s, %s", time_in_words(seconds_so_far(tally)).text, rate(tally), pace);
}
