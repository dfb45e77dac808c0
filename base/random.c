/* Random text from the C library's cryptographic generator. */
#include "base/random.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void random_text(char *text, size_t len, const char *alphabet)
{
    for (size_t i = 0; i < len; i++)
        text[i] = alphabet[arc4random_uniform((uint32_t)strlen(alphabet))];
    text[len] = '\0';
}
