// The device code of the plugins here. Each gives 0 for success, as an `enqueue` does.
#pragma once

#include <cstdint>

struct CUstream_st;

/// x * clamp(alpha * x + beta, 0, 1)
int hard_swish(const void* x, void* y, int64_t count, bool is_half, float alpha, float beta,
               CUstream_st* stream);
/// x * sigmoid(beta * x)
int swish(const void* x, void* y, int64_t count, bool is_half, float beta, CUstream_st* stream);
