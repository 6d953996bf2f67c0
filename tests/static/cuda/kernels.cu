// Ordinary kernels. A trailing comment marks the line of each expected finding.
#include <cstdio>
#include <cuda_fp16.h>
#include <mma.h>

__global__ void transpose_naive(const float* in, float* out, int n) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < n && y < n) out[x * n + y] = in[y * n + x];  // expect: uncoalesced_global
}

__global__ void transpose_tiled(const float* in, float* out, int n) {
  __shared__ float tile[32][32];
  tile[threadIdx.y][threadIdx.x] = in[(blockIdx.y * 32 + threadIdx.y) * n + blockIdx.x * 32 + threadIdx.x];
  __syncthreads();
  out[(blockIdx.x * 32 + threadIdx.y) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];  // expect: bank_conflicts
}

template <int PITCH, bool SWIZZLE> __global__ void transpose_fixed(const float* in, float* out, int n) {
  __shared__ float tile[32][PITCH];
  int x = threadIdx.x;
  for (int y = threadIdx.y, i = 0; i < 4; y += 8, ++i) tile[y][SWIZZLE ? x ^ y : x] = in[(blockIdx.y * 32 + y) * n + blockIdx.x * 32 + x];
  __syncthreads();
  for (int y = threadIdx.y, i = 0; i < 4; y += 8, ++i) out[(blockIdx.x * 32 + y) * n + blockIdx.y * 32 + x] = tile[x][SWIZZLE ? x ^ y : y];
}
template __global__ void transpose_fixed<33, false>(const float*, float*, int);
template __global__ void transpose_fixed<32, true>(const float*, float*, int);

__global__ void add_vectors(const float* a, const float* b, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] + b[i];  // expect: narrow_access
}

__global__ void add_packed(const float4* a, const float4* b, float4* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 x = a[i], y = b[i];
  out[i] = {x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w};
}

__global__ void add_halves(const half* a, half* out, size_t n) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] + a[i + n];  // expect: narrow_access
}

__global__ void find_maximum(const float* in, float* out, int n) {
  float best = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) best = fmaxf(best, in[i]);  // expect: narrow_access
  for (int offset = 16; offset; offset /= 2) best = fmaxf(best, __shfl_xor_sync(~0u, best, offset));
  if (threadIdx.x % 32 == 0) out[blockIdx.x * 8 + threadIdx.x / 32] = best;
}

__device__ inline float scale_value(float x) {
  return x * 0.1 + 0.3;  // expect: fp64
}
__global__ void scale_with_literal(float* data) { data[threadIdx.x] = scale_value(threadIdx.x); }

__global__ void scale_doubles(double* data, double factor) { data[blockIdx.x * blockDim.x + threadIdx.x] *= factor; }

__global__ void reduce_tree(const float* in, float* out) {
  __shared__ float partial[1024];
  partial[threadIdx.x] = in[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = blockDim.x / 2; step; step /= 2) {
    __syncthreads();  // expect: barrier
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

__global__ void reduce_atomic(const float* in, float* out) {
  atomicAdd(out, in[blockIdx.x * blockDim.x + threadIdx.x]);  // expect: atomics
}

__global__ void reduce_shuffle(const float4* in, float* out, int n) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    float4 v = in[i];
    sum += v.x + v.y + v.z + v.w;
  }
  for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
  if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

__global__ void sum_rows(const float* in, float* out, int columns) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int i = 0; i < columns; ++i) sum += in[size_t(row) * columns + i];  // expect: uncoalesced_global
  out[row] = sum;
}

__global__ void multiply_naive(const float* a, const float* b, float* c, int n) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];  // expect: no_tensor_cores
  c[row * n + column] = sum;
}

__global__ void multiply_tiled(const float* a, const float* b, float* c, int n) {
  __shared__ float left[32][32], right[32][32];
  int row = blockIdx.y * 32 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
  float sum = 0;
  for (int base = 0; base < n; base += 32) {
    left[threadIdx.y][threadIdx.x] = a[row * n + base + threadIdx.x];
    right[threadIdx.y][threadIdx.x] = b[(base + threadIdx.y) * n + column];
    __syncthreads();
    for (int k = 0; k < 32; ++k) sum += left[threadIdx.y][k] * right[k][threadIdx.x];  // expect: no_tensor_cores
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__global__ void multiply_wmma(const half* a, const half* b, float* c, int n) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) half left[16][24], right[16][24];
  fragment<matrix_a, 16, 16, 16, half, row_major> left_fragment;
  fragment<matrix_b, 16, 16, 16, half, col_major> right_fragment;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  int row = threadIdx.x / 2, column = threadIdx.x % 2 * 8;
#pragma unroll 1
  for (int k = 0; k < n; k += 16) {
    *(uint4*)&left[threadIdx.x % 16][threadIdx.x / 16 * 8] = *(const uint4*)&a[(blockIdx.y * 16 + row) * n + k + column];
    *(uint4*)&right[threadIdx.x % 16][threadIdx.x / 16 * 8] = *(const uint4*)&b[(blockIdx.x * 16 + row) * n + k + column];
    __syncthreads();
    load_matrix_sync(left_fragment, left[0], 24);
    load_matrix_sync(right_fragment, right[0], 24);
    mma_sync(sums, left_fragment, right_fragment, sums);
    __syncthreads();
  }
  store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, sums, n, mem_row_major);
}

__global__ void multiply_vector(const float4* matrix, const float4* vector, float* out, int n) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 32) {
    float4 m = matrix[blockIdx.x * n + i], v = vector[i];
    sum += m.x * v.x + m.y * v.y + m.z * v.z + m.w * v.w;
  }
  for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

__global__ void normalize_row(const float4* in, float4* out, int n) {
  float4 v = in[blockIdx.x * 32 + threadIdx.x];
  float squares = v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  for (int offset = 16; offset; offset /= 2) squares += __shfl_xor_sync(~0u, squares, offset);
  float scale = 1.0f / sqrtf(squares / n + 1e-5f);
  out[blockIdx.x * 32 + threadIdx.x] = {v.x * scale, v.y * scale, v.z * scale, v.w * scale};
}

__global__ void smooth_image(const float* in, float* out, int n) {
  int i = (blockIdx.y * blockDim.y + threadIdx.y) * n + blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

// The slow path of sinf has FP64, local memory and a loop.
__global__ void sum_sines(float* out, int n) {
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; ++i) sum += sinf(i * out[threadIdx.x]);  // expect: special_functions
  out[threadIdx.x] = sum;
}

__global__ void count_digits(const int* in, int* out, int n) {
  int counts[64] = {};
#pragma unroll 1
  for (int i = 0; i < n; ++i) ++counts[(in[threadIdx.x] * i >> 3) & 63];  // expect: register_spill
  out[threadIdx.x] = counts[n & 63];
}

__global__ void iterate_modulo(unsigned* data, unsigned modulus, int n) {
  unsigned value = data[threadIdx.x];
  for (int i = 0; i < n; ++i) value = (value * value + 1) % modulus;  // expect: instruction_overhead
  data[threadIdx.x] = value;
}

__global__ void add_bias(float4* data, const float* bias, int columns) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / columns, column = i % columns;
  float4 v = data[row * columns + column];
  data[row * columns + column] = {v.x + bias[row], v.y + bias[row], v.z + bias[row], v.w + bias[row]};
}

__global__ void __launch_bounds__(1024, 2) mix_state(float* data, int n) {
  float state[48];
  for (int i = 0; i < 48; ++i) state[i] = threadIdx.x * data[i];
#pragma unroll 1
  for (int step = 0; step < n; ++step)
    for (int i = 0; i < 48; ++i) state[i] = state[i] * state[(i + 7) % 48] + 1;  // expect: register_spill
  for (int i = 0; i < 48; ++i) data[i * n + threadIdx.x] = state[i];
}

__global__ void blur_bytes(const unsigned char* in, unsigned char* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = (in[i - 1] + 2 * in[i] + in[i + 1]) / 4;  // expect: narrow_access
}

__global__ void scale_integers(int4* data) {
  int4 v = data[threadIdx.x];
  data[threadIdx.x] = {int(v.x * 0.3), int(v.y * 0.3), int(v.z * 0.3), int(v.w * 0.3)};  // expect: fp64
}

__global__ void print_value(const float* data) {
  if (threadIdx.x == 0) printf("%f\n", data[0]);
}
