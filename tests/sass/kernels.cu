// Kernels with a wide range of instructions, for comparing the decoder with nvdisasm.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

extern "C" __global__ void tiled_product(const float* a, const float* b, float* c, int n) {
  __shared__ float tile_a[16][16], tile_b[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    tile_a[y][x] = a[row * n + k + x];
    tile_b[y][x] = b[(k + y) * n + column];
    __syncthreads();
    for (int i = 0; i < 16; i++) sum += tile_a[y][i] * tile_b[i][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

extern "C" __global__ void two_pass_softmax(const float* input, float* output, size_t width) {
  __shared__ float partial[256];
  const float* row = input + blockIdx.x * width;
  float sum = 0;
  for (size_t i = threadIdx.x; i < width; i += blockDim.x) sum += expf(row[i]);
  partial[threadIdx.x] = sum;
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  __syncthreads();
  for (size_t i = threadIdx.x; i < width; i += blockDim.x)
    output[blockIdx.x * width + i] = expf(row[i]) / partial[0];
}

extern "C" __global__ void mixed_types(const double2* wide, const uchar4* bytes, const short* shorts,
                                       const __half2* halves, const __nv_bfloat16* brains,
                                       const long long* indexes, double* output, int* counts, int n,
                                       cudaTextureObject_t texture, float** pointers) {
  __shared__ int bins[64];
  float history[40];
  double sum = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    double2 pair = wide[indexes[i] / n];
    __half2 half = __hfma2(halves[i], halves[i + n], __hmul2(halves[i + 1], __hmax2(halves[0], halves[i])));
    history[i % 40] = __low2float(half) + __bfloat162float(brains[i]) + tex2D<float>(texture, i, n);
    history[shorts[i]] += tex1Dfetch<float4>(texture, i).w + *pointers[i];
    sum += sqrt(pair.x) * floor(pair.y) + (double)indexes[i] + (long long)history[n % 40] + (float)pair.x;
    int packed = __dp4a(*(const int*)&bytes[i], n, min(abs(i - n), __popc(i) + __clz(n) + (int)__brev(i)));
    sum += atomicAdd(&counts[bytes[i].y], packed) + atomicAdd(&bins[packed & 63], 1) + (int)pair.y;
    sum += __shfl_xor_sync(~0u, packed, 4) + __ballot_sync(~0u, packed > i) + __match_any_sync(~0u, i);
    sum += atomicCAS(&counts[i], i, n) + atomicAdd(pointers[i], fminf(rintf(history[i & 7]), i));
  }
  atomicAdd(output, sum);
}

extern "C" __global__ void tensor_product(const __half* a, const __half* b, float* c, int n) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) __half tile[256];
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    __pipeline_memcpy_async(tile + 8 * threadIdx.x, a + k + threadIdx.x * n, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    load_matrix_sync(left, tile, 16);
    load_matrix_sync(right, b + k, n);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c, sum, n, mem_row_major);
}
