/* The register writes that start each pass of the FPGA core. */
#ifndef SETTINGS_H
#define SETTINGS_H
#include "capture.h"

/* No register is written twice, and the command comes last. */
struct settings {
    unsigned count;
    struct setting writes[REGISTER_WORDS];
};

void survey_settings(const struct begin *begin, bool despeckle, struct settings *settings);
void encode_settings(const struct scene_fields *scene, bool blank, unsigned group,
                     struct settings *settings);

#endif
