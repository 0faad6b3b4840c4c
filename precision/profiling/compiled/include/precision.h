/* Regions of C and C++ code, for a precision policy's [regions].
 *
 * A region ends in the function where it began, and its name is a literal. With a compiler other
 * than precision-cc or precision-c++, these calls do nothing. */
#ifndef PRECISION_H
#define PRECISION_H

#ifdef __PRECISION__
#ifdef __cplusplus
extern "C" {
#endif
void precision_open_region(const char *name, int condition, long length);
void precision_end(void);
#ifdef __cplusplus
}
#endif
#define precision_begin_if(name, condition) \
    precision_open_region("" name, !!(condition), sizeof(name) - 1)
#else
#define precision_begin_if(name, condition) ((void)(condition))
#define precision_end() ((void)0)
#endif

#define precision_begin(name) precision_begin_if(name, 1)

#endif
