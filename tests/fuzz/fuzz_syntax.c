/* A job's source, as the host reads it to choose a file name. The input is the text itself. */
#include <string.h>

#include "mayfly/plan/syntax.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    const struct bytes code = {.data = (char *)input, .size = size};
    struct java_classes classes;
    javascript_needs_module(&code);
    java_find_classes(&code, &classes);
    /* Neither may become a path or an option. */
    REQUIRE(classes.public_class[0] && !strpbrk(classes.public_class, "/.-@"));
    REQUIRE(classes.main_class[0] && !strpbrk(classes.main_class, "/-@"));
    return 0;
}
