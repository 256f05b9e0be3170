/* Stands in for bcryptprimitives.dll, which safetensors needs and Wine 8 lacks. */
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T n_bytes) {
    return RtlGenRandom(bytes, (ULONG)n_bytes);
}
