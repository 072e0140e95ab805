#define _DEFAULT_SOURCE
#include "request.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PASS_BYTES 0x1p52
enum { CORNERS = 4 };

static const char *const verb_names[VERBS] = {"capture", "file", "pass", "obey", "status", "trial"};

static bool unescape(char *text)
{
    char *out = text;
    for (; *text; text++, out++) {
        if ((*out = *text) != '%')
            continue;
        if (!isxdigit((uint8_t)text[1]) || !isxdigit((uint8_t)text[2]))
            return false;
        if (!(*out = strtol((char[]){text[1], text[2], '\0'}, NULL, 16)))
            return false;
        text += 2;
    }
    *out = '\0';
    return true;
}

/* Exactly `count` of them, with commas between. */
static bool read_numbers(const char *text, double *numbers, unsigned count)
{
    for (char *end; count--; text = end + 1, numbers++) {
        *numbers = strtod(text, &end);
        if (end == text || !isfinite(*numbers) || *end != (count ? ',' : '\0'))
            return false;
    }
    return true;
}

static bool is_count(double number, double limit)
{
    return number >= 0 && number <= limit && number == (uint64_t)number;
}

/* `limit` is 0 for a number that need not be whole. */
static const char *set_number(double *number, const char *text, double limit)
{
    if (!isnan(*number))
        return "is given twice";
    if (!read_numbers(text, number, 1))
        return "takes a number";
    return !limit || is_count(*number, limit) ? NULL : "is negative, too large or not whole";
}

static const char *set_text(const char **text, const char *value)
{
    const char *earlier = *text;
    *text = value;
    return earlier ? "is given twice" : NULL;
}

static const char *add_region(struct text_request *request, const char *text)
{
    double box[4];
    bool is_valid = read_numbers(text, box, 4);
    for (unsigned at = 0; is_valid && at < 4; at++)
        is_valid = is_count(box[at], UINT32_MAX);
    if (!is_valid)
        return "is X,Y,WIDTH,HEIGHT in whole pixels";
    if (request->frame.region_count == MAX_PARTS)
        return "is given too often";
    request->regions[request->frame.region_count++] =
        (struct region_fields){box[0], box[1], box[2], box[3]};
    return NULL;
}

static const char *set_corners(struct text_request *request, const char *text, double *poleward)
{
    const char *const rule = "takes four pairs of longitude and latitude, with commas between all";
    double degrees[CORNERS][2];
    if (!read_numbers(text, (double *)degrees, 2 * CORNERS))
        return rule;
    char *end = stpcpy(request->place, "\"corners\":[");
    for (unsigned corner = 0; corner < CORNERS; corner++) {
        double east = degrees[corner][0], north = degrees[corner][1];
        if (fabs(east) > 360 || fabs(north) > 90)
            return rule;
        *poleward = fabs(*poleward) >= fabs(north) ? *poleward : north;
        end += sprintf(end, "[%.7f,%.7f]%c", east, north, corner + 1 < CORNERS ? ',' : ']');
    }
    return set_text(&request->frame.place, request->place);
}

static const char *set_key(struct text_request *request, const char *key, const char *value,
                           double *poleward)
{
    struct camera_frame *frame = &request->frame;
    enum verb verb = request->verb;
    const struct {
        const char *key;
        double *number, limit;
    } numbers[] = {
        {"address", &request->address, UINT32_MAX},  {"rows", &request->rows, UINT32_MAX},
        {"sun_elevation", &frame->sun_elevation, 0}, {"latitude", &frame->latitude, 0},
        {"exposure_ms", &frame->exposure_ms, 0},     {"time", &frame->time, 0},
    };
    if (!strcmp(key, "bytes") && verb != VERB_FILE && verb != VERB_STATUS)
        return set_number(&request->bytes, value, verb == VERB_PASS ? MAX_PASS_BYTES : UINT32_MAX);
    if (verb != VERB_CAPTURE)
        return "is not a key of this request";
    for (unsigned at = 0; at < sizeof numbers / sizeof *numbers; at++)
        if (!strcmp(key, numbers[at].key))
            return set_number(numbers[at].number, value, numbers[at].limit);
    if (!strcmp(key, "file"))
        return set_text(&request->file, value);
    if (!strcmp(key, "name"))
        return set_text(&frame->name, value);
    if (!strcmp(key, "corners"))
        return set_corners(request, value, poleward);
    return strcmp(key, "region") ? "is not a key of capture" : add_region(request, value);
}

static const char *what_is_lacking(const struct text_request *request)
{
    bool has_bytes = !isnan(request->bytes), has_address = !isnan(request->address);
    if (request->verb == VERB_CAPTURE)
        return has_bytes + has_address + !!request->file == 1 &&
                       has_address != !!isnan(request->rows)
                   ? NULL
                   : "capture takes one of file=NAME, bytes=N, or address=A with rows=N";
    bool takes_none = request->verb == VERB_FILE || request->verb == VERB_STATUS;
    return has_bytes || takes_none ? NULL : "this request needs bytes=N";
}

const char *request_parse(char *line, struct text_request *request)
{
    static char complaint[160];
    const char *verb = strtok(line, " \t");
    for (request->verb = 0; !verb || strcmp(verb, verb_names[request->verb]);)
        if (++request->verb == VERBS)
            return "a request is capture, file, pass, obey, status or trial";
    struct camera_frame *frame = &request->frame;
    double poleward = NOT_KNOWN;
    *frame = (struct camera_frame){.regions = request->regions};
    frame->time = frame->sun_elevation = frame->latitude = frame->exposure_ms = NOT_KNOWN;
    request->bytes = request->address = request->rows = NOT_KNOWN;
    request->file = NULL;
    for (char *value; (value = strtok(NULL, " \t"));) {
        const char *key = strsep(&value, "=");
        const char *fault = !value             ? "needs =VALUE"
                            : !unescape(value) ? "has a % that is not %01 to %FF"
                                               : set_key(request, key, value, &poleward);
        if (fault) {
            snprintf(complaint, sizeof complaint, "'%.40s' %s", key, fault);
            return complaint;
        }
    }
    frame->latitude = isnan(frame->latitude) ? poleward : frame->latitude;
    return what_is_lacking(request);
}
