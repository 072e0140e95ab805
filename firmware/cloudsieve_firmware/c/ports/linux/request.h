/* A request's line: a verb, then KEY=VALUE words, in which %XX stands for any byte but 0. */
#ifndef REQUEST_H
#define REQUEST_H
#include "../../program/camera_frame.h"

enum verb { VERB_CAPTURE, VERB_FILE, VERB_PASS, VERB_OBEY, VERB_STATUS, VERB_TRIAL, VERBS };

/* A number that was not given is NOT_KNOWN. Texts point into the line. */
struct text_request {
    enum verb verb;
    double bytes, address, rows;
    const char *file;
    struct camera_frame frame;
    struct region_fields regions[MAX_PARTS];
    char place[160];
};

/* Returns NULL, or what is wrong with the line, which it overwrites. */
const char *request_parse(char *line, struct text_request *request);

#endif
