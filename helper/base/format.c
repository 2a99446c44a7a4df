#include "helper/base/format.h"

#include <string.h>
#include <time.h>

static nm_short_string_t format_short_string(const char *format, ...) G_GNUC_PRINTF(1, 2);
static nm_short_string_t format_short_string(const char *format, ...)
{
    nm_short_string_t result;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(result.str, sizeof result.str, format, arguments);
    va_end(arguments);
    return result;
}

nm_short_string_t nm_format_count(int64_t count)
{
    return count == NM_UNLIMITED ? format_short_string("-")
                                 : format_short_string("%" G_GINT64_FORMAT, count);
}

nm_short_string_t nm_format_money(nm_money_t money)
{
    nm_short_string_t result =
        format_short_string("%s%" G_GINT64_FORMAT ".%06d", money < 0 ? "-" : "",
                            ABS(money) / NM_MONEY_UNIT, (int)(ABS(money) % NM_MONEY_UNIT));
    for (char *last = result.str + strlen(result.str) - 1; *last == '0' && last[-2] != '.'; last--)
        *last = '\0';
    return result;
}

nm_short_string_t nm_format_rounded_money(nm_money_t money)
{
    return format_short_string("%.2f", nm_money_to_double(money));
}

nm_short_string_t nm_format_mib(int64_t mib)
{
    const char *unit = "MGTP";
    for (; mib && mib % 1024 == 0 && unit[1]; unit++)
        mib /= 1024;
    return format_short_string("%" G_GINT64_FORMAT "%cB", mib, *unit);
}

nm_short_string_t nm_format_duration(int64_t seconds)
{
    static const int64_t unit_lengths_s[] = {86400, 3600, 60, 1};
    static const char units[] = "dhms";
    seconds = MAX(seconds, 0);
    int i = 0;
    while (unit_lengths_s[i] > MAX(seconds, 1))
        i++;
    int64_t remainder =
        unit_lengths_s[i] > 1 ? seconds % unit_lengths_s[i] / unit_lengths_s[i + 1] : 0;
    if (!remainder)
        return format_short_string("%" G_GINT64_FORMAT "%c", seconds / unit_lengths_s[i], units[i]);
    return format_short_string("%" G_GINT64_FORMAT "%c%" G_GINT64_FORMAT "%c",
                               seconds / unit_lengths_s[i], units[i], remainder, units[i + 1]);
}

nm_short_string_t nm_format_timestamp(int64_t unix_s)
{
    nm_short_string_t result = {"-"};
    time_t timestamp = unix_s;
    struct tm parts;
    if (localtime_r(&timestamp, &parts))
        strftime(result.str, sizeof result.str, "%FT%T", &parts);
    return result;
}

nm_short_string_t nm_format_count_with_noun(int64_t count, const char *noun)
{
    return format_short_string("%" G_GINT64_FORMAT " %s%s", count, noun, count == 1 ? "" : "s");
}
