// Each kernel runs one thread for each of `count` pixels. Images are packed rows; colour is three bytes.
#define KERNEL extern "C" __global__ void
#define PIXEL(i) const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= count) return

typedef unsigned char byte;
const unsigned EMPTY = 0xffffffffu;  // a z-buffer cell without a point; it sorts after every depth
const float MAX_FINITE = 3e38f;

__device__ byte to_byte(float value) { return (byte)fminf(fmaxf(value + 0.5f, 0.0f), 255.0f); }

// `red` is the index of red among the input's channels: 0 for RGB, or 2 for BGR.
KERNEL reorder_colour(int count, const byte* in, byte* rgb, int channels, int red) {
  PIXEL(i);
  in += i * channels;
  rgb[3 * i] = in[red];
  rgb[3 * i + 1] = in[1];
  rgb[3 * i + 2] = in[2 - red];
}

// BT.601 with video range. Two pixels share four bytes, and `luma` is the index of the first Y among them.
KERNEL yuv_to_rgb(int count, const byte* in, byte* rgb, int luma) {
  PIXEL(i);
  const byte* chroma = in + i / 2 * 4 + 1 - luma;
  const float y = 1.164f * fmaxf(in[2 * i + luma] - 16.0f, 0.0f);
  const float u = chroma[0] - 128.0f;
  const float v = chroma[2] - 128.0f;
  rgb[3 * i] = to_byte(y + 1.596f * v);
  rgb[3 * i + 1] = to_byte(y - 0.813f * v - 0.391f * u);
  rgb[3 * i + 2] = to_byte(y + 2.018f * u);
}

KERNEL resize_linear(int count, const byte* in, byte* out, int in_width, int in_height, int width, int height) {
  PIXEL(i);
  const float x = fmaxf((i % width + 0.5f) * ((float)in_width / width) - 0.5f, 0.0f);
  const float y = fmaxf((i / width + 0.5f) * ((float)in_height / height) - 0.5f, 0.0f);
  const int column = (int)x;
  const int row = (int)y;
  // Byte offsets to the neighbouring pixels, which stop at the image's edge.
  const int right = column + 1 < in_width ? 3 : 0;
  const int down = row + 1 < in_height ? 3 * in_width : 0;
  for (int channel = 0; channel < 3; channel++) {
    const byte* at = in + 3 * (row * in_width + column) + channel;
    const float top = at[0] + (x - column) * (at[right] - at[0]);
    const float bottom = at[down] + (x - column) * (at[down + right] - at[down]);
    out[3 * i + channel] = to_byte(top + (y - row) * (bottom - top));
  }
}

// OpenCV inverts the ratio of sizes, so this does too: the rounding decides which pixel is taken.
KERNEL resize_nearest(int count, const byte* in, byte* out, int in_width, int in_height, int width, int height) {
  PIXEL(i);
  const int column = (int)(i % width * (1.0 / ((double)width / in_width)));
  const int row = (int)(i / width * (1.0 / ((double)height / in_height)));
  for (int channel = 0; channel < 3; channel++) {
    out[3 * i + channel] = in[3 * (row * in_width + column) + channel];
  }
}

// A sample of two bytes is an integer, and one of four is a float.
KERNEL scale_depth(int count, const byte* in, float* depth_m, int bytes, int big_endian, float unit_m) {
  PIXEL(i);
  unsigned bits = 0;
  for (int n = 0; n < bytes; n++) {
    const int next_most_significant = big_endian ? n : bytes - 1 - n;
    bits = bits << 8 | in[i * bytes + next_most_significant];
  }
  depth_m[i] = unit_m * (bytes == 2 ? (float)bits : __uint_as_float(bits));
}

// The first half of images.registration. Positive floats sort as their bits do, so each cell keeps its nearest point.
KERNEL project_points(int count, const float* depth_m, const float* rays, const float* translation, unsigned* z_buffer,
                      int width, int stride, int columns, int rows) {
  PIXEL(i);
  const int per_row = (width + stride - 1) / stride;
  const float depth = depth_m[(i / per_row * width + i % per_row) * stride];
  const float z = rays[2 * count + i] * depth + translation[2];
  if (!(depth > 0 && z > 0 && z < MAX_FINITE)) return;
  const int column = (int)fminf(fmaxf((rays[i] * depth + translation[0]) / z, 0.0f), columns - 1.0f);
  const int row = (int)fminf(fmaxf((rays[count + i] * depth + translation[1]) / z, 0.0f), rows - 1.0f);
  atomicMin(z_buffer + row * columns + column, __float_as_uint(z));
}

// The second half. `cells` holds the z-buffer's column and row for each colour pixel.
KERNEL read_cells(int count, const unsigned* z_buffer, const short* cells, float* depth_m, int columns) {
  PIXEL(i);
  const unsigned bits = z_buffer[cells[2 * i + 1] * columns + cells[2 * i]];
  depth_m[i] = bits == EMPTY ? 0.0f : __uint_as_float(bits);
}
