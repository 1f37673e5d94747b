/* What fi_getinfo promises, for both files of the provider. */
#ifndef WEFT_SIZES_H
#define WEFT_SIZES_H

#define WEFT_INJECT_SIZE 16384
#define WEFT_IOV_LIMIT 4 /* as with the stock providers; fabtests miscount longer vectors */
#define WEFT_ERR_DATA 256
#define WEFT_TAG_BITS (~0ULL >> 2)

/* FI_MR_BASIC and FI_MR_SCALABLE, which the headers of libfabric 2 warn of. */
#define WEFT_MR_BASIC 1
#define WEFT_MR_SCALABLE 2

#endif
