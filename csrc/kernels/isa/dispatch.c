/* Chooses the kernels. Compiled for the baseline processor. */
#include "kernels/kernels.h"

#include <string.h>

ps_kernels ps_portable, ps_active;

PS_UNUSED static bool always(void) { return true; }

#ifdef PS_EMULATE_AVX512
#define ps_cpu_has_avx512 always
#endif
#ifdef PS_WITHOUT_AVX512 /* the checks' builds are slow to compile what they cannot run */
#define ps_cpu_has_avx512 NULL
#define ps_install_avx512 NULL
#endif
#ifdef __x86_64__
#define X86(function) function
#define ARM(function) NULL
#else
#define X86(function) NULL
#define ARM(function) function
#endif

/* From weakest to strongest. Each set is laid over those before it that the processor has. */
static const struct {
    const char *name;
    bool (*available)(void);
    void (*install)(ps_kernels *);
} sets[] = {
    {"portable", always, ps_install_portable},
    {"neon", ARM(always), ARM(ps_install_neon)},
    {"avx2", X86(ps_cpu_has_avx2), X86(ps_install_avx2)},
    {"avx512", X86(ps_cpu_has_avx512), X86(ps_install_avx512)},
};

bool ps_select_kernels(const char *cap) {
    ps_install_portable(&ps_portable);
    ps_active = ps_portable;
    for (size_t i = 0; i < PS_COUNT(sets); i++) {
        if (sets[i].available && sets[i].available()) {
            sets[i].install(&ps_active);
            ps_active.name = sets[i].name;
        }
        if (cap && strcmp(cap, sets[i].name) == 0) return true;
    }
    return cap == NULL;
}
